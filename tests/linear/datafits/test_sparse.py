"""Wide sparse tables reach the minimum that the dense solvers reach."""

import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import torchml
from torchml.core.sparse import Sparse
from torchml.ops import cpu, plain


@pytest.fixture
def table(random):
    ids = np.column_stack([random.integers(0, 270, 1500), random.zipf(1.5, 1500) % 40])
    X = scipy.sparse.hstack(
        [torchml.OneHotEncoder().fit_transform(ids), random.normal(500, 90, (1500, 1))], "csr"
    )
    y = random.normal(size=270)[ids].sum(1) + random.normal(size=1500)
    return X, y, random.integers(0, 3, 1500)


def penalty(model, ratio):
    return ratio * abs(model.coef_).sum() + (1 - ratio) * (model.coef_**2).sum() / 2


def objective(model, X, y, weights):
    if isinstance(model, torchml.LogisticRegression):
        loss = log_loss(y, model.predict_proba(X), sample_weight=weights, normalize=False)
        return model.C * loss + penalty(model, model.l1_ratio)
    loss, alpha = weights @ (model.predict(X) - y) ** 2 / 2, getattr(model, "alpha", 0)
    if isinstance(model, torchml.Ridge):
        return loss + alpha * penalty(model, 0)
    return loss / weights.sum() + alpha * penalty(model, getattr(model, "l1_ratio", 1))


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        pytest.param(torchml.LinearRegression(), 0, marks=pytest.mark.slow),
        (torchml.Ridge(2), 0),
        (torchml.Ridge(1, fit_intercept=False), 0),
        pytest.param(torchml.Ridge(0.01, fit_intercept=False), 0, marks=pytest.mark.slow),
        (torchml.Lasso(0.002), 0),
        (torchml.ElasticNet(0.001), 0),
        (torchml.LogisticRegression(), 2),
        (torchml.LogisticRegression(l1_ratio=1), 2),
        (torchml.LogisticRegression(C=0.02), 3),
        pytest.param(torchml.LogisticRegression(C=0.5, l1_ratio=0.5), 3, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_sparse_equals_dense(table, model, classes):
    X, y, weights = table
    y = np.digitize(y, [0, 1][: classes - 1]) if classes else y
    found, wanted = (
        objective(model.fit(form, y, weights), form, y, weights) for form in (X, X.toarray())
    )
    assert found == pytest.approx(wanted, rel=1e-6)


def test_a_search_on_sparse_rows_equals_one_on_dense(table):
    X, y, _ = table
    search = torchml.GridSearchCV(torchml.ElasticNet(), {"alpha": [0.001, 0.01, 9]}, cv=3)
    found, wanted = (search.fit(f, y).cv_results_["mean_test_score"] for f in (X, X.toarray()))
    assert_allclose(found, wanted, atol=1e-5)


def test_a_table_too_large_to_be_dense_is_fitted():
    X = scipy.sparse.eye_array(150_000, format="csr")  # 168 GiB as a dense one
    y = np.arange(150_000) % 2 * 2.0
    assert_allclose(torchml.Ridge(1).fit(X, y).predict(X), 0.5 + y / 2, atol=1e-6)


@pytest.mark.parametrize("version", [cpu, plain])
@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_sparse_products_and_sums_into_rows(random, version, share):
    matrix = torch.tensor(random.normal(size=(40, 9)) * (random.random((40, 9)) < share))
    factor, index = torch.tensor(random.normal(size=(9, 5))), torch.arange(40) % 3
    assert_allclose(version.multiply_sparse(Sparse.of(matrix), factor), matrix @ factor)
    version.add_rows(table := torch.ones(4, 9).double(), index, matrix)
    assert_allclose(table, torch.stack([1 + matrix[index == row].sum(0) for row in range(4)]))
