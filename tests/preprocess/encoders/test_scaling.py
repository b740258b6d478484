import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline

from torchml import DecisionTreeRegressor, LinearRegression, StandardScaler, TableEncoder
from torchml.core.errors import InputError


@pytest.mark.parametrize("options", [{}, {"with_mean": False}, {"with_std": False}])
def test_the_weighted_scaler_matches_scikit_learn(options, random):
    X, weights = random.normal(5, 3, (50, 4)), random.integers(0, 3, 50)
    X[random.random(X.shape) < 0.1] = np.nan
    ours = StandardScaler(**options).fit(X, sample_weight=weights)
    theirs = preprocessing.StandardScaler(**options).fit(X, sample_weight=weights)
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_allclose(ours.inverse_transform(ours.transform(X)), X)


def test_a_scaler_fitted_in_parts_matches_scikit_learn(random):
    X = random.normal(5, 3, (60, 3))
    X[:20, 0], X[:, 2] = np.nan, 0.7
    ours, theirs = StandardScaler(copy=False), preprocessing.StandardScaler().fit(X)
    for part in np.split(X, 3):
        ours.partial_fit(part)
    for name in ("mean_", "scale_", "n_samples_seen_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))


def test_a_sparse_matrix_is_scaled_but_not_centred():
    X = scipy.sparse.random(30, 4, 0.3, "csr", random_state=0)
    expected = preprocessing.StandardScaler(with_mean=False).fit_transform(X)
    assert_allclose(StandardScaler(with_mean=False).fit_transform(X).toarray(), expected.toarray())
    with pytest.raises(InputError, match="with_mean=False"):
        StandardScaler().fit(X)


def test_a_model_behind_a_scaler_knows_the_names_of_its_columns(random):
    frame = pd.DataFrame({"area": random.normal(size=30), "roof": ["tile", "slate"] * 15})
    scaled = StandardScaler().fit_transform(frame[["area"]])
    model = make_pipeline(TableEncoder(), StandardScaler(), DecisionTreeRegressor())
    tree = model.fit(frame, frame["area"])[-1]
    assert [column.name for column in tree.state_.columns] == ["area", "roof=slate", "roof=tile"]
    assert type(scaled) is np.ndarray and not hasattr(tree, "feature_names_in_")
    assert "area" in str(LinearRegression().fit(scaled, random.normal(size=30)).summary())
