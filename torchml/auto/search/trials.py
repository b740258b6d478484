"""The store of trials: what each candidate gave on each fold."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from torchml.auto.search.planning import Search, Searches
from torchml.base.engine import Split
from torchml.core.tensors import stack_padded
from torchml.selection.search import ranks

# What the predictions of candidates other than each family's best may take in all.
MOST_SPARE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Trial:
    """One candidate on one fold."""

    score: float  # greater is better
    seconds: float
    # (N, K) on the CPU, for the input rows in the fold's ``test``; None if they are not kept
    predictions: Tensor | None = None
    warnings: tuple[Warning, ...] = ()
    error: Exception | None = None


@dataclass(frozen=True)
class Refit:
    """A candidate that was fitted on all the training rows."""

    candidate: int
    train: Tensor  # (N, K) its predictions for them, on the CPU
    test: Tensor  # (N, K) likewise; N may be 0
    seconds: float  # of the fit
    warnings: tuple[Warning, ...] = ()
    estimator: Any = None  # None if it comes from a checkpoint


@dataclass(frozen=True)
class Predictions:
    """All that a model outputs on the way to its row of the leaderboard."""

    folds: Tensor  # (F, N, K) for each fold's held-out rows, padded with zeros
    train: Tensor  # (N, K) from a fit on all the training rows
    test: Tensor  # (N, K) likewise


@dataclass
class FamilyTrials:
    """What is known of one family's candidates."""

    search: Search
    trials: dict[int, dict[int, Trial]] = field(default_factory=dict)  # by candidate, then fold
    refit: Refit | None = None  # of the best candidate
    extra_seconds: float = 0.0  # spent outside the trials that are kept
    error: Exception | None = None  # the one that ended its search

    @property
    def best(self) -> Refit:
        """The refit of a family that is tuned."""
        assert self.refit is not None
        return self.refit

    @property
    def seconds(self) -> float:
        return self.extra_seconds + sum(trial.seconds for trial in self._all())

    @property
    def warnings(self) -> list[Warning]:
        found = [warning for trial in self._all() for warning in trial.warnings]
        return found + list(self.refit.warnings if self.refit else ())

    def discard(self, candidates: Iterable[int]) -> None:
        """Forget the trials of ``candidates``, but for the time that they took."""
        for candidate in candidates:
            self.extra_seconds += sum(
                own.seconds for own in self.trials.pop(candidate, {}).values()
            )

    def _all(self) -> list[Trial]:
        return [trial for by_fold in self.trials.values() for trial in by_fold.values()]


class TrialStore:
    """Every trial of a search, by family, candidate and fold."""

    def __init__(
        self, searches: Searches, folds: list[Split], most_spare_bytes: int = MOST_SPARE_BYTES
    ) -> None:
        self.families = {name: FamilyTrials(search) for name, search in searches.items()}
        self.folds, self._most_spare_bytes = folds, most_spare_bytes
        self.resumed: list[str] | None = None  # the families from checkpoints, if any are kept
        # (F,) a fold on which even the baseline has no score says nothing about any candidate.
        self.is_scored = np.ones(len(folds), bool)

    def __getitem__(self, name: str) -> FamilyTrials:
        return self.families[name]

    @property
    def tuned(self) -> list[str]:
        """The families that have a best candidate."""
        return [name for name, family in self.families.items() if family.refit]

    @property
    def unfinished(self) -> list[str]:
        """The families with a candidate that has not been scored on every fold."""
        return [
            name
            for name, family in self.families.items()
            if len(self.mean_scores(name)) < len(family.search.candidates)
        ]

    def add(self, name: str, candidate: int, fold: int, trial: Trial) -> None:
        """Keep ``trial``, in place of any earlier one of the same candidate and fold."""
        family = self[name]
        by_fold = family.trials.setdefault(candidate, {})
        family.extra_seconds += by_fold[fold].seconds if fold in by_fold else 0
        family.error, by_fold[fold] = family.error or trial.error, trial

    def fold_scores(self, name: str) -> dict[int, np.ndarray]:
        """The scores (F,) of each candidate that has finished every fold, in order."""
        return {
            candidate: np.array([by_fold[fold].score for fold in range(len(self.folds))])
            for candidate, by_fold in sorted(self[name].trials.items())
            if sum(trial.error is None for trial in by_fold.values()) == len(self.folds)
        }

    def mean_scores(self, name: str) -> dict[int, float]:
        """The cross-validated score of each candidate that has finished every fold, in order."""
        found = self.fold_scores(name).items()
        with np.errstate(all="ignore"):  # scores may overflow
            return {index: float(scores[self.is_scored].mean()) for index, scores in found}

    def best_candidate(self, name: str) -> int | None:
        """The first of the finished candidates with the best score."""
        scores = self.mean_scores(name)
        return list(scores)[ranks(np.array(list(scores.values()))).argmin()] if scores else None

    def out_of_fold(self, name: str, candidate: int) -> list[Tensor]:
        """A candidate's predictions, for those folds of which they are kept."""
        by_fold = sorted(self[name].trials[candidate].items())
        return [trial.predictions for _, trial in by_fold if trial.predictions is not None]

    def predictions(self, name: str) -> Predictions:
        """The predictions of a tuned family's best candidate."""
        best = self[name].best
        folds = stack_padded(self.out_of_fold(name, best.candidate))
        return Predictions(folds, best.train, best.test)

    def trim(self) -> None:
        """Free the predictions of the worst candidates, until the rest are within the bound."""
        spare = [
            (score, name, candidate)
            for name in self.tuned
            for candidate, score in self.mean_scores(name).items()
            if candidate != self[name].best.candidate
        ]
        room = self._most_spare_bytes
        for index in ranks(np.array([score for score, *_ in spare])).argsort(kind="stable"):
            _, name, candidate = spare[index]
            room -= sum(own.nbytes for own in self.out_of_fold(name, candidate))
            by_fold = self[name].trials[candidate]
            if room < 0:
                by_fold |= {fold: replace(own, predictions=None) for fold, own in by_fold.items()}
