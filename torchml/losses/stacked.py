"""Several losses side by side: one for each of some targets, or of some quantiles of one."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from torchml.losses.base import Loss


class StackedLoss(Loss):
    """The mean of K losses of one kind, with one output each. The derivatives are their sum's.

    ``target`` is (..., K, N), or (..., 1, N) if they all have the same.
    """

    def __init__(self, losses: Sequence[Loss]) -> None:
        self._losses, self.outputs, first = losses, len(losses), losses[0]
        self.leaf_quantiles = tuple(level for loss in losses for level in loss.leaf_quantiles)
        self.kernel, self.longest_step = first.kernel, first.longest_step
        self.has_log_link, self.has_units = first.has_log_link, first.has_units
        self.needs_line_search, self.is_shareable = first.needs_line_search, first.is_shareable

    @property
    def parameters(self) -> tuple[float, ...]:
        return tuple(loss.parameters[0] for loss in self._losses)

    def _with_targets(self, target: Tensor) -> Iterator[tuple[Loss, Tensor]]:
        return ((loss, target[..., k % target.shape[-2], :]) for k, loss in enumerate(self._losses))

    def _parts(self, raw: Tensor, target: Tensor) -> Iterator[tuple[Tensor, tuple[Loss, Tensor]]]:
        return zip(raw.split(1, -2), self._with_targets(target), strict=True)

    def check_target(self, target: Tensor) -> None:
        for own in target:
            self._losses[0].check_target(own)

    def unit(self, target: Tensor, weights: Tensor) -> Tensor:
        """One (Y,) for each target."""
        return torch.stack([self._losses[0].unit(own, weights) for own in target])

    def for_round(self, raw: Tensor, target: Tensor, weights: Tensor) -> Loss:
        parts = self._parts(raw, target)
        return StackedLoss([loss.for_round(own, y, weights) for own, (loss, y) in parts])

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        return torch.cat([loss.baseline(y, weights) for loss, y in self._with_targets(target)])

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        first, *others = (loss.value(own, y) for own, (loss, y) in self._parts(raw, target))
        return sum(others, first) * (1 / self.outputs)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self.derivatives(raw, target)[0]

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        pairs = [loss.derivatives(own, y) for own, (loss, y) in self._parts(raw, target)]
        gradients, hessians = zip(*pairs, strict=True)
        return torch.cat(gradients, -2), torch.cat(hessians, -2)


def target_for(loss: Loss, targets: Tensor) -> Tensor:
    """``targets`` (..., Y, N) in the shape that ``loss`` takes."""
    return targets if isinstance(loss, StackedLoss) else targets[..., 0, :]
