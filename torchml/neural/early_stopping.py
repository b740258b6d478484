"""Training the networks of a batch until they stop improving."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torchml.core.progress import Steps
from torchml.core.tensors import to_tensor
from torchml.neural.training import Trainer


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

    def record(self, rule: EarlyStopping, loss: float, *validated: float) -> bool:
        """Count an epoch, with any validation loss and score. Returns whether to keep it."""
        self.losses.append(loss)
        if validated:
            self.validation_losses.append(loss := validated[0])
            self.scores.append(validated[1])
        self.stalled_epochs = 0 if loss < self.least_loss - rule.tol else self.stalled_epochs + 1
        is_kept = loss <= self.least_loss if validated else loss < math.inf
        if is_kept:
            self.kept_epoch, self.least_loss = len(self.losses) - 1, min(self.least_loss, loss)
        return is_kept


def train_until_stopped(
    trainer: Trainer,
    rule: EarlyStopping,
    is_dropped: Callable[[int], bool] = lambda ensemble: False,
    is_hurried: Callable[[], bool] = lambda: False,
) -> Steps[tuple[list[Tensor], list[History]]]:
    """Train, with pauses. Returns the parts (M, ...) that were kept, and each ensemble's history.

    Once hurried it ends at the next pause, and what it has done of an epoch counts as one.
    """
    kept, size = [part.clone() for part in trainer.parts], rule.together
    histories, device = [History() for _ in range(len(kept[0]) // size)], kept[0].device
    running = list(range(len(histories)))

    def members(ensembles: list[int]) -> list[int]:
        return [size * ensemble + member for ensemble in ensembles for member in range(size)]

    def progress(epochs: float) -> float:
        return 1 - len(running) / len(histories) * (1 - epochs / rule.max_epochs)

    for epoch in range(rule.max_epochs):
        losses = kept[0].new_zeros(len(trainer.members), dtype=torch.float64)
        for done in trainer.train_epoch(epoch, losses):
            yield progress(epoch + done)
            if is_hurried() or all(map(is_dropped, running)):
                break
        results = torch.stack([losses, *(trainer.validate() if trainer.validates else ())], 1)
        means = enumerate(results.unflatten(0, (-1, size)).mean(1).tolist())
        if improved := members([n for n, own in means if histories[running[n]].record(rule, *own)]):
            now, first = to_tensor([improved, [trainer.members[n] for n in improved]], device)
            for own, part in zip(kept, trainer.parts, strict=True):
                own.index_copy_(0, first, part.index_select(0, now))
        yield progress(epoch + 1)
        going = [
            index
            for index, ensemble in enumerate(running)
            if histories[ensemble].stalled_epochs <= rule.patience and not is_dropped(ensemble)
        ]
        if not going or is_hurried():
            break
        if len(going) < len(running):
            trainer.keep(members(going))
            running = [running[index] for index in going]
    return kept, histories
