"""Boosting beside LightGBM, an independent implementation of the same algorithm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from torchml import GradientBoostingClassifier, GradientBoostingRegressor

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("leaves", [None, 6])
@pytest.mark.parametrize("classify", [False, True])
def test_boosting_matches_lightgbm_round_for_round(classify, leaves, random):
    import lightgbm

    X = random.integers(0, 40, (2000, 4)).astype(float)  # so few values that both bin them alike
    y = X[:, 0] * X[:, 1] / 400 + np.sin(X[:, 2] / 5) + random.normal(0, 0.5, 2000)
    X[random.random(X.shape) < 0.1] = np.nan
    y, weights = y > 1 if classify else y, random.uniform(0.5, 2, 2000)
    # Deeper, they can differ: LightGBM gives up on a column that gained nothing in the parent.
    shared = {"n_estimators": 10, "learning_rate": 0.3, "max_depth": 3}
    ours = (GradientBoostingClassifier if classify else GradientBoostingRegressor)(
        max_leaf_nodes=leaves, min_samples_leaf=1, l2_regularization=2, max_features=None, **shared
    )
    theirs = (lightgbm.LGBMClassifier if classify else lightgbm.LGBMRegressor)(
        num_leaves=leaves or 8, min_child_samples=0, reg_lambda=2, n_jobs=1, verbose=-1, **shared
    )
    method = "predict_proba" if classify else "predict"
    found, expected = (getattr(m.fit(X, y, weights), method)(X) for m in (ours, theirs))
    assert_allclose(found, expected, atol=1e-5)
