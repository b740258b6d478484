import numpy as np
import pytest
from numpy.testing import assert_array_equal

import torchml
from torchml import metrics


@pytest.fixture(params=[np.int64, np.float32])
def hidden(request, random):
    values = random.integers(9, size=(80, 2)).astype(request.param)
    values[::3, 0] = -999
    return np.ma.masked_equal(values, -999), np.where(values == -999, np.nan, values)


@pytest.mark.parametrize("kind", [torchml.StandardScaler, torchml.TableEncoder])
def test_masked_cells_are_missing(kind, hidden):
    assert_array_equal(*(kind().fit_transform(X) for X in hidden))


def test_a_search_takes_them_as_missing_too(hidden, random):
    model, y = torchml.DecisionTreeRegressor(max_depth=3), hidden[0].filled(4)[:, 0]
    assert_array_equal(*(torchml.cross_val_predict(model, X, y) for X in hidden))


def test_a_masked_cell_is_refused_where_a_missing_one_is(hidden):
    X = hidden[0]
    with pytest.raises(torchml.InputError, match="missing value.*row 0"):
        torchml.Ridge().fit(X, np.arange(80))
    with pytest.raises(torchml.InputError, match="NaN in row 0"):
        torchml.Ridge().fit(X[:, 1:], X[:, 0])
    with pytest.warns(UserWarning, match="holds NaN"):
        assert np.isnan(metrics.r2_score(X[:, 0], X[:, 1]))
