"""Tuning the families step by step, so that a failure or the clock ends only what is unfinished."""

import math
from os import PathLike
from time import monotonic, perf_counter

import numpy as np

from torchml.auto.data.experiment import Experiment
from torchml.auto.search.checkpoints import Checkpoints
from torchml.auto.search.families import BASELINE
from torchml.auto.search.planning import Searches, warn_of_failure
from torchml.auto.search.scheduling import Step, quickest_first, quickest_overall, separate_fits
from torchml.auto.search.thresholds import ThresholdTuner
from torchml.auto.search.trials import Refit, Trial, TrialStore
from torchml.base.data.inputs import take
from torchml.base.engine import FoldSource, Job, Outputs, Result, Run, fit_one, predict_rows
from torchml.core.errors import InputError, listing
from torchml.core.progress import Progress, portion, silent
from torchml.core.warnings import SearchWarning, collecting, reissue, warn

# Past this, a step keeps no predictions, and its best candidates are then run again.
_MOST_STEP_BYTES = 256 * 2**20
_SHARE_OF_SECOND_RUN = 0.25  # of such a step's progress


def tune(
    experiment: Experiment, searches: Searches, deadline: float = math.inf,
    checkpoint_dir: str | PathLike[str] | None = None, progress: Progress = silent,
) -> TrialStore:  # fmt: skip
    """Cross-validate every candidate, and fit each family's best on all the training rows.

    ``deadline`` is on the clock of ``time.monotonic``. Time is left for the winner's last fit.
    """
    store = TrialStore(searches, experiment.folds)
    checkpoints = (
        None if checkpoint_dir is None else Checkpoints(checkpoint_dir, experiment, searches)
    )
    try:
        with collecting():  # the store has them, also from an interrupted run
            _Tuner(experiment, store, deadline, checkpoints).run(progress)
    except KeyboardInterrupt as interrupt:
        if checkpoints and checkpoints.kept:
            kept = f"Kept {listing(checkpoints.kept)} in {checkpoints.folder}."
            interrupt.add_note(f"{kept} Run the same again to resume.")
        raise
    experiment.dataset.cache.folds.clear()
    errors = {name: family.error for name, family in store.families.items() if family.error}
    if len(errors) == len(searches) - 1 > 0 and len(store.tuned) == 1:
        raise next(iter(errors.values()))
    reissue(warning for name in store.tuned for warning in store[name].warnings)
    for name, error in errors.items():
        warn_of_failure(name, error, name in store.tuned)
    _warn_of_time_limit([name for name in store.unfinished if name not in errors], store.tuned)
    return store


def _warn_of_time_limit(late: list[str], tuned: list[str]) -> None:
    kinds = {
        "only partly tuned": [name for name in late if name in tuned],
        "left out": [name for name in late if name not in tuned],
    }
    if parts := "; ".join(f"{kind}: {listing(names)}" for kind, names in kinds.items() if names):
        warn(f"The time limit ended the search early ({parts}).", SearchWarning)


class _Tuner:
    """Fills a store with trials, in the order of a schedule."""

    def __init__(
        self, experiment: Experiment, store: TrialStore, deadline: float,
        checkpoints: Checkpoints | None,
    ) -> None:  # fmt: skip
        self._experiment, self._store = experiment, store
        self._deadline, self._checkpoints = deadline, checkpoints
        thresholds = ThresholdTuner.of(experiment)
        self._metric = thresholds.for_candidates() if thresholds else experiment.fold_scorers[0]

    def run(self, progress: Progress) -> None:
        store = self._store
        if self._checkpoints:
            for name, family in store.families.items():
                store.families[name] = self._checkpoints.read(family.search) or family
            store.resumed = list(self._checkpoints.kept)
        left = {name: store[name].search for name in store.unfinished}
        steps = (quickest_overall if self._deadline == math.inf else quickest_first)(left)
        costs = np.array([self._cost(step) for step in steps])
        costs /= costs.sum()
        for step, start, cost in zip(steps, costs.cumsum() - costs, costs, strict=True):
            alive = {name: indices for name, indices in step.items() if not store[name].error}
            if alive and not self._run_step(alive, portion(progress, float(start), float(cost))):
                return

    def _cost(self, step: Step) -> float:
        return sum(self._store[n].search.candidates[i].cost for n in step for i in step[n])

    def _run_step(self, step: Step, progress: Progress) -> bool:
        """Try some candidates, and keep what they gave. Returns whether there was time for all."""
        store, end = self._store, self._end_of(step)
        held_out = sum(len(fold.test) for fold in store.folds)
        counts = list(map(len, step.values()))
        size = 8 * held_out * max(1, self._experiment.class_count) * sum(counts)
        predicts = size <= _MOST_STEP_BYTES or max(counts) == 1
        share = 1 if predicts else 1 - _SHARE_OF_SECOND_RUN
        is_in_time = self._cross_validate(step, predicts, end, portion(progress, 0, share))
        if BASELINE.name in step:
            self._check_baseline()
        leaders = {name: store.best_candidate(name) for name in step}
        improved = {name: best for name, best in leaders.items() if best in step[name]}
        if not predicts and improved:
            again = {name: [best] for name, best in improved.items() if best is not None}
            is_in_time &= self._cross_validate(
                again, True, end, portion(progress, share, 1 - share)
            )
        for name, indices in step.items():
            if (best := improved.get(name)) is not None and not self._refit(name, best):
                store[name].discard(indices)
            store[name].discard(set(indices) - store.mean_scores(name).keys())
        store.trim()
        for name in step:
            if self._checkpoints and name not in (BASELINE.name, *store.unfinished):
                self._checkpoints.write(store[name])
        return is_in_time

    def _cross_validate(self, step: Step, predicts: bool, end: float, progress: Progress) -> bool:
        """Put the step's trials into the store until ``end``. Returns whether all have ended."""
        store = self._store
        source = store[next(iter(step))].search.source
        if end < math.inf and (source or FoldSource()).agree(monotonic() > end):
            return False
        keys = {
            Job(split, store[name].search.candidates[index]): (name, index, fold)
            for name, indices in step.items()
            for index in indices
            for fold, split in enumerate(store.folds)
        }

        def collect(job: Job, result: Result) -> None:
            name, index, fold = keys[job]
            store.add(name, index, fold, _trial_of(result))
            if result.error:
                run.drop(other for other, key in keys.items() if key[0] == name)

        run = Run(
            self._experiment.dataset,
            keys,
            Outputs([self._metric], predictions=predicts),
            collect=collect,
            # If the baseline fails, the fault is in the data or in the metric.
            tolerate=lambda error: BASELINE.name not in step,
            source=source,
        )
        return run.advance(end - monotonic(), progress)

    def _check_baseline(self) -> None:
        (scores,) = self._store.fold_scores(BASELINE.name).values()
        self._store.is_scored = ~np.isnan(scores)
        if self._store.is_scored.sum() < 2:
            raise InputError(
                f"The metric {self._metric.name} is undefined for this target: it cannot score "
                "even the baseline on two folds. Choose another."
            )

    def _refit(self, name: str, candidate: int) -> bool:
        """Make ``candidate`` the family's best. Returns whether it has all the predictions."""
        experiment, family, start = self._experiment, self._store[name], perf_counter()
        if len(self._store.out_of_fold(name, candidate)) < len(experiment.folds):
            return False
        dataset, search, classes = experiment.dataset, family.search, experiment.task.target.classes
        try:
            with collecting() as warnings:
                chosen = search.candidates[candidate]
                fitted = fit_one(dataset, chosen, experiment.train, search.source)
                seconds = perf_counter() - start
                train = predict_rows(fitted, take(dataset.X, experiment.train), classes).cpu()
                test = train[:0].clone()
                if experiment.test:
                    test = predict_rows(fitted, experiment.test.X, classes).cpu()
        except Exception as error:
            if search.family is BASELINE:
                raise
            family.error = error.with_traceback(None)
            return False
        family.refit = Refit(candidate, train, test, seconds, tuple(warnings), fitted)
        family.extra_seconds += perf_counter() - start
        return True

    def _end_of(self, step: Step) -> float:
        """When to stop ``step``, so that there is still time for the last fits."""
        if self._deadline == math.inf or BASELINE.name in step:
            return math.inf
        experiment, store, start = self._experiment, self._store, monotonic()
        rows, train = len(experiment.dataset), len(experiment.train)
        fits = sum(len(separate_fits(store[name].search, step[name])) for name in step)
        # The time of a refit, and of a last fit, as shares of the step's and of the refit's.
        refit = train / sum(len(fold.train) for fold in experiment.folds) / fits
        if shares := experiment.shares:  # whose folds may train on a part of their rows
            refit *= shares.train_rows / shares.tuning_rows
        last_fit = rows / train * (rows > train)
        reserve = last_fit * sum(store[name].best.seconds for name in store.tuned)
        return start + (self._deadline - reserve - start) / (1 + refit * (1 + last_fit))


def _trial_of(result: Result) -> Trial:
    return Trial(
        score=math.nan if result.test_scores is None else float(result.test_scores[0]),
        seconds=result.fit_seconds + result.score_seconds,
        predictions=None if result.predictions is None else result.predictions.cpu(),
        warnings=result.warnings,
        error=result.error,
    )
