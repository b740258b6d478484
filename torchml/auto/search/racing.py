"""Which candidates go on: along a penalty path, and from the screening folds to the others."""

import math
from collections.abc import Iterable, Sequence

from torchml.auto.data.experiment import Experiment
from torchml.auto.search.families import BASELINE
from torchml.auto.search.greedy import GreedySelector
from torchml.auto.search.planning import CandidateSet
from torchml.auto.search.trials import Key, TrialStore
from torchml.base.engine import Split

# So many held-out rows tell losers from contenders. If they take most folds, all folds screen.
_SCREENING_ROWS, _MOST_SCREENING_SHARE = 1500, 0.6
_ROWS_FOR_ONE_FOLD = 4000  # with fewer in a fold, two screen
_FINALISTS = 3  # of a grid, unless one fold is enough to rank it
# A path ends when its last value gains less than these shares of its lead on the baseline, and of
# its gap to the best candidate of all.
_GAIN_OF_LEAD, _GAIN_OF_GAP = 3e-4, 0.2
_FEW_COLUMNS = 200


def screening_folds(folds: Sequence[Split]) -> range:
    """The folds that every candidate is tried on: the last, which train on most rows in time."""
    size = len(folds[-1].test)
    count = 1 if size >= _ROWS_FOR_ONE_FOLD else max(2, math.ceil(_SCREENING_ROWS / size))
    is_all = count > _MOST_SCREENING_SHARE * len(folds)
    return range(0 if is_all else len(folds) - count, len(folds))


def keys_of(candidates: CandidateSet) -> list[Key]:
    return [Key(candidates.family, index) for index in candidates.indices]


def ensemble_pool(store: TrialStore) -> list[Key]:
    """The finished candidates. Of a penalty path only the best counts, as the rest are like it."""
    pool: dict[object, Key] = {}
    for name in (name for name in store.families if name != BASELINE.name):
        for key in store.finished(name):
            own = store[name].search.set_of(key.candidate)
            pool.setdefault(own if own.space.path else key, key)
    return list(pool.values())


class Race:
    """Decides, from the trials so far alone, which candidates are worth more of them."""

    def __init__(self, experiment: Experiment, store: TrialStore) -> None:
        self._store = store
        self._selector = GreedySelector(experiment, experiment.most_members)
        # Least squares on few columns gives a whole path for the price of one fit.
        self._is_path_free = (
            not experiment.class_count and experiment.dataset.X.shape[1] <= _FEW_COLUMNS
        )

    def next_to_screen(self, candidates: CandidateSet, asked: set[Key]) -> list[Key]:
        """Those of ``candidates`` to try on the screening folds, after the ones ``asked`` for."""
        keys, path = keys_of(candidates), candidates.space.path
        if path is None:
            return [key for key in keys if key not in asked]
        params = self._store[candidates.family].search.params
        values = list(dict.fromkeys(params[key.candidate][path.parameter] for key in keys))
        place = {key: values.index(params[key.candidate][path.parameter]) for key in keys}
        tried = [place[key] for key in keys if key in asked]
        wanted = range(path.start, path.start + max(2, path.stride))
        if tried:
            low, high = min(tried), max(tried)
            scores = self._store.scores(keys, self._store.screening)
            by_place = [
                max((own for key, own in scores.items() if place[key] == at), default=-math.inf)
                for at in range(low, high + 1)
            ]
            wanted = range(0)
            if self._still_rises(by_place):
                wanted = range(high + 1, high + 1 + path.stride)
            elif self._still_rises(by_place[::-1]):
                wanted = range(low - path.stride, low)
        return [key for key in keys if place[key] in wanted]

    def finalists(self, candidates: CandidateSet) -> list[Key]:
        """The best few of ``candidates`` on the screening folds."""
        # Neighbours on a path score alike, and are worth a try only where that is next to free.
        is_close = len(self._store.screening) > 1 and not (
            candidates.space.path and not self._is_path_free
        )
        ranked = self._store.ranked(keys_of(candidates), self._store.screening)
        return ranked[: _FINALISTS if is_close else 1]

    def survivors(self, wave: Sequence[CandidateSet]) -> list[Key]:
        """The screened candidates that lead their family, or that would join the ensemble."""
        store, folds = self._store, self._store.screening
        finalists = {own: self.finalists(own) for own in wave}
        new = [
            key for own, keys in finalists.items() for key in keys[: 1 if own.space.path else None]
        ]
        pool = [
            key
            for key in dict.fromkeys([*ensemble_pool(store), *new])
            if store.predicts(key, folds)
        ]
        members = self.ensemble(pool, folds)
        leaders = [
            store.ranked((key for key in pool if key.family == name), folds)[0]
            for name in dict.fromkeys(key.family for key in pool)
        ]
        # The folds that are left may rank the neighbours of a member otherwise.
        close = [key for keys in finalists.values() if set(keys) & set(members) for key in keys]
        return [key for key in dict.fromkeys([*leaders, *members, *close]) if store.trials(key)]

    def ensemble(self, pool: Iterable[Key], folds: Sequence[int]) -> dict[Key, float]:
        """The weights of those of ``pool`` that make the best blend on ``folds``."""
        if not (pool := list(pool)):
            return {}
        outputs = [self._store.predictions(key, folds) for key in pool]
        (weights,) = self._selector.weights(outputs, folds, self._store.is_scored[None, folds])
        return {key: float(own) for key, own in zip(pool, weights, strict=True) if own}

    def _still_rises(self, scores: list[float]) -> bool:
        """Whether the last of a path's ``scores`` is the best, by enough to go on."""
        store = self._store
        known = store.scores(
            (key for name in store.families for key in store.tried(name)), store.screening
        )
        lead = abs(scores[-1] - known[Key(BASELINE.name, 0)])
        best = max(filter(math.isfinite, known.values()))
        gap = 0 if self._is_path_free else best - scores[-1]
        earlier = max(filter(math.isfinite, scores[:-1]), default=-math.inf)
        return scores[-1] - earlier > max(_GAIN_OF_LEAD * lead, _GAIN_OF_GAP * gap)
