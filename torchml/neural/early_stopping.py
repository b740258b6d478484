"""Training each network of a batch until it stops improving."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torchml.core.progress import Steps
from torchml.core.tensors import to_tensor
from torchml.neural.batched import BatchedNetworks


@dataclass(frozen=True)
class EarlyStopping:
    """When a network's training ends."""

    max_epochs: int
    patience: int
    tol: float
    validates: bool  # whether the loss on validation rows decides, or that on the training rows


@dataclass
class History:
    """How one network's epochs went."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # on the validation rows
    kept_epoch: int = 0  # whose weights are kept
    least_loss: float = math.inf  # of the kind that decides
    stalled_epochs: int = 0  # since that fell by the tolerance

    def record(self, loss: float, rule: EarlyStopping) -> bool:
        """Count an epoch that ended with this deciding ``loss``. Returns whether to keep it."""
        self.stalled_epochs = 0 if loss < self.least_loss - rule.tol else self.stalled_epochs + 1
        is_kept = loss < (self.least_loss if rule.validates else math.inf)
        if is_kept:
            self.kept_epoch, self.least_loss = len(self.losses) - 1, min(self.least_loss, loss)
        return is_kept


def train_until_stopped(
    networks: BatchedNetworks, rule: EarlyStopping, is_dropped: Callable[[int], bool]
) -> Steps[tuple[list[Tensor], list[History]]]:
    """Train, with a pause after each epoch. Returns the parts (M, ·, ·) kept, and the histories."""
    kept = [part.clone() for part in networks.averaged.parts]
    histories, device = [History() for _ in range(len(kept[0]))], kept[0].device
    running = list(range(len(histories)))
    for epoch in range(rule.max_epochs):
        losses = networks.train_epoch(epoch)
        results = torch.stack([losses, *(networks.validate() if rule.validates else [losses])])
        improved = []
        for index, (loss, deciding, *score) in enumerate(results.T.tolist()):
            history = histories[running[index]]
            history.losses.append(loss)
            history.scores += score
            if history.record(deciding, rule):
                improved.append((index, running[index]))
        if improved:
            indices, members = to_tensor(improved, device).T
            for own, part in zip(kept, networks.averaged.parts, strict=True):
                own[members] = part[indices]
        yield 1 - len(running) / len(histories) * (1 - (epoch + 1) / rule.max_epochs)
        goes_on = [
            histories[member].stalled_epochs <= rule.patience and not is_dropped(member)
            for member in running
        ]
        running = [member for member, goes in zip(running, goes_on, strict=True) if goes]
        if not running:
            break
        if not all(goes_on):
            networks.keep(to_tensor(goes_on, device))
    return kept, histories
