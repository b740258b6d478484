"""What a run has scored so far, and how far it has come."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import FitFailedWarning

from torchml.base.folds import Fold
from torchml.core.multi_gpu import check_halt
from torchml.core.progress import Progress
from torchml.core.warnings import warn


@dataclass(frozen=True)
class Scores:
    """Results for S scorers, H candidates and F folds. A batch's time is shared out evenly."""

    test: np.ndarray  # (S, H, F) greater is better
    train: np.ndarray  # (S, H, F) NaN unless asked for
    fit_seconds: np.ndarray  # (H, F)
    score_seconds: np.ndarray  # (H, F)
    estimators: np.ndarray  # (H, F) None unless asked for
    # (H, F) None unless asked for, or where the fit failed. Else a float64 tensor (held-out rows,
    # K) of values, or of a probability for every class of the problem.
    outputs: np.ndarray


class Scoreboard:
    """``Scores`` of the ``shape`` (S, H, F) as they come in. ``effort`` is that of all the work."""

    def __init__(self, shape: tuple[int, int, int], effort: float, progress: Progress) -> None:
        test, train = np.full((2, *shape), np.nan)
        fitting, scoring = np.zeros((2, *shape[1:]))
        estimators, outputs = np.full((2, *shape[1:]), None)
        self.scores = Scores(test, train, fitting, scoring, estimators, outputs)
        self.is_scored = np.zeros(shape[1:], bool)  # by a batch, which a retry then skips
        self.failures: list[Exception] = []  # one for each candidate and fold that failed
        self._effort, self._progress, self._done = effort, progress, 0.0
        self._lock = threading.Lock()

    def advance(self, effort: float) -> Progress:
        """Progress for the next piece of work."""
        last = 0.0

        def report(done: float) -> None:
            nonlocal last
            check_halt()
            with self._lock:
                self._done, last = self._done + (done - last) * effort / self._effort, done
                self._progress(min(1.0, self._done))

        return report

    def part(self, places: list[int], fold: int) -> list[np.ndarray]:
        """What each array of the scores holds for the candidates at ``places`` on one fold."""
        outputs = self.scores.outputs
        for place in places:
            if outputs[place, fold] is not None:
                outputs[place, fold] = outputs[place, fold].cpu()  # the receiver may have no GPU
        return [whole[..., places, fold] for whole in vars(self.scores).values()]

    def enter(self, places: list[int], fold: int, part: Sequence[np.ndarray]) -> None:
        """Take in the ``part`` of another board."""
        for whole, values in zip(vars(self.scores).values(), part, strict=True):
            whole[..., places, fold] = values

    def result(self) -> Scores:
        """The scores, with a warning if some fits failed. If all did, the first one's error."""
        if len(self.failures) == self.is_scored.size:
            raise self.failures[0]
        if self.failures:
            message = f"{len(self.failures)} fits failed. The first: {self.failures[0]!r}"
            warn(message, FitFailedWarning)
        return self.scores


def charge(seconds: np.ndarray, places: list[int], folds: list[Fold], start: float) -> None:
    """Share out the time since ``start`` among some candidates and folds of ``seconds`` (H, F)."""
    share = (time.perf_counter() - start) / (len(places) * len(folds))
    seconds[np.ix_(places, [fold.number for fold in folds])] += share
