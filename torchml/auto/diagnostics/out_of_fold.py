"""The winner's prediction for each input row, by a fit that never saw that row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from torchml.auto.data.experiment import Experiment
from torchml.auto.ensemble.leaderboard import ScoredModel
from torchml.auto.link import Link
from torchml.core.devices import CPU
from torchml.core.records import storable
from torchml.core.tensors import to_numpy, to_tensor

TEST_FOLD = -1
MOST_SAVED = 200_000  # numbers in a model file: more would outweigh most models


@storable
@dataclass(frozen=True)
class OutOfFold:
    """The predictions for the M input rows that have one. It holds no target."""

    rows: int  # of the table as it was given
    positions: np.ndarray  # (M,) in that table
    folds: np.ndarray  # (M,) the fold that held each out, or ``TEST_FOLD``
    outputs: np.ndarray | None  # (M, K) on the target's own scale; None if too many were saved
    checksum: float  # of their targets, by which that table is known again
    index: Any = None  # of that table, if it had one of its own

    def for_file(self) -> Self:
        """Without labels of rows that could name somebody, and without a long table's rows."""
        if self.outputs is None or self.outputs.size > MOST_SAVED:
            nothing = np.empty(0, np.int32)
            return replace(self, positions=nothing, folds=nothing, outputs=None, index=None)
        is_numbered = self.index is not None and self.index.dtype.kind in "iu"
        return replace(self, index=np.asarray(self.index) if is_numbered else None)

    def frame(self, link: Link, classes: np.ndarray | None, targets: list[str]) -> pd.DataFrame:
        """A row for each input row, which is empty if it has no prediction."""
        assert self.outputs is not None
        found: dict[str, Any]
        if classes is None:
            names = [f"prediction_{own}" for own in targets] if targets[1:] else ["prediction"]
            found = {}
        else:
            names = [f"probability_{label}" for label in classes.tolist()]
            labels = classes[to_numpy(link.decide(to_tensor(self.outputs, CPU))).argmax(1)]
            is_whole = len(labels) == self.rows or labels.dtype.kind not in "biu"
            found = {"prediction": labels if is_whole else pd.array(labels)}
        found |= dict(zip(names, self.outputs.T, strict=True))
        is_test = self.folds == TEST_FOLD
        found["fold"] = pd.arrays.IntegerArray(self.folds.astype(np.int64), is_test)
        frame = pd.DataFrame(found, self.positions).reindex(range(self.rows))
        frame["test"] = np.isin(np.arange(self.rows), self.positions[is_test])
        return frame if self.index is None else frame.set_axis(pd.Index(self.index))


def checksum_of(truth: np.ndarray) -> float:
    """A number that changes with any of the targets, and with their order."""
    values = truth.ravel()
    return float(np.random.default_rng(0).uniform(size=len(values)) @ values)


def held_out_rows(experiment: Experiment, winner: ScoredModel) -> tuple[np.ndarray, ...]:
    """The dataset's rows (M,) that have a prediction, in order; their folds; their outputs."""
    parts = [fold.test for fold in experiment.folds]
    outputs = [own[: len(rows)] for own, rows in zip(winner.predictions.folds, parts, strict=True)]
    folds = [np.full(len(rows), number) for number, rows in enumerate(parts)]
    if experiment.test and not experiment.has_test_data:
        parts.append(np.setdiff1d(np.arange(len(experiment.dataset)), experiment.train))
        outputs.append(winner.predictions.test)
        folds.append(np.full(len(parts[-1]), TEST_FOLD))
    rows, first = np.unique(np.concatenate(parts), return_index=True)
    values = to_numpy(winner.link.inverse(torch.cat(outputs).double()))
    return rows, np.concatenate(folds)[first].astype(np.int16), values[first]
