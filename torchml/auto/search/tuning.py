"""Racing the candidates in waves, so that a failure or the clock ends only what is unfinished."""

import math
from collections.abc import Sequence
from os import PathLike
from time import monotonic

import numpy as np

from torchml.auto.data.experiment import Experiment
from torchml.auto.effort import SPARE
from torchml.auto.search.checkpoints import Checkpoints
from torchml.auto.search.families import BASELINE
from torchml.auto.search.planning import Searches, warn_of_failure
from torchml.auto.search.racing import Race, ensemble_pool, keys_of, screening_folds
from torchml.auto.search.scheduling import Timetable, Wave, quickest_first, quickest_overall
from torchml.auto.search.thresholds import candidate_metric
from torchml.auto.search.trials import Key, Trial, TrialStore
from torchml.base.engine import FoldSource, Job, Outputs, Result, Run
from torchml.core.errors import InputError, listing
from torchml.core.progress import Progress, portion, silent
from torchml.core.warnings import ScoreWarning, SearchWarning, collecting, reissue, warn

# Past this, screening keeps no predictions, and the finalists are then run again.
_MOST_STEP_BYTES = 256 * 2**20
_SHARE_OF_FIRST = 0.7  # of a time limit, so that the first model leaves some for cheap families
_SPARE_PATIENCE = 6  # waves that add nothing to the ensemble, after which spare time is left


def tune(
    experiment: Experiment, searches: Searches, deadline: float = math.inf,
    checkpoint_dir: str | PathLike[str] | None = None, progress: Progress = silent,
) -> TrialStore:  # fmt: skip
    """Try every candidate on a few folds, and those that have a chance on all.

    ``deadline`` is on the clock of ``time.monotonic``. Time is left for the last fits.
    """
    store = TrialStore(searches, experiment.folds, screening_folds(experiment.folds))
    tuner, checkpoints = _Tuner(experiment, store, deadline), None
    try:
        with collecting():  # the store has them, also from an interrupted run
            baseline = tuner.score_baseline()
            if checkpoint_dir is not None:
                checkpoints = Checkpoints(checkpoint_dir, experiment, searches, baseline)
                store.resumed = list(checkpoints.kept)
            tuner.run(searches, checkpoints, progress)
    except KeyboardInterrupt as interrupt:
        if checkpoints and checkpoints.kept:
            kept = f"Kept {listing(checkpoints.kept)} in {checkpoints.folder}."
            interrupt.add_note(f"{kept} Run the same again to resume.")
        raise
    experiment.dataset.cache.folds.clear()
    errors = {name: family.error for name, family in store.families.items() if family.error}
    tuned = store.tuned
    if len(errors) == len(searches) - 1 > 0 and len(tuned) == 1:
        raise next(iter(errors.values()))
    # A candidate that lost the race is no part of any result.
    finished = (key for name in tuned for key in store.finished(name))
    reissue(
        own for key in finished for trial in store.trials(key).values() for own in trial.warnings
    )
    if unscored := int((~store.is_scored).sum()):
        warn(
            f"{experiment.metrics[0].name} is undefined on {unscored} of the {len(store.folds)} "
            "folds, which count in no score.",
            ScoreWarning,
        )
    for name, error in errors.items():
        warn_of_failure(name, error, name in tuned)
    _warn_of_time_limit([name for name in store.unfinished if name not in errors], tuned)
    return store


def _warn_of_time_limit(late: list[str], tuned: list[str]) -> None:
    kinds = {
        "only partly tuned": [name for name in late if name in tuned],
        "left out": [name for name in late if name not in tuned],
    }
    if parts := "; ".join(f"{kind}: {listing(names)}" for kind, names in kinds.items() if names):
        warn(f"The time limit ended the search early ({parts}).", SearchWarning)


class _Tuner:
    """Fills a store with trials, wave by wave."""

    def __init__(self, experiment: Experiment, store: TrialStore, deadline: float) -> None:
        self._experiment, self._store = experiment, store
        self._checkpoints: Checkpoints | None = None
        self._metric, self._race = candidate_metric(experiment), Race(experiment, store)
        self._timetable = Timetable(experiment, store, deadline)
        self._members: dict[Key, float] = {}  # of the ensemble, as of the last wave

    def run(self, searches: Searches, checkpoints: Checkpoints | None, progress: Progress) -> None:
        """Race all that follows the baseline."""
        self._checkpoints = checkpoints
        is_limited, level = self._timetable.is_limited, self._experiment.options.effort.level
        waves = (quickest_first if is_limited else quickest_overall)(searches)
        costs = np.array([sum(own.space.cost for own in wave) for wave in waves])
        costs, idle = costs / costs.sum(), 0
        for wave, start, cost in zip(waves, costs.cumsum() - costs, costs, strict=True):
            contenders = {key.family for key in self._members}
            wave = [own for own in wave if not own.space.is_follow_up or own.family in contenders]
            if not wave or idle >= _SPARE_PATIENCE:
                continue
            if not self._run_wave(wave, portion(progress, float(start), float(cost))):
                self._store.cut_short |= {own.family for own in wave if own.space.level <= level}
            if is_limited or start + cost < 1 - 1e-9:
                known, self._members = set(self._members), self._best_ensemble()
                is_idle = wave[0].space.level == SPARE and known >= set(self._members)
                idle = (idle + 1) * is_idle
                self._timetable.reserve(self._members)

    def _best_ensemble(self) -> dict[Key, float]:
        return self._race.ensemble(ensemble_pool(self._store), self._store.every_fold)

    def score_baseline(self) -> list[float]:
        """Its score on each fold, which shows the folds that can be scored at all."""
        store, key = self._store, Key(BASELINE.name, 0)
        self._cross_validate([key], store.every_fold)
        scores = [store.trials(key)[fold].score for fold in store.every_fold]
        store.is_scored = ~np.isnan(scores)
        if store.is_scored.sum() < 2:
            raise InputError(
                f"The metric {self._metric.name} is undefined for this target: it cannot score "
                "even the baseline on two folds. Choose another."
            )
        if not store.is_scored[store.screening].all():
            store.screening = store.every_fold
        return scores

    def _run_wave(self, wave: Wave, progress: Progress) -> bool:
        """Screen ``wave``, and finish its survivors. Returns whether there was time for all."""
        store, timetable = self._store, self._timetable
        others = [fold for fold in store.every_fold if fold not in store.screening]
        has_rivals = not self._members and len(store.families) > 2
        end = timetable.end_of(store.screening, others, _SHARE_OF_FIRST if has_rivals else 1)
        # An expensive encoder cannot be stopped, so it is not begun in vain.
        cost = sum(own.space.cost for own in wave if own.space.labels)
        if self._is_late(end - timetable.expected_seconds(cost), wave[0].family):
            return False
        share = 2 * len(store.screening) / (2 * len(store.screening) + len(others))
        groups = self._groups(wave)
        costs = np.array([sum(own.space.cost for own in group) for group in groups])
        costs, is_in_time = costs / costs.sum(), True
        parts = list(zip(groups, (costs.cumsum() - costs).tolist(), costs.tolist(), strict=True))
        for group, start, cost in parts:
            is_in_time &= self._screen(group, end, portion(progress, share * start, share * cost))
        # Without any model yet, a late one is better than none.
        end = timetable.end_of(others) if others and self._members else math.inf
        survivors, rest = self._race.survivors(wave), portion(progress, share, 1 - share)
        for group, start, cost in parts:
            keys = [key for own in group for key in keys_of(own) if key in survivors]
            is_in_time &= self._cross_validate(
                keys, store.every_fold, end, portion(rest, start, cost)
            )
        return is_in_time

    def _groups(self, wave: Wave) -> list[Wave]:
        """The sets that run together, between two checkpoints: a family's, or all the paths'."""
        groups: dict[tuple[int, str | None], Wave] = {}
        for own in wave:
            is_alone = self._store[own.family].search.family.splits_columns
            groups.setdefault((own.shares_folds, own.family if is_alone else None), []).append(own)
        return list(groups.values())

    def _screen(self, sets: Wave, end: float, progress: Progress) -> bool:
        """Try ``sets`` on the screening folds, and keep the predictions of their finalists."""
        store, race, asked, is_in_time = self._store, self._race, set[Key](), True
        held_out = sum(len(store.folds[fold].test) for fold in store.screening)
        size, done = 8 * held_out * self._experiment.output_count, 0.0
        while is_in_time and (keys := [k for own in sets for k in race.next_to_screen(own, asked)]):
            keeps = size * len(keys) <= _MOST_STEP_BYTES or len(keys) == len(sets)
            share = (1 - done) * (0.5 if any(own.space.path for own in sets) else 1)
            step = portion(progress, done, share)
            is_in_time = self._cross_validate(keys, store.screening, end, step, keeps, False)
            asked, done = asked | set(keys), done + share
            for own in sets:
                store.free_predictions(set(keys_of(own)) - set(race.finalists(own)))
        finalists = [key for own in sets for key in race.finalists(own)]
        return self._cross_validate(finalists, store.screening, end) and is_in_time

    def _cross_validate(
        self, keys: Sequence[Key], folds: Sequence[int], end: float = math.inf,
        progress: Progress = silent, keeps: bool = True, needs: bool = True,
    ) -> bool:  # fmt: skip
        """Add the trials that the store lacks, until ``end``. Returns whether all have ended.

        It ``keeps`` new predictions, and runs a trial again if it ``needs`` ones that are gone.
        """
        store, jobs = self._store, dict[Job, tuple[Key, int]]()
        for key in keys:
            for fold, trial in self._checkpoints.take(key, folds) if self._checkpoints else ():
                store.add(key, fold, trial)
            candidate, known = store.candidate(key), store.trials(key)
            for fold in folds:
                if fold not in known or (needs and known[fold].predictions is None):
                    jobs[Job(store.folds[fold], candidate)] = key, fold
        if not jobs:
            return True
        if self._is_late(end, keys[0].family):
            return False
        is_in_time = self._run(jobs, end, progress, keeps)
        if self._checkpoints:
            self._checkpoints.write([store[name] for name in {key.family: 0 for key in keys}])
        return is_in_time

    def _run(
        self, jobs: dict[Job, tuple[Key, int]], end: float, progress: Progress, keeps: bool
    ) -> bool:
        def collect(job: Job, result: Result) -> None:
            key, fold = jobs[job]
            if result.error:
                self._store.fail(key, result.error)
                run.drop(other for other, (own, _) in jobs.items() if own == key)
            else:
                self._store.add(
                    key, fold, _trial_of(result, self._store.worth_giving(key, result.warnings))
                )

        name = next(iter(jobs.values()))[0].family
        source = self._store[name].search.source
        if (source or end < math.inf) and any(job.candidate.stops_early for job in jobs):
            source = FoldSource()  # this process fits them alone, and so can hurry them
        run = Run(
            self._experiment.dataset,
            jobs,
            Outputs([self._metric], predictions=keeps),
            collect=collect,
            # If the baseline fails, the fault is in the data or in the metric.
            tolerate=lambda error: name != BASELINE.name,
            source=source,
        )
        if run.advance(end - monotonic(), progress):
            return True
        run.drop(job for job in jobs if not job.candidate.stops_early)
        run.hurry()
        run.finish()
        return False

    def _is_late(self, end: float, family: str) -> bool:
        source = self._store[family].search.source or FoldSource()
        return end < math.inf and source.agree(monotonic() >= end)


def _trial_of(result: Result, warnings: tuple[Warning, ...]) -> Trial:
    return Trial(
        score=math.nan if result.test_scores is None else float(result.test_scores[0]),
        seconds=result.fit_seconds + result.score_seconds,
        predictions=None if result.predictions is None else result.predictions.cpu(),
        warnings=warnings,
        found=result.found,
    )
