"""Predicting and scoring with the fitted models of a batch, on their device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.engine.folds import Fold
from torchml.base.estimators.batch import FittedBatch
from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import stack_padded, to_numpy
from torchml.metrics.scoring import Metric


@dataclass(frozen=True)
class BatchScorer:
    """Scores H candidates on those folds of their batch that have test rows."""

    fitted: FittedBatch
    folds: dict[int, Fold]  # by their index in the batch
    candidates: int
    outputs: int  # the number of classes in all folds, or 1

    def test_predictions(self) -> dict[int, Tensor]:
        """For each fold, the predictions (H, N, outputs) of its test rows."""
        return {index: self._predict(index, rows) for index, rows in self._rows(True).items()}

    def scores(
        self, metrics: Sequence[Metric], on_test: bool, known: dict[int, Tensor] | None = None
    ) -> dict[int, np.ndarray]:
        """For each fold, signed scores (H, S). ``known`` holds predictions that exist already."""
        rows, indices = self._rows(on_test), list(self.folds)
        size = 8 * self.candidates * self.outputs * max(map(len, rows.values()))
        results = []
        for part in slices(len(indices), size, tile_bytes(rows[indices[0]].target.device)):
            some = {index: rows[index] for index in indices[part]}
            truth = stack_padded([self._truth(index, on_test) for index in some])[:, None].double()
            weights = stack_padded([own.weights for own in some.values()])[:, None]
            scores = self._from_squared_errors(metrics, some, truth, weights)
            if scores is None:
                output = stack_padded(
                    [known[i] if known else self._predict(i, own) for i, own in some.items()]
                )
                exposures = [own.exposure for own in some.values() if own.exposure is not None]
                exposure = stack_padded(exposures, fill=1)[:, None] if exposures else None
                scores = [score_batch(own, truth, output, weights, exposure) for own in metrics]
            results.append(torch.stack(scores, dim=-1))
        return dict(zip(indices, to_numpy(torch.cat(results)), strict=True))

    def _rows(self, on_test: bool) -> dict[int, Rows]:
        return {
            i: fold.test if on_test and fold.test else fold.train for i, fold in self.folds.items()
        }

    def _truth(self, index: int, on_test: bool) -> Tensor:
        """The target, with classes numbered among all."""
        fold = self.folds[index]
        if on_test and fold.test:
            return fold.test.target
        return fold.train.target if fold.classes is None else fold.classes[fold.train.target.long()]

    def _from_squared_errors(
        self, metrics: Sequence[Metric], rows: dict[int, Rows], truth: Tensor, weights: Tensor
    ) -> list[Tensor] | None:
        shortcuts = [(m.sign, m.of_squared_error) for m in metrics if m.of_squared_error]
        if len(shortcuts) < len(metrics) or any(own.exposure is not None for own in rows.values()):
            return None
        found = (self.fitted.squared_error(index, own) for index, own in rows.items())
        errors = [error for error in found if error is not None]
        if len(errors) < len(rows):
            return None
        return [sign * formula(torch.stack(errors), truth, weights) for sign, formula in shortcuts]

    def _predict(self, index: int, rows: Rows) -> Tensor:
        """Predictions (H, N, outputs), with zeros for the classes that the fold never saw."""
        output, classes = self.fitted.predict(index, rows.features()), self.folds[index].classes
        if rows.exposure is not None:
            return output * rows.exposure[:, None]
        if classes is None or len(classes) == self.outputs:
            return output
        return output.new_zeros(*output.shape[:2], self.outputs).index_copy_(2, classes, output)


def downloaded(predictions: dict[int, Tensor]) -> dict[int, Tensor]:
    """The predictions (H, N, outputs) of all folds on the CPU, in one transfer."""
    parts = list(predictions.values())
    if all(part.is_cpu for part in parts):
        return predictions
    found = torch.cat(parts, 1).cpu().split([part.shape[1] for part in parts], 1)
    return dict(zip(predictions, found, strict=True))


def score_batch(
    metric: Metric, truth: Tensor, output: Tensor, weights: Tensor, exposure: Tensor | None = None
) -> Tensor:
    """The signed scores (...) of ``output`` (..., N, K), which holds any ``exposure`` already.

    ``truth``, ``weights`` and ``exposure`` are (..., N). The scores of several targets, ``truth``
    (..., N, K), are averaged.
    """
    if exposure is not None and metric.name.startswith("d2_"):
        # D² compares with a constant, and what is constant is the rate.
        divisor = exposure.where(exposure > 0, 1)
        truth, output, weights = truth / divisor, output / divisor[..., None], weights * exposure
    return metric(truth, output, weights)
