"""The two common runs: every candidate on every split, and a single fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from torchml.base.engine.dataset import Dataset
from torchml.base.engine.folds import FoldSource
from torchml.base.engine.jobs import Candidate, Job, Outputs, Result, Split
from torchml.base.engine.run import Run
from torchml.core.errors import InputError
from torchml.core.progress import Progress, silent
from torchml.core.warnings import warn


@dataclass(frozen=True)
class GridResults:
    """The results of H candidates on F splits, for S scorers."""

    results: list[list[Result]]  # by candidate, and then by split
    test: np.ndarray  # (S, H, F) greater is better
    train: np.ndarray  # (S, H, F) NaN unless asked for
    fit_seconds: np.ndarray  # (H, F)
    score_seconds: np.ndarray  # (H, F)


def run_grid(
    dataset: Dataset,
    candidates: Sequence[Candidate],
    splits: Sequence[Split],
    outputs: Outputs,
    *,
    keep_estimators: bool = False,
    error_score: float | str = "raise",
    batched: bool = True,
    progress: Progress = silent,
) -> GridResults:
    """Fit every candidate on every split.

    A fit that fails, other than by an ``InputError``, scores ``error_score`` with a warning. If
    all fail, or with "raise", the error is raised.
    """
    jobs = [[Job(split, own, keep_estimators) for split in splits] for own in candidates]
    options: dict[str, Any] = {} if error_score == "raise" else {"tolerate": _is_not_input_error}
    run = Run(dataset, (job for own in jobs for job in own), outputs, batched=batched, **options)
    found = run.finish(progress)
    results = [[found[job] for job in own] for own in jobs]
    flat = [result for own in results for result in own]
    errors = [result.error for result in flat if result.error]
    if errors and len(errors) == len(flat):
        raise errors[0]
    if errors:
        warn(f"{len(errors)} fits failed. The first: {errors[0]!r}", FitFailedWarning)
    shape = len(candidates), len(splits)
    scores = np.full((2, len(flat), len(outputs.scorers)), np.nan)
    for index, result in enumerate(flat):
        for side, own in zip(scores, (result.test_scores, result.train_scores), strict=True):
            side[index] = error_score if result.error else np.nan if own is None else own
    test, train = scores.transpose(0, 2, 1).reshape(2, len(outputs.scorers), *shape)
    seconds = np.array([(own.fit_seconds, own.score_seconds) for own in flat]).T.reshape(2, *shape)
    return GridResults(results, test, train, *seconds)


def _is_not_input_error(error: Exception) -> bool:
    return not isinstance(error, InputError)


def fit_one(
    dataset: Dataset,
    candidate: Candidate,
    rows: np.ndarray | None = None,
    source: FoldSource | None = None,
) -> Any:
    """The candidate, fitted on ``rows`` or on all. It reuses what earlier runs have computed."""
    job = Job(Split(rows), candidate, keep_estimator=True)
    return Run(dataset, [job], source=source).finish()[job].estimator
