import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing

from torchml import StandardScaler


@pytest.mark.parametrize("options", [{}, {"with_mean": False}, {"with_std": False}])
def test_the_weighted_scaler_matches_scikit_learn(options, random):
    X, weights = random.normal(5, 3, (50, 4)), random.integers(0, 3, 50)
    X[random.random(X.shape) < 0.1] = np.nan
    ours = StandardScaler(**options).fit(X, sample_weight=weights)
    theirs = preprocessing.StandardScaler(**options).fit(X, sample_weight=weights)
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_allclose(ours.inverse_transform(ours.transform(X)), X)
