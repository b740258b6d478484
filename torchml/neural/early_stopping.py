"""Training each network of a cohort until it stops improving."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torchml.core.progress import Progress
from torchml.core.tensors import to_tensor
from torchml.neural.batched import Cohort


@dataclass(frozen=True)
class Stopping:
    epochs: int
    patience: int
    tolerance: float
    checks: bool  # whether held-out rows decide, or the training loss


@dataclass
class History:
    """One member's epochs."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # on the held-out rows
    kept: int = 0  # the epoch whose weights are kept
    least: float = math.inf  # of the loss that decides
    idle: int = 0  # epochs since that fell by the tolerance

    def note(self, deciding: float, rule: Stopping) -> bool:
        """Count an epoch that ended with the loss ``deciding``. Returns whether to keep it."""
        self.idle = 0 if deciding < self.least - rule.tolerance else self.idle + 1
        is_kept = deciding < (self.least if rule.checks else math.inf)
        if is_kept:
            self.kept, self.least = len(self.losses) - 1, min(self.least, deciding)
        return is_kept


def train_to_rest(
    cohort: Cohort, rule: Stopping, progress: Progress
) -> tuple[list[Tensor], list[History]]:
    """The parts (M, ·, ·) that each member keeps, and its history."""
    kept = [part.clone() for part in cohort.network.parts]
    histories, device = [History() for _ in range(len(kept[0]))], kept[0].device
    running = list(range(len(histories)))
    for epoch in range(rule.epochs):
        losses = cohort.train(epoch)
        results = torch.stack([losses, *(cohort.check() if rule.checks else [losses])]).T.tolist()
        better = []
        for place, (loss, deciding, *score) in enumerate(results):
            history = histories[running[place]]
            history.losses.append(loss)
            history.scores += score
            if history.note(deciding, rule):
                better.append((place, running[place]))
        if better:
            places, members = to_tensor(better, device).T
            for own, part in zip(kept, cohort.network.parts, strict=True):
                own[members] = part[places]
        goes_on = [histories[member].idle <= rule.patience for member in running]
        running = [member for member, goes in zip(running, goes_on, strict=True) if goes]
        if not running:
            break
        if not all(goes_on):
            cohort.keep(to_tensor(goes_on, device))
        progress(1 - len(running) / len(histories) * (1 - (epoch + 1) / rule.epochs))
    return kept, histories
