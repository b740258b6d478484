"""The order in which candidates are tried, and how long each may take under a time limit."""

import math
from collections.abc import Iterable, Sequence
from time import monotonic

from torchml.auto.data.experiment import Experiment
from torchml.auto.effort import SPARE
from torchml.auto.search.families import BASELINE
from torchml.auto.search.planning import CandidateSet, Searches
from torchml.auto.search.trials import Key, TrialStore

Wave = list[CandidateSet]  # that are screened together, before the survivors get the other folds

_SPARE_SETS_A_WAVE = 3
# Of a time limit, this much is kept for choosing the ensemble and for the report's studies.
_SHARE_FOR_REPORT, _MOST_FOR_REPORT = 0.08, 20


def quickest_overall(searches: Searches) -> list[Wave]:
    """Waves that finish soonest: all first tries together, and then all follow-ups."""
    # Paths stop sooner once they know how far behind they are.
    sets = sorted(_sets(searches), key=lambda own: not searches[own.family].family.goes_first)
    waves = ([own for own in sets if own.space.is_follow_up == late] for late in (False, True))
    return list(filter(None, waves))


def quickest_first(searches: Searches) -> list[Wave]:
    """Waves for a search that may be cut short: a set at a time, by level and then by cost."""
    sets = _sets(searches)
    first = [search.sets[0] for search in searches.values() if search.family.goes_first]
    planned = [own for own in sets if own not in first and own.space.level < SPARE]
    planned.sort(key=lambda own: (own.space.level, own.space.is_follow_up, own.space.cost))
    spare, size = [own for own in sets if own.space.level == SPARE], _SPARE_SETS_A_WAVE
    return [
        *([own] for own in (*first, *planned)),
        *(spare[start : start + size] for start in range(0, len(spare), size)),
    ]


def _sets(searches: Searches) -> list[CandidateSet]:
    return [
        own for name, search in searches.items() if name != BASELINE.name for own in search.sets
    ]


class Timetable:
    """Shares out the time before ``deadline``, so that all that is begun can get its last fits.

    A fit is taken to last as long as it has rows.
    """

    def __init__(self, experiment: Experiment, store: TrialStore, deadline: float) -> None:
        self._store, self.is_limited = store, deadline < math.inf
        left = deadline - monotonic() if self.is_limited else 0
        self._deadline = deadline - min(_MOST_FOR_REPORT, _SHARE_FOR_REPORT * max(0, left))
        shares = experiment.shares  # whose folds may train on a part of their rows
        scale = shares.train_rows / shares.tuning_rows if shares else 1
        self._refit_rows = scale * len(experiment.train)
        self._last_fit_rows = scale * len(experiment.dataset) * experiment.is_refitted
        self._reserved = 0.0

    def reserve(self, members: Iterable[Key]) -> None:
        """Keep time to refit each family's best, and to fit the ensemble's ``members`` twice."""
        store, members = self._store, set(members)
        refitted = members | {key for name in store.families if (key := store.best(name))}
        self._reserved = sum(
            self._seconds_a_row(key) * (self._refit_rows + self._last_fit_rows * (key in members))
            for key in refitted
        )

    def end_of(
        self, folds: Sequence[int], later_folds: Sequence[int] = (), share: float = 1
    ) -> float:
        """When work on ``folds`` must end, for ``later_folds`` and the last fits to follow it.

        All that together may take ``share`` of the time that is left.
        """
        if not self.is_limited:
            return math.inf
        now, rows = monotonic(), self._rows(folds)
        later = self._rows(later_folds) + self._refit_rows + self._last_fit_rows
        return now + share * (self._deadline - self._reserved - now) * rows / (rows + later)

    def expected_seconds(self, cost: float) -> float:
        """About how long candidates of this ``cost`` take to screen, going by those so far."""
        store, seconds, costs = self._store, 0.0, 0.0
        for name in (name for name in store.families if name != BASELINE.name):
            for key in store.scores(store.tried(name), store.screening):
                seconds += sum(store.trials(key)[fold].seconds for fold in store.screening)
                costs += store[name].search.candidates[key.candidate].cost
        return cost * seconds / costs if costs else 0.0

    def _rows(self, folds: Iterable[int]) -> int:
        return sum(len(self._store.folds[fold].train) for fold in folds)

    def _seconds_a_row(self, key: Key) -> float:
        trials = self._store.trials(key)
        return sum(own.seconds for own in trials.values()) / self._rows(trials)
