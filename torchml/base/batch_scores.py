"""Scoring the fitted models of a batch, on their device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Fits
from torchml.base.folds import Fold
from torchml.core.devices import slices, tile_bytes
from torchml.core.tensors import stack_padded, to_numpy
from torchml.metrics.scoring import Metric


def predict_batch(fits: Fits, folds: list[Fold], outputs: int) -> list[Tensor]:
    """For each fold, the predictions (H, N, outputs) of its held-out rows."""
    return [_predict(fits, p, fold.test, fold.classes, outputs) for p, fold in enumerate(folds)]


def score_batch(
    fits: Fits,
    folds: list[Fold],
    metrics: Sequence[Metric],
    candidates: int,
    outputs: int,
    held_out: bool,
    known: list[Tensor] | None = None,
) -> np.ndarray:
    """Signed scores (S, H, F). ``outputs`` is the number of classes in all folds, or 1.

    ``known`` holds each fold's predictions, if they have been made already.
    """
    if not metrics:
        return np.empty((0, candidates, len(folds)))
    rows = [fold.test if held_out else fold.train for fold in folds]
    truths = [
        part.target if held_out or fold.classes is None else fold.classes[part.target.long()]
        for fold, part in zip(folds, rows, strict=True)
    ]
    size = 8 * candidates * outputs * max(map(len, rows))
    results = []
    for part in slices(len(folds), size, tile_bytes(truths[0].device)):
        places = range(len(folds))[part]
        truth = stack_padded(truths[part])[:, None].double()
        weights = stack_padded([some.weights for some in rows[part]])[:, None]
        scores = _from_squared_errors(fits, metrics, {p: rows[p] for p in places}, truth, weights)
        if scores is None:
            predicted = [
                known[p] if known else _predict(fits, p, rows[p], folds[p].classes, outputs)
                for p in places
            ]
            output = stack_padded(predicted)
            scores = [metric(truth, output, weights) for metric in metrics]
        results.append(torch.stack(scores))
    return to_numpy(torch.cat(results, dim=1).mT)


def _from_squared_errors(
    fits: Fits, metrics: Sequence[Metric], rows: dict[int, Rows], truth: Tensor, weights: Tensor
) -> list[Tensor] | None:
    shortcuts = [(m.sign, m.of_squared_error) for m in metrics if m.of_squared_error]
    if len(shortcuts) < len(metrics):
        return None
    errors = [e for p, own in rows.items() if (e := fits.squared_error(p, own)) is not None]
    if len(errors) < len(rows):
        return None
    return [sign * formula(torch.stack(errors), truth, weights) for sign, formula in shortcuts]


def _predict(fits: Fits, place: int, rows: Rows, classes: Tensor | None, outputs: int) -> Tensor:
    """Predictions (H, N, outputs), with zeros for the classes that the fold never saw."""
    output = fits.predict(place, rows.features())
    if classes is None or len(classes) == outputs:
        return output
    return output.new_zeros(*output.shape[:2], outputs).index_copy_(2, classes, output)
