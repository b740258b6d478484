"""Early stopping: following a booster's validation loss to find its best round."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean


@dataclass(eq=False)
class EarlyStopping:
    """Ends a booster once its loss has not fallen by ``tol`` for ``patience`` rounds.

    Boosters that share one follow their mean loss, and end together.
    """

    patience: int
    tol: float
    least_loss: float = field(default=math.inf, init=False)
    best_rounds: list[int] = field(default_factory=list, init=False)  # as of each round
    losses: list[Mapping[int, float]] = field(default_factory=list, init=False)  # likewise

    def record(self, losses: Mapping[int, float]) -> None:
        """Note the loss on each validation set after one more round, unless it has stalled."""
        if self.has_stalled(len(self.best_rounds)):
            return
        loss = fmean(losses.values())
        self.losses.append(losses)
        if loss < self.least_loss - self.tol or not self.best_rounds:
            self.least_loss = loss
            self.best_rounds.append(len(self.best_rounds) + 1)
        else:
            self.best_rounds.append(self.best_rounds[-1])

    def best_round(self, rounds: int) -> int:
        """How many of the first ``rounds`` to keep: all, if no loss was recorded."""
        if not self.best_rounds:
            return rounds
        return self.best_rounds[min(rounds, len(self.best_rounds)) - 1]

    def best_round_without(self, excluded: int, rounds: int) -> int:
        """The best round by the other validation sets, so that ``excluded`` can score it fairly."""
        others = ([v for k, v in own.items() if k != excluded] for own in self.losses[:rounds])
        means = [fmean(own) for own in others if own]
        return 1 + means.index(min(means)) if means else self.best_round(rounds)

    def rounds_left(self, rounds: int) -> float:
        """How many more it takes to stall, if none is better; no end, if no loss was recorded."""
        return self.best_round(rounds) + self.patience - rounds if self.best_rounds else math.inf

    def has_stalled(self, rounds: int) -> bool:
        return self.rounds_left(rounds) <= 0
