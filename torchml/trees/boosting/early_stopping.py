"""Early stopping: following a booster's validation loss to find its best round."""

import math
from dataclasses import dataclass, field


@dataclass(eq=False)
class EarlyStopping:
    """Ends a booster once its loss has not fallen by ``tol`` for ``patience`` rounds.

    Boosters that share one follow their mean loss, and end together.
    """

    patience: int
    tol: float
    least_loss: float = field(default=math.inf, init=False)
    best_rounds: list[int] = field(default_factory=list, init=False)  # as of each round

    def record(self, loss: float) -> None:
        """Note the validation loss after one more round, unless the booster has stalled before."""
        if self.has_stalled(len(self.best_rounds)):
            return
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

    def rounds_left(self, rounds: int) -> float:
        """How many more it takes to stall, if none is better; no end, if no loss was recorded."""
        return self.best_round(rounds) + self.patience - rounds if self.best_rounds else math.inf

    def has_stalled(self, rounds: int) -> bool:
        return self.rounds_left(rounds) <= 0
