"""A user's own loss, written in torch and differentiated by autograd."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torchml.core.errors import InputError
from torchml.core.tensors import stable_sum, weighted_mean, weighted_quantile
from torchml.losses.base import Loss

_GOLDEN = (5**0.5 - 1) / 2
_MOST_DOUBLINGS = 100


class CustomLoss(Loss):
    """``function(raw, y)`` gives one value per row. ``usual`` is the loss that it replaces.

    ``raw`` is (N,), or (N, K) for many classes, whose ``y`` is then int64.
    """

    needs_line_search = True
    is_shareable = False

    def __init__(
        self, function: Callable[[Tensor, Tensor], Tensor], usual: Loss, classes: int
    ) -> None:
        self._function, self._usual, self._classes = function, usual, classes
        self.outputs, self.has_units = usual.outputs, not classes

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        def total(constant: Tensor) -> float:
            return weighted_total(
                self.value(constant[:, None].expand(-1, len(target)), target), weights
            )

        starts, reach = [self._usual.baseline(target, weights)], 1.0
        if self.outputs > 1:
            return starts[0]
        if not self._classes:
            # The function may read ``raw`` as the target itself, or as its logarithm.
            reach = float(weighted_mean((target - starts[0]).abs(), weights)) or 1.0
            median = weighted_quantile(target, weights, 0.5)[None]
            starts += [median, starts[0].abs().clamp(min=1e-100).log(), torch.zeros_like(median)]
        start = min(starts, key=total)
        if total(start) == math.inf:
            raise InputError("The loss function gives NaN or infinity for a constant prediction.")
        for sign in (reach, -reach):
            start = start + sign * line_search(lambda t, s=start, d=sign: total(s + d * t), 30)  # type: ignore[misc]
        return start

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        with torch.no_grad():
            return self._call(raw, target)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self.derivatives(raw, target)[0]

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        with torch.inference_mode(False), torch.enable_grad():
            raw = raw.clone().requires_grad_()
            values = self._call(raw, target)
            if not values.requires_grad:
                raise InputError("The loss function must be differentiable: use torch ops on raw.")
            (gradient,) = torch.autograd.grad(values.sum(), raw, create_graph=True)
            hessian = torch.zeros_like(raw)
            for k in range(self.outputs if gradient.requires_grad else 0):
                (turn,) = torch.autograd.grad(
                    gradient[..., k, :].sum(), raw, retain_graph=True, materialize_grads=True
                )
                hessian[..., k, :] = turn[..., k, :]
        if not gradient.isfinite().all():
            raise InputError("The gradient of the loss function is NaN or infinite.")
        return gradient.detach().clone(), hessian.detach().nan_to_num_(0, 0, 0)

    def link(self, raw: Tensor) -> Tensor:
        return self._usual.link(raw)

    def _call(self, raw: Tensor, target: Tensor) -> Tensor:
        if raw.ndim > 2:
            targets = target.expand(len(raw), -1)
            return torch.stack([self._call(*pair) for pair in zip(raw, targets, strict=True)])
        # Copies, because the function may write to its arguments.
        pair = (raw.T, target.long()) if self.outputs > 1 else (raw[0], target)
        values: Any = self._function(pair[0].clone(), pair[1].clone())
        if not isinstance(values, Tensor) or values.shape != target.shape:
            got = (
                f"shape {tuple(values.shape)}"
                if isinstance(values, Tensor)
                else type(values).__name__
            )
            raise InputError(
                f"The loss function must give a tensor of one value per row, not {got}."
            )
        return values.double()


def weighted_total(values: Tensor, weights: Tensor) -> float:
    """The weighted sum, or infinity if that is not finite."""
    terms = (values * weights).masked_fill_(weights == 0, 0)
    return float(stable_sum(terms)) if terms.isfinite().all() else math.inf


def line_search(objective: Callable[[float], float], refinements: int = 6) -> float:
    """The length, at any scale, that about minimises ``objective``; 0 if none lowers it."""
    at_zero, length, least = objective(0), 1.0, objective(1)
    # A flat start means a step too short to register, and a worse one a step too long.
    for _ in range(_MOST_DOUBLINGS):
        if least != at_zero:
            break
        least = objective(length := 16 * length)
    for _ in range(_MOST_DOUBLINGS // 2):
        if least <= at_zero:
            break
        least = objective(length := length / 16)
    if least >= at_zero:
        return 0.0
    for factor in (2, 0.5):
        for _ in range(_MOST_DOUBLINGS):
            if (value := objective(length * factor)) >= least:
                break
            length, least = length * factor, value
    low, high = length / 2, length * 2
    for _ in range(refinements):
        trial = length + (1 - _GOLDEN) * max(high - length, low - length, key=abs)
        if (value := objective(trial)) < least:
            trial, length, least = length, trial, value
        low, high = (trial, high) if trial < length else (low, trial)
    return length
