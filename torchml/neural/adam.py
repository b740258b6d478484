"""Adam's steps on all the parts of a batch of networks."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import torch
from torch import Tensor

_STEPS_PER_FLUSH = 100  # too few for a value to decay from its floor to a subnormal one


@dataclass(frozen=True)
class Update:
    """How one part is trained. Each is a number, or a tensor that broadcasts to the part."""

    rate: Tensor | float
    penalty: Tensor | None = None  # the L2 strength beside the mean loss
    decay: Tensor | None = None  # the share of each weight that a step takes away, as in AdamW


class Adam:
    """The Adam optimiser, with a running average of the weights.

    Every part has the members as its first axis. Those with an update become views of one vector,
    so that a step is a few ops however many they are. The others stay as they are.
    """

    def __init__(
        self, parts: Sequence[Tensor], updates: Sequence[Update | None],
        square_decay: float = 0.999, mean_decay: float = 0.9, epsilon: float = 1e-9,
    ) -> None:  # fmt: skip
        own = {index: update for index, update in enumerate(updates) if update is not None}
        self.free, self._square_decay, self._steps = list(own), square_decay, 0
        self._mean_decay, self._epsilon = mean_decay, epsilon
        self._is_penalised = any(update.penalty is not None for update in own.values())
        self._decays = any(update.decay is not None for update in own.values())
        self._hold(parts, parts[0].new_zeros(9, sum(parts[index].numel() for index in own)))
        for index, update in own.items():
            settings = [
                (self._flat, parts[index]),
                (self._average, parts[index]),
                (self._inverse_rate, 1 / update.rate),
                (self._penalty, update.penalty),
                (self._decay, update.decay),
            ]
            for vector, value in settings:
                if value is not None:
                    self._view(vector, index)[:] = value

    def _hold(self, parts: Sequence[Tensor], state: Tensor) -> None:
        self._state, self._spans, first = state, {}, 0
        self._flat, self._gradient, self._mean, self._square, self._average = state[:5]
        self._inverse_rate, self._penalty, self._decay, self._scratch = state[5:]
        self.parts, self.averages = list(parts), list(parts)
        for index in self.free:
            self._spans[index] = slice(first, first := first + parts[index].numel())
            self.parts[index] = self._view(self._flat, index)
            self.averages[index] = self._view(self._average, index)

    def _view(self, vector: Tensor, index: int) -> Tensor:
        return vector[self._spans[index]].view(self.parts[index].shape)

    def step(self, gradients: Sequence[Tensor], scale: float) -> None:
        """Move the free parts against their ``gradients``, at ``scale`` times their rates."""
        self._steps += 1
        torch.cat([own.reshape(-1) for own in gradients], out=self._gradient)
        if self._is_penalised:
            self._gradient.addcmul_(self._flat, self._penalty)
        if self._decays:
            self._flat.addcmul_(self._flat, self._decay, value=-scale)
        self._move(self._gradient, scale)
        if not self._steps % _STEPS_PER_FLUSH:  # arithmetic on subnormal numbers is slow
            self._flat.masked_fill_(self._flat.abs() < 1e-10, 0)
            self._mean.masked_fill_(self._mean.abs() < 1e-20, 0)
            self._square.clamp_(min=1e-30)

    def _move(self, gradient: Tensor, scale: float) -> None:
        kept = self._square_decay
        self._mean.lerp_(gradient, 1 - self._mean_decay)
        self._square.mul_(kept).addcmul_(gradient, gradient, value=1 - kept)
        size = torch.sqrt(self._square, out=self._scratch).add_(self._epsilon)
        scale *= (1 - kept**self._steps) ** 0.5 / (1 - self._mean_decay**self._steps)
        self._flat.addcdiv_(self._mean, size.mul_(self._inverse_rate), value=-scale)

    def slow_down(self, members: Tensor, divisor: float) -> None:
        """Divide the rates of the members at the indices ``members``."""
        for index in self.free:
            self._view(self._inverse_rate, index)[members] *= divisor

    def average(self, span: float) -> None:
        """Keep ``averages`` the mean of the parts over about the last ``span`` of all steps."""
        self._average.lerp_(self._flat, 1 / (1 + span * (self._steps - 1)))

    def select(self, members: Tensor) -> "Adam":
        """Go on with only the members at the indices ``members``."""
        count, rest = len(self.parts[0]), copy(self)
        spans = [self._state[:, span].unflatten(1, (count, -1)) for span in self._spans.values()]
        sizes = [len(members) * own.shape[2] for own in spans]
        state = self._state.new_empty(len(self._state), sum(sizes))
        for own, slot in zip(spans, state.split(sizes, 1), strict=True):
            torch.index_select(own, 1, members, out=slot.unflatten(1, (len(members), -1)))
        rest._hold([part[members] for part in self.parts], state)
        return rest


class Momentum(Adam):
    """Stochastic gradient descent with momentum, on the vector that ``Adam`` keeps."""

    def __init__(
        self, parts: Sequence[Tensor], updates: Sequence[Update | None], momentum: float,
        is_nesterov: bool,
    ) -> None:  # fmt: skip
        super().__init__(parts, updates, mean_decay=momentum)
        self._is_nesterov = is_nesterov

    def _move(self, gradient: Tensor, scale: float) -> None:
        velocity = self._mean.mul_(self._mean_decay)
        velocity.addcdiv_(gradient, self._inverse_rate, value=-scale)
        if self._is_nesterov:
            self._flat.addcdiv_(gradient, self._inverse_rate, value=-scale)
        self._flat.add_(velocity, alpha=self._mean_decay if self._is_nesterov else 1)
