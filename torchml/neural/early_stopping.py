"""Training the networks of a batch until they stop improving."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from torchml.core.progress import Steps
from torchml.core.tensors import to_tensor
from torchml.neural.training import Trainer

SLOWING = 5  # by which scikit-learn's adaptive rate is divided when the loss stalls


@dataclass(frozen=True)
class EarlyStopping:
    """When training ends. The loss on validation rows decides, or else that on the others."""

    max_epochs: int
    patience: float = math.inf
    tol: float = 0.0
    together: int = 1  # so many members in a row are an ensemble, which goes by their mean loss


@dataclass
class History:
    """How the epochs of one ensemble went."""

    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # on the validation rows
    kept_epoch: int = 0  # whose weights are kept
    least_loss: float = math.inf  # of the kind that decides
    stalled_epochs: int = 0  # since that fell by the tolerance

    def record(self, rule: EarlyStopping, loss: float, *validated: float) -> None:
        """Count an epoch, with any validation loss and score."""
        self.losses.append(loss)
        if validated:
            self.validation_losses.append(loss := validated[0])
            self.scores.append(validated[1])
        self.stalled_epochs = 0 if loss < self.least_loss - rule.tol else self.stalled_epochs + 1
        if _is_kept(loss, self.least_loss, bool(validated)):
            self.kept_epoch, self.least_loss = len(self.losses) - 1, min(self.least_loss, loss)


def _is_kept(loss: Any, least: Any, validates: bool) -> Any:
    return loss <= least if validates else loss < math.inf


class _BestParts:
    """Each member's parts at the epoch that ``History`` keeps, chosen on the device."""

    def __init__(self, trainer: Trainer, together: int) -> None:
        self._trainer, self._together = trainer, together
        self._all = self._running = [part.clone() for part in trainer.parts]
        count = len(trainer.members) // together
        self._least = self._all[0].new_full((count,), math.inf, dtype=torch.float64)

    def update(self, loss: Tensor) -> None:
        """Count an epoch with the deciding ``loss`` of each ensemble that still trains."""
        is_kept = _is_kept(loss, self._least, self._trainer.validates)
        self._least = loss.where(is_kept, self._least)
        by_member = is_kept[:, None].expand(-1, self._together).flatten()
        for own, part in zip(self._running, self._trainer.parts, strict=True):
            torch.where(by_member.view(-1, *[1] * (own.ndim - 1)), part, own, out=own)

    def keep(self, ensembles: list[int]) -> None:
        """Go on, as does the trainer, with only these among the ensembles that still train."""
        self.gathered()
        members, device = _members(ensembles, self._together), self._least.device
        at, self._least = to_tensor(members, device), self._least[to_tensor(ensembles, device)]
        self._running = [own.index_select(0, at) for own in self._running]
        self._trainer.keep(members)

    def gathered(self) -> list[Tensor]:
        """The parts of all members, stopped or not."""
        if self._running is not self._all:
            at = to_tensor(self._trainer.members, self._least.device)
            for whole, own in zip(self._all, self._running, strict=True):
                whole.index_copy_(0, at, own)
        return self._all


def _members(ensembles: list[int], size: int) -> list[int]:
    return [size * ensemble + member for ensemble in ensembles for member in range(size)]


def train_until_stopped(
    trainer: Trainer,
    rule: EarlyStopping,
    is_dropped: Callable[[int], bool] = lambda ensemble: False,
    is_hurried: Callable[[], bool] = lambda: False,
    slowings: Sequence[int] = (),
) -> Steps[tuple[list[Tensor], list[History]]]:
    """Train, with pauses. Returns the parts (M, ...) that were kept, and each ensemble's history.

    Once hurried it ends at the next pause, and what it has done of an epoch counts as one.
    ``slowings`` says how often each ensemble goes on at a lower rate instead of stopping.
    """
    best, size, unread = _BestParts(trainer, rule.together), rule.together, list[Tensor]()
    histories = [History() for _ in range(len(trainer.members) // size)]
    running, slowings_left = list(range(len(histories))), Counter(dict(enumerate(slowings)))

    def progress(epochs: float) -> float:
        return 1 - len(running) / len(histories) * (1 - epochs / rule.max_epochs)

    for epoch in range(rule.max_epochs):
        losses = trainer.parts[0].new_zeros(len(trainer.members), dtype=torch.float64)
        for done in trainer.train_epoch(epoch, losses):
            yield progress(epoch + done)
            if is_hurried() or all(map(is_dropped, running)):
                break
        results = torch.stack([losses, *(trainer.validate() if trainer.validates else ())], 1)
        unread.append(results.unflatten(0, (-1, size)).mean(1))
        best.update(unread[-1][:, int(trainer.validates)])
        yield progress(epoch + 1)
        # Reading the losses waits for the device, so it is put off until one could stop.
        is_last = is_hurried() or epoch + 1 == rule.max_epochs
        could_stop = max(histories[n].stalled_epochs for n in running) + len(unread) > rule.patience
        if not (is_last or could_stop or any(map(is_dropped, running))):
            continue
        for ensemble, epochs in zip(running, torch.stack(unread, 1).tolist(), strict=True):
            for own in epochs:
                histories[ensemble].record(rule, *own)
        unread.clear()
        going = []
        for index, ensemble in enumerate(running):
            history = histories[ensemble]
            if history.stalled_epochs > rule.patience and slowings_left[ensemble]:
                trainer.slow_down(_members([index], size), SLOWING)
                history.stalled_epochs, slowings_left[ensemble] = 0, slowings_left[ensemble] - 1
            if history.stalled_epochs <= rule.patience and not is_dropped(ensemble):
                going.append(index)
        if is_last or not going:
            break
        if len(going) < len(running):
            best.keep(going)
            running = [running[index] for index in going]
    return best.gathered(), histories
