"""Scoring a grid of penalties on folds, and fitting its paths on all rows, in one run."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from torchml.base.data.rows import Rows
from torchml.base.engine import Candidate, Dataset, Job, Outputs, Result, Run, Split
from torchml.base.estimators.running import current_progress
from torchml.base.estimators.state import State
from torchml.core.devices import CPU
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy, to_tensor
from torchml.linear.estimators.fitted import LinearState
from torchml.metrics.scoring import Metric


@dataclass(frozen=True)
class PathSearch:
    """The data of a cross-validated fit. M is the number of mixes of the L1 and L2 penalties."""

    dataset: Dataset
    splits: list[Split]
    all_rows: Split  # without those of weight zero
    rows: Rows  # the same, for what needs no fit

    def run(
        self, grid: Sequence[Sequence[Candidate]], metric: Metric
    ) -> tuple[np.ndarray, list[Sparse]]:
        """Fit a ``grid`` of M by H candidates, with all rows as one more fold of the batch.

        Returns the signed scores (M, H, F), and each mix's coefficients (H, K * D) on all rows.
        """
        candidates = [candidate for mix in grid for candidate in mix]
        scores: dict[Split, dict[Candidate, float]] = {split: {} for split in self.splits}
        nonzeros: dict[Candidate, tuple[np.ndarray, np.ndarray]] = {}
        size = 0

        def collect(job: Job, result: Result) -> None:
            nonlocal size
            if result.test_scores is not None:
                scores[job.split][job.candidate] = result.test_scores[0]
                return
            # A path over many features is mostly zeros, and too large to keep with them.
            coef = to_numpy(result.estimator.coef_).ravel()
            size, indices = len(coef), np.flatnonzero(coef)
            nonzeros[job.candidate] = indices, coef[indices]

        jobs = [Job(split, candidate) for split in self.splits for candidate in candidates]
        jobs += [Job(self.all_rows, candidate, keep_estimator=True) for candidate in candidates]
        Run(self.dataset, jobs, Outputs([metric]), collect=collect).finish(current_progress())
        table = np.array(
            [[fold[candidate] for fold in scores.values()] for candidate in candidates]
        )
        paths = [_stacked([nonzeros[candidate] for candidate in mix], size) for mix in grid]
        return table.reshape(len(grid), -1, len(self.splits)), paths

    def refit(self, candidate: Candidate) -> dict[str, Any]:
        """The fields of the ``LinearState`` of ``candidate`` on all rows."""
        # On the same split as the paths, it finds their design matrix or decomposition ready.
        job = Job(self.all_rows, candidate, keep_estimator=True)
        state = Run(self.dataset, [job]).finish()[job].estimator.state_
        own = {field.name for field in fields(LinearState)} - {
            field.name for field in fields(State)
        }
        found = {name: getattr(state, name) for name in own}
        device = self.rows.target.device
        # As tensors, they take the kind of the input once the model adopts them.
        arrays = (
            name for name in ("coef", "intercept", "n_iter") if np.ndim(to_numpy(found[name]))
        )
        return found | {name: to_tensor(found[name], device) for name in arrays}


def _stacked(rows: list[tuple[np.ndarray, np.ndarray]], width: int) -> Sparse:
    """A matrix from the indices and the values of each row's entries."""
    indices, values = zip(*rows, strict=True)
    starts = np.cumsum([0, *map(len, indices)], dtype=np.int64)
    columns, entries = np.concatenate(indices, dtype=np.int32), np.concatenate(values)
    return Sparse(to_tensor(starts, CPU), to_tensor(columns, CPU), to_tensor(entries, CPU), width)


def best_of(scores: np.ndarray) -> tuple[int, int]:
    """The first mix and strength with the greatest mean of ``scores`` (M, H, F)."""
    means = scores.mean(2)
    if np.isnan(means).all():
        raise InputError(
            "Every candidate scored NaN on some fold. Use fewer folds, or another scoring."
        )
    return divmod(int(np.nanargmax(means)), means.shape[1])
