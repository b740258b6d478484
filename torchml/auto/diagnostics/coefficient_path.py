"""A sparse linear model's coefficients at each strength of penalty that was tried."""

from dataclasses import dataclass
from time import monotonic

import numpy as np

from torchml.auto.data.experiment import Experiment
from torchml.auto.search.trials import Key, TrialStore
from torchml.base.engine import Job, Run, Split
from torchml.core.records import storable
from torchml.core.tensors import to_numpy

_MOST_ROWS, _MOST_KEPT = 5000, 40


@storable
@dataclass(frozen=True)
class CoefficientPath:
    """The paths of the coefficients that are largest at the chosen strength."""

    parameter: str
    strengths: list[float]
    best: int  # the index of the chosen one
    names: list[str]
    coefficients: np.ndarray  # (strengths, names)
    nonzero: int  # at the chosen strength
    width: int  # how many coefficients there are in all
    rows: int  # that were fitted on


def coefficient_path(
    experiment: Experiment, trials: TrialStore, name: str, parameter: str, deadline: float
) -> CoefficientPath:
    """Fit the path as far as it was tried, on a sample. Raises ``TimeoutError`` if late."""
    dataset, train, chosen = experiment.dataset, experiment.train, trials.finished(name)[0]
    on_path = trials[name].search.set_of(chosen.candidate).indices
    last = max(key.candidate for key in trials.tried(name) if key.candidate in on_path)
    keys = [Key(name, index) for index in on_path if index <= last + 1]
    best = keys.index(chosen)
    rows = np.sort(np.random.default_rng(0).permutation(train)[:_MOST_ROWS])
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    # C multiplies a sum over rows, so the sample must weigh as much as all the rows.
    split = Split(rows, weights=weights[rows] * (weights[train].sum() / weights[rows].sum()))
    jobs = [Job(split, trials.candidate(key), keep_estimator=True) for key in keys]
    run = Run(dataset, jobs)
    if not run.advance(deadline - monotonic()):
        raise TimeoutError
    fitted = [run.results[job].estimator for job in jobs]
    path = np.stack([to_numpy(own[-1].coef_).ravel() for own in fitted])
    peaks, features = np.abs(path).max(0), fitted[0][0].get_feature_names_out()
    kept = np.lexsort((-peaks, -np.abs(path[best])))[: min(_MOST_KEPT, np.count_nonzero(peaks))]
    outputs, columns = np.divmod(kept, len(features))
    names, classes = features[columns].tolist(), getattr(fitted[0], "classes_", [])
    if len(classes) > 2:
        names = [f"{term} ({classes[own]})" for term, own in zip(names, outputs, strict=True)]
    sign = -1 if len(classes) == 2 and not experiment.task.link.positive else 1
    return CoefficientPath(
        parameter=parameter,
        strengths=[trials.params(key)[parameter] for key in keys],
        best=best,
        names=names,
        coefficients=sign * path[:, kept],
        nonzero=int(np.count_nonzero(path[best])),
        width=path.shape[1],
        rows=len(rows),
    )
