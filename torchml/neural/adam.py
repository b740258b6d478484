"""Adam's steps on all the parts of a batch of networks."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.999


class Adam:
    """The Adam optimiser, with a running average of the weights.

    The parts at the indices ``free`` become views of one vector, so that a step is a few ops. The
    first parts have the L2 strengths ``penalties``. With ``rates`` (M, 1, 1), each member's steps
    are that many times as long.
    """

    def __init__(
        self,
        parts: Sequence[Tensor],
        free: Collection[int],
        penalties: Sequence[Tensor],
        rates: Tensor | None = None,
    ) -> None:
        self._free, self._penalties, self._rates, self._steps = free, penalties, rates, 0
        self.parts = list(parts)
        self._state = parts[0].new_zeros(8, sum(parts[index].numel() for index in free))
        self._flat, self._gradient, self._mean, self._square, self._average = self._state[:5]
        self._penalty, self._inverse_rate, self._scratch = self._state[5:]
        self.gradients: list[Tensor | None] = [None] * len(parts)
        self.averages, first = list(parts), 0
        for index in free:
            own, shape = slice(first, first := first + parts[index].numel()), parts[index].shape
            self.parts[index] = self._flat[own].view(shape).copy_(parts[index])
            self.gradients[index] = self._gradient[own].view(shape)
            self.averages[index] = self._average[own].view(shape).copy_(parts[index])
            if index < len(penalties):
                self._penalty[own].view(shape).copy_(penalties[index])
            if rates is not None:
                self._inverse_rate[own].view(shape).copy_(1 / rates)

    def step(self, rate: float) -> None:
        """Move the parts by ``gradients``, and reset those to the gradient of the penalty."""
        self._steps += 1
        rate *= (1 - _SQUARE_DECAY**self._steps) ** 0.5 / (1 - _MEAN_DECAY**self._steps)
        gradient = self._gradient
        self._mean.lerp_(gradient, 1 - _MEAN_DECAY)
        self._square.mul_(_SQUARE_DECAY).addcmul_(gradient, gradient, value=1 - _SQUARE_DECAY)
        size = torch.sqrt(self._square, out=self._scratch).add_(1e-9)
        if self._rates is not None:
            size.mul_(self._inverse_rate)
        self._flat.addcdiv_(self._mean, size, value=-rate)
        if not self._steps % 100:  # what decays towards zero would become subnormal, and slow
            self._flat.masked_fill_(self._flat.abs() < 1e-10, 0)
            self._mean.masked_fill_(self._mean.abs() < 1e-20, 0)
        torch.mul(self._flat, self._penalty, out=gradient)

    def average(self, span: float) -> None:
        """Keep ``averages`` the mean of the parts over about the last ``span`` of all steps."""
        self._average.lerp_(self._flat, 1 / (1 + span * (self._steps - 1)))

    def select(self, members: Tensor) -> "Adam":
        """Go on with only ``members`` (M,), a mask of the first axis of everything."""
        parts, penalties = ([t[members] for t in own] for own in (self.parts, self._penalties))
        rates = None if self._rates is None else self._rates[members]
        kept = [members.repeat_interleave(self.parts[index][0].numel()) for index in self._free]
        rest = Adam(parts, self._free, penalties, rates)
        rest._state.copy_(self._state[:, torch.cat(kept)])
        rest._steps = self._steps
        return rest
