"""The Lasso's coefficients at each strength that was tried."""

from typing import Any

import numpy as np
from sklearn.base import clone

from torchml.auto.data.experiment import Setting
from torchml.base.batches import Search, plan_batches
from torchml.base.data.inputs import take
from torchml.base.folds import prepared_folds
from torchml.base.problem import Problem
from torchml.core.progress import Progress
from torchml.core.tensors import to_numpy

_MOST_ROWS, _MOST_KEPT = 5000, 40


def lasso_path(setting: Setting, search: Search, best: int, progress: Progress) -> dict[str, Any]:
    """The paths that are largest at the candidate ``best``, on a sample of the training rows."""
    placed, train = setting.placed, setting.train
    assert placed.target is not None
    rows = np.sort(np.random.default_rng(0).permutation(train)[:_MOST_ROWS])
    weights = np.ones(len(placed.y)) if placed.weights is None else placed.weights
    # C multiplies a sum over rows, so the sample must weigh as much as all the rows.
    weights = weights[rows] * (weights[train].sum() / weights[rows].sum())
    (batch,) = plan_batches([search], batched=True)
    encoder, y, target = clone(search.estimator[0]), take(placed.y, rows), placed.target.among(rows)
    encoded = encoder.fit_transform(take(placed.X, rows), y, weights)
    problem = Problem(encoded, y, target, weights, [(np.arange(len(rows)), np.arange(1))])
    (fold,) = prepared_folds(problem, None, batch.model, [0])
    models = batch.variants()
    fits: Any = batch.model._fit_batch([fold.train], models, target.class_count, progress)
    path, features = to_numpy(fits.coef[0].flatten(1)), encoder.get_feature_names_out()
    peaks = np.abs(path).max(0)
    kept = np.lexsort((-peaks, -np.abs(path[best])))[: min(_MOST_KEPT, np.count_nonzero(peaks))]
    outputs, places = np.divmod(kept, len(features))
    names = features[places].tolist()
    if target.classes is not None and target.class_count > 2:
        names = [
            f"{name} ({own})" for name, own in zip(names, target.classes[outputs], strict=True)
        ]
    parameter = "C" if target.class_count else "alpha"
    sign = -1 if target.class_count == 2 and not setting.positive else 1
    return {
        "parameter": parameter,
        "strengths": [getattr(model, parameter) for model in models],
        "best": best,
        "names": names,
        "coefficients": sign * path[:, kept],
        "nonzero": int(np.count_nonzero(path[best])),
        "width": path.shape[1],
        "rows": len(rows),
    }
