"""The store of trials: what each candidate gave on each fold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from torchml.auto.search.planning import Search, Searches
from torchml.base.engine import Candidate, Params, Split
from torchml.selection.results import ranks


class Key(NamedTuple):
    """Names one candidate of a search."""

    family: str
    candidate: int


@dataclass(frozen=True)
class Trial:
    """One candidate on one fold."""

    score: float  # greater is better
    seconds: float
    # (N, K) on the CPU, for the input rows in the fold's ``test``; None if they are not kept
    predictions: Tensor | None = None
    warnings: tuple[Warning, ...] = ()
    found: Params | None = None  # what stopping early has settled, such as the rounds


@dataclass
class FamilyTrials:
    """What is known of one family's candidates."""

    search: Search
    trials: dict[int, dict[int, Trial]] = field(default_factory=dict)  # by candidate, then fold
    extra_seconds: float = 0.0  # spent outside the trials that are kept
    error: Exception | None = None  # the first that ended a candidate

    @property
    def seconds(self) -> float:
        return self.extra_seconds + sum(
            trial.seconds for by_fold in self.trials.values() for trial in by_fold.values()
        )


class TrialStore:
    """Every trial of a search, by family, candidate and fold."""

    def __init__(self, searches: Searches, folds: list[Split], screening: Sequence[int]) -> None:
        self.families = {name: FamilyTrials(search) for name, search in searches.items()}
        self.folds, self.every_fold = folds, range(len(folds))
        self.screening = screening  # the folds that every candidate is tried on
        self.resumed: list[str] | None = None  # the families from checkpoints, if any are kept
        self.cut_short: set[str] = set()  # the families that the time limit has cost a candidate
        # (F,) a fold on which even the baseline has no score says nothing about any candidate.
        self.is_scored = np.ones(len(folds), bool)

    def __getitem__(self, name: str) -> FamilyTrials:
        return self.families[name]

    @property
    def tuned(self) -> list[str]:
        """The families that have a candidate which is scored on every fold."""
        return [name for name in self.families if self.best(name)]

    @property
    def unfinished(self) -> list[str]:
        """The families that the time limit or a failure has cut short."""
        return [name for name, own in self.families.items() if own.error or name in self.cut_short]

    def trials(self, key: Key) -> dict[int, Trial]:
        """A candidate's trials, by fold."""
        return self[key.family].trials.get(key.candidate, {})

    def add(self, key: Key, fold: int, trial: Trial) -> None:
        """Keep ``trial``, in place of any earlier one of the same candidate and fold."""
        family = self[key.family]
        by_fold = family.trials.setdefault(key.candidate, {})
        family.extra_seconds += by_fold[fold].seconds if fold in by_fold else 0
        by_fold[fold] = trial

    def fail(self, key: Key, error: Exception) -> None:
        """Forget a candidate that has raised ``error``, but for the time that it took."""
        family = self[key.family]
        family.error = family.error or error
        family.extra_seconds += sum(own.seconds for own in self.trials(key).values())
        family.trials.pop(key.candidate, None)

    def worth_giving(self, key: Key, warnings: Iterable[Warning]) -> tuple[Warning, ...]:
        """The ``warnings`` of a candidate's fit, without those that its plan has provoked."""
        is_rough = self[key.family].search.set_of(key.candidate).space.is_rough
        return tuple(
            own for own in warnings if not (is_rough and isinstance(own, ConvergenceWarning))
        )

    def params(self, key: Key) -> Params:
        """A candidate's parameters, with those that stopping early has settled."""
        return self[key.family].search.params[key.candidate] | self._found(key)

    def candidate(self, key: Key) -> Candidate:
        """The candidate to fit. Once it has stopped early, that is one of a fixed length."""
        planned = self[key.family].search.candidates[key.candidate]
        if not planned.stops_early or not self.trials(key):
            return planned
        found = {f"model__{name}": value for name, value in self._found(key).items()}
        return replace(planned, params=planned.params | found, stops_early=False)

    def scores(self, keys: Iterable[Key], folds: Sequence[int]) -> dict[Key, float]:
        """The mean score on ``folds`` of each of ``keys`` that has been tried on them all."""
        counted, found = [fold for fold in folds if self.is_scored[fold]], {}
        for key in keys:
            if all(map((by_fold := self.trials(key)).__contains__, folds)):
                found[key] = sum(by_fold[fold].score for fold in counted) / len(counted)
        return found

    def ranked(self, keys: Iterable[Key], folds: Sequence[int]) -> list[Key]:
        """Those of ``keys`` that have a score on ``folds``, from the best down."""
        scores = self.scores(sorted(keys, key=lambda key: key.candidate), folds)
        order = ranks(np.array(list(scores.values()))).argsort(kind="stable") if scores else ()
        return list(map(list(scores).__getitem__, order))

    def tried(self, name: str) -> list[Key]:
        """A family's candidates that have any trial, in order."""
        return [Key(name, candidate) for candidate in sorted(self[name].trials)]

    def finished(self, name: str) -> list[Key]:
        """A family's candidates that have predictions for every fold, from the best down."""
        kept = (key for key in self.tried(name) if self.predicts(key, self.every_fold))
        return self.ranked(kept, self.every_fold)

    def best(self, name: str) -> Key | None:
        """The first of a family's finished candidates with the best score."""
        return next(iter(self.finished(name)), None)

    def predicts(self, key: Key, folds: Sequence[int]) -> bool:
        """Whether a candidate's predictions for all of ``folds`` are kept."""
        by_fold = self.trials(key)
        return all(fold in by_fold and by_fold[fold].predictions is not None for fold in folds)

    def predictions(self, key: Key, folds: Sequence[int]) -> list[Tensor]:
        """A candidate's predictions for the held-out rows of each of ``folds``."""
        found = [self.trials(key)[fold].predictions for fold in folds]
        return [own for own in found if own is not None]

    def free_predictions(self, keys: Iterable[Key]) -> None:
        for key in keys:
            by_fold = self.trials(key)
            by_fold |= {fold: replace(own, predictions=None) for fold, own in by_fold.items()}

    def _found(self, key: Key) -> Params:
        return next((own.found for own in self.trials(key).values() if own.found), {})
