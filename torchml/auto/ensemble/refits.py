"""The last fits of the candidates that count: on all the training rows, and then on all rows."""

from collections.abc import Iterable
from time import perf_counter

from sklearn.pipeline import Pipeline
from torch import Tensor

from torchml.auto.data.experiment import Experiment
from torchml.auto.search.families import BASELINE
from torchml.auto.search.trials import Key, TrialStore
from torchml.base.data.inputs import take
from torchml.base.engine import Job, Run, Split, for_rows, predict_rows
from torchml.core.progress import Progress, silent
from torchml.core.warnings import collecting, reissue


class Refits:
    """Fits each candidate at most once on each set of rows. One that fails leaves the store."""

    def __init__(self, experiment: Experiment, trials: TrialStore) -> None:
        self._experiment, self._trials = experiment, trials
        self.tested: dict[Key, Pipeline] = {}  # fitted on the training rows
        self.train: dict[Key, Tensor] = {}  # (N, K) their predictions for those, on the CPU
        self.test: dict[Key, Tensor] = {}  # (N, K) likewise; N may be 0
        self.on_all: dict[Key, Pipeline] = {} if experiment.is_refitted else self.tested
        self.errors: dict[str, Exception] = {}  # by family

    def fit_on_training(self, keys: Iterable[Key], progress: Progress) -> bool:
        """Fit on the training rows, and predict them and the test rows. False if any fails."""
        experiment, keys = self._experiment, list(dict.fromkeys(keys))
        self._fit(keys, Split(experiment.train), self.tested, progress)
        rows, classes = take(experiment.dataset.X, experiment.train), experiment.task.target.classes
        for key in (key for key in keys if key in self.tested and key not in self.test):
            start, fitted = perf_counter(), self.tested[key]
            try:
                trained = for_rows(fitted, experiment.dataset, experiment.train)
                self.train[key] = predict_rows(trained, rows, classes).cpu()
                self.test[key] = (
                    predict_rows(for_rows(fitted, test, None), test.X, classes).cpu()
                    if (test := experiment.test)
                    else self.train[key][:0]
                )
            except Exception as error:
                self._fail(key, error.with_traceback(None))
            self._trials[key.family].extra_seconds += perf_counter() - start
        return all(key in self.test for key in keys)

    def fit_on_all(self, keys: list[Key], progress: Progress) -> bool:
        """Fit on the test rows too. Returns False if any fit fails."""
        self._fit(keys, Split(), self.on_all, progress)
        return all(key in self.on_all for key in keys)

    def _fit(
        self, keys: list[Key], split: Split, fitted: dict[Key, Pipeline], progress: Progress
    ) -> None:
        trials = self._trials
        jobs = {Job(split, trials.candidate(key), True): key for key in keys if key not in fitted}
        for source in dict.fromkeys(trials[key.family].search.source for key in jobs.values()):
            own = [job for job, key in jobs.items() if trials[key.family].search.source is source]
            run = Run(self._experiment.dataset, own, tolerate=lambda error: True, source=source)
            with collecting():  # they are given below
                results = run.finish(progress if 2 * len(own) > len(jobs) else silent)
            for job, result in results.items():
                reissue(trials.worth_giving(jobs[job], result.warnings))
                trials[jobs[job].family].extra_seconds += result.fit_seconds
                if result.error:
                    self._fail(jobs[job], result.error)
                else:
                    fitted[jobs[job]] = result.estimator

    def _fail(self, key: Key, error: Exception) -> None:
        if key.family == BASELINE.name:
            raise error
        self._trials.fail(key, error)
        self.errors.setdefault(key.family, error)
