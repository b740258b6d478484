import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

from tests.ops.batches import seeds
from tests.trees.runs import jobs_of, spare_bytes, start
from torchml import KNeighborsClassifier, KNeighborsRegressor
from torchml.core.errors import InputError
from torchml.core.sparse import Sparse
from torchml.ops import cpu, plain

pytestmark = pytest.mark.usefixtures("threads")
FORMS = [np.asarray, scipy.sparse.csr_array]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_equal_to_scikit_learn(random, form, metric, weights):
    X = random.normal(size=(400, 14)) * (random.random((400, 14)) < 0.7)
    X, new, y = form(X[:330]), form(X[330:]), random.integers(0, 3, 330)
    options = {"n_neighbors": 7, "metric": metric, "weights": weights}
    ours, theirs = KNeighborsClassifier(**options), neighbors.KNeighborsClassifier(**options)
    assert_allclose(ours.fit(X, y).predict_proba(new), theirs.fit(X, y).predict_proba(new))
    for queries in (new, None):
        assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries))
    y = random.normal(size=(330, 2))
    ours, theirs = KNeighborsRegressor(**options), neighbors.KNeighborsRegressor(**options)
    assert_allclose(ours.fit(X, y).predict(new), theirs.fit(X, y).predict(new))


@pytest.mark.parametrize("seed", seeds(12, 24))
def test_the_kernel_and_its_reference_both_give_ties_to_the_earlier_row(seed, monkeypatch):
    monkeypatch.setattr("torchml.ops.plain.neighbors._MOST_POINTS", 150)
    random, power = np.random.default_rng(seed), 1 + seed % 2
    rows, width = random.integers(1, 700), random.integers(1, 20)
    count, dtype = (
        random.integers(1, min(rows, 60) + 1),
        [torch.float32, torch.float64][seed % 3 > 0],
    )
    pair = [torch.tensor(random.poisson(0.4, (n, width)), dtype=dtype) for n in (37, rows)]
    sums, order = (pair[0][:, None] - pair[1]).abs().pow(power).sum(2).sort(stable=True)
    for version in (cpu, plain):
        found = version.nearest(*(map(Sparse.of, pair) if seed % 4 > 1 else pair), count, power)
        assert_array_equal(found[1], order[:, :count])
        assert_allclose(found[0], sums[:, :count], atol=1e-9)


@pytest.mark.parametrize(("offset", "unit"), [(1e6, 1), (0, 1e-25), (0, 1e25)])
def test_float32_far_from_one_finds_the_right_rows(offset, unit):
    X = np.float32(offset + unit * np.arange(50))[:, None]
    assert_array_equal(KNeighborsRegressor(1).fit(X, np.arange(50)).predict(X), np.arange(50))


def test_exact_matches_take_the_whole_vote_and_weights_multiply_it():
    model = KNeighborsRegressor(3, weights="distance").fit([[0], [0], [1]], [1, 5, 99], [3, 1, 1])
    assert model.predict([[0]]) == pytest.approx(2)
    with pytest.raises(InputError, match="n_neighbors is 4, but there are only 3 training rows"):
        model.set_params(n_neighbors=4).predict([[0]])


@pytest.mark.parametrize("form", FORMS)
def test_a_model_from_a_batch_keeps_its_own_rows_alone(random, form):
    X, y = form(random.normal(size=(100, 3))), random.normal(size=100)
    jobs = jobs_of(KNeighborsRegressor(), [{"n_neighbors": 2}, {"weights": "distance"}], 100)
    for job, result in start(jobs, X, y).finish().items():
        rows = job.split.train
        expected = job.candidate.build().fit(X[rows], y[rows]).predict(X)
        assert_array_equal(result.estimator.predict(X), expected)
        assert (result.estimator.n_samples_fit_, spare_bytes(result.estimator)) == (len(rows), 0)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("width", [5, 600])
def test_sparse_rows_with_timestamps_have_the_neighbours_of_dense_ones(metric, width):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, width)) * (random.random((300, width)) < 4 / width)
    X[:, 0] = (1.7e9 + random.uniform(0, 100, 300)) * (np.arange(300) % 10 > 0)
    model = KNeighborsRegressor(metric=metric)
    found, expected = (
        model.fit(form(X[:200]), X[:200, 1]).kneighbors(form(X[200:]))[0]
        for form in (scipy.sparse.csr_array, np.asarray)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_graph_and_a_column_of_targets_are_scikit_learn_s(mode, random):
    X, y = random.normal(size=(30, 2)), random.normal(size=(30, 1))
    ours, theirs = (
        kind(3, metric="cityblock", algorithm="kd_tree", n_jobs=1).fit(X, y)
        for kind in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    graphs = (model.kneighbors_graph(mode=mode).toarray() for model in (ours, theirs))
    assert_allclose(*graphs)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)
