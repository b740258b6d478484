"""What trees are thought to need on a GPU, beside the peak that the simulated one counts."""

import gc

import numpy as np
import pytest

import torchml

pytestmark = [pytest.mark.simulated, pytest.mark.usefixtures("self_checked")]

BOOSTING, FOREST = torchml.GradientBoostingRegressor, torchml.RandomForestRegressor
# The model, the shape of its table, its classes or 0, and the folds.
CASES = {
    "boosting": (BOOSTING(n_estimators=4, max_depth=6), (30_000, 28), 0, 1),
    "boosting on folds": (BOOSTING(n_estimators=4, max_leaf_nodes=20), (3000, 20), 0, 5),
    "many rounds": (BOOSTING(n_estimators=200, max_depth=4), (500, 5), 0, 3),
    "vector leaves": (torchml.GradientBoostingClassifier(n_estimators=2), (20_000, 8), 6, 3),
    "trial fits": (BOOSTING(n_iter_no_change=5), (300, 4), 0, 1),
    "stopping early": (
        BOOSTING(n_estimators=70, early_stopping=True, max_depth=2),
        (20_000, 4),
        0,
        1,
    ),
    "forest": (FOREST(10), (2000, 10), 0, 3),
    "shallow forest": (FOREST(20, max_depth=5), (10_000, 20), 0, 1),
    "forest of classes": (torchml.RandomForestClassifier(10, min_samples_leaf=5), (3000, 30), 4, 3),
}


@pytest.mark.parametrize("name", CASES)
def test_the_estimate_is_near_the_peak(machine, random, name):
    model, shape, classes, folds = CASES[name]
    X = random.normal(size=shape)
    y = X[:, 0] + random.normal(size=len(X))
    y = (y * 2).astype(int) % classes if classes else y
    model.set_params(device="cuda").fit(X[:50], y[:50])  # the self-check of its loss
    gc.collect()
    machine.peak = before = machine.used[0]
    torchml.cross_validate(model, X, y, cv=[(np.arange(50, len(y)), np.arange(50))] * folds)
    each = model._fit_bytes(*shape, classes or 1) + model._fold_bytes(*shape)
    assert 1 / 1.5 < (X.nbytes + folds * each) / (machine.peak - before) < 1.5
