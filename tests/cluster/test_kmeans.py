import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, datasets, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import torchml
from torchml.cluster.kmeans import KMeans
from torchml.core import devices
from torchml.core.errors import InputError


@pytest.fixture(params=["auto", "torch"])
def kernels(request, monkeypatch):
    monkeypatch.setenv("TORCHML_KERNELS", request.param)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("clusters", "steps"), [(1, 9), (7, 3), (13, 300)])
def test_from_one_start_it_ends_where_scikit_learn_does(random, kernels, form, clusters, steps):
    X, weights = random.normal(size=(2203, 5)).clip(min=-0.5) + 0.5, random.random(2203)
    options = {"init": X[:clusters], "max_iter": steps, "tol": 0}
    found = KMeans(clusters, **options).fit(form(X), sample_weight=weights)
    wanted = cluster.KMeans(clusters, **options).fit(X, sample_weight=weights)
    assert_array_equal(found.labels_, wanted.labels_)
    assert_allclose(found.cluster_centers_, wanted.cluster_centers_, atol=1e-12)
    assert (found.inertia_, found.n_iter_) == (pytest.approx(wanted.inertia_), wanted.n_iter_)
    assert_array_equal(found.predict(form(X + 0.3)), wanted.predict(X + 0.3))
    assert_allclose(found.transform(form(X + 0.3)), wanted.transform(X + 0.3))
    assert found.score(form(X), None, weights[::-1]) == pytest.approx(
        wanted.score(X, None, weights[::-1])
    )


@pytest.mark.slow
def test_its_starts_are_as_good_as_scikit_learn_s():
    X = datasets.make_blobs(500, 4, centers=20, cluster_std=0.5, random_state=0)[0]

    def usual(kind, **options):
        return np.mean([kind(20, random_state=s, **options).fit(X).inertia_ for s in range(12)])

    assert usual(KMeans) < 1.1 * usual(cluster.KMeans)
    assert usual(KMeans, init="random") < 0.7 * usual(KMeans, init="random", n_init=1)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_chunks_threads_and_kernels_change_nothing(random, init, monkeypatch, threads):
    X, model = random.normal(size=(1500, 3)), KMeans(5, init=init, n_init=4)
    threads(2)
    wanted = model.fit(X).cluster_centers_
    threads(1)
    monkeypatch.setattr(devices, "_CPU_BATCH_BYTES", 1)
    assert_array_equal(model.fit(X).cluster_centers_, wanted)
    monkeypatch.undo()
    monkeypatch.setenv("TORCHML_KERNELS", "torch")
    monkeypatch.setattr(devices, "_CPU_TILE_BYTES", 200_000)
    with torch.device("meta"):
        assert_allclose(model.fit(X).cluster_centers_, wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "offset"),
    [pytest.param(np.float32, 2**19, marks=pytest.mark.slow), (np.float64, 2**40)],
)
def test_distance_from_the_origin_changes_nothing(random, kernels, dtype, offset):
    X = (random.normal(size=(400, 2)) * 16).round() / 16 + random.integers(3, size=(400, 1)) * 5
    near, far = KMeans(3).fit(X), KMeans(3).fit((X + offset).astype(dtype))
    assert_array_equal(far.labels_, near.labels_)
    assert_allclose(far.cluster_centers_ - offset, near.cluster_centers_, atol=5e-4)
    assert far.inertia_ == pytest.approx(near.inertia_)


@pytest.mark.parametrize(
    "init", ["k-means++", "random", np.full((6, 2), 99)], ids=["spread", "random", "far"]
)
@pytest.mark.parametrize("steps", [1, 300])
def test_no_cluster_is_empty_among_repeated_rows(random, kernels, init, steps):
    X = np.repeat(random.normal(size=(7, 2)), [200, 90, 1, 1, 2, 1, 1], axis=0)
    model = KMeans(6, init=init, max_iter=steps).fit(X)
    assert set(model.labels_) == set(range(6))
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_too_few_distinct_rows_are_shared_out_with_a_warning(kernels, form):
    X = np.repeat([[0.1, 0.7], [0, 0], [0.3, 9]], [3, 2, 1], axis=0)
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows for 5") as caught:
        model = KMeans(5).fit(form(X))
    assert caught[0].filename == __file__
    assert set(model.labels_) == set(range(5))
    assert_allclose(model.cluster_centers_[model.labels_], X)


def test_weights_act_like_repeated_rows(random):
    X, counts = random.normal(size=(60, 2)), random.integers(4, size=60)
    X[counts == 0] *= 100
    weighted, repeated = KMeans(4).fit(X, None, counts), KMeans(4).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)
    assert_array_equal(weighted.labels_, repeated.predict(X))


def test_a_huge_weight_leaves_no_trace_in_the_cluster_that_it_quits(kernels):
    X, weights = np.array([[0.0], [1], [10], [11], [12]]), [1, 1, 1e18, 1, 1]
    model = KMeans(2, init=[[9], [12]], tol=0).fit(X, None, weights)
    means = [np.average(X[:, 0], weights=weights * (model.labels_ == k)) for k in range(2)]
    assert_allclose(model.cluster_centers_[:, 0], means)


def test_within_pipelines_and_searches(houses):
    steps = torchml.TableEncoder(), KMeans(4, n_init=2)
    for model, y in ((make_pipeline(*steps), None), (make_pipeline(*steps, torchml.Ridge()), 1)):
        y = y and houses[1].to_numpy()
        found = torchml.cross_validate(model, houses[0], y, cv=3)["test_score"]
        assert_allclose(found, cross_val_score(model, houses[0], y, cv=3))
    search = torchml.GridSearchCV(KMeans(), {"n_clusters": [1, 3]}, cv=2).fit(
        np.eye(3)[[0, 1, 2] * 4]
    )
    assert search.best_params_ == {"n_clusters": 3}


def test_frames_go_by_name_and_tensors_give_tensors(random):
    X = pd.DataFrame(random.normal(size=(30, 2)), columns=["a", "b"])
    model = KMeans(2).set_output(transform="pandas").fit(X)
    assert_array_equal(model.predict(X[["b", "a"]]), model.labels_)
    assert list(model.transform(X)) == ["kmeans0", "kmeans1"]
    assert KMeans(2).fit_predict(torch.tensor(X.to_numpy())).equal(torch.tensor(model.labels_))


def test_the_elbow_plot_shows_each_inertia_and_the_best_silhouette():
    X, truth = datasets.make_blobs(200, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    ax = KMeans().plot_elbow(X, range(1, 6), ax=Figure().subplots())
    inertias, silhouettes = (own.lines[0].get_ydata() for own in ax.figure.axes)
    assert_allclose(inertias[[0, 2]], [200 * X.var(0).sum(), cluster.KMeans(3).fit(X).inertia_])
    assert silhouettes[2] == pytest.approx(metrics.silhouette_score(X, truth))
    assert "at 3 clusters" in ax.get_title()


@pytest.mark.parametrize(
    ("options", "scale", "message"),
    [
        ({"n_clusters": 4}, 1, "only 3 rows"),
        ({"n_init": 0}, 1, "n_init"),
        ({"init": "kmeans++"}, 1, "Did you mean 'k-means"),
        ({"init": [[0, 1]]}, 1, r"shape \(2, 3\)"),
        ({}, 1e200, "too large"),
    ],
)
def test_mistakes_are_named(options, scale, message):
    with pytest.raises(InputError, match=message):
        KMeans(**{"n_clusters": 2} | options).fit(scale * np.eye(3))


@pytest.mark.parametrize(
    ("init", "counts", "message"),
    [("random", [2, "a"], "Each of n_clusters"), ([[0], [1]], [1, 2], "only one number")],
)
def test_an_elbow_that_cannot_be_drawn_is_refused(init, counts, message):
    with pytest.raises(InputError, match=message):
        KMeans(2, init=init).plot_elbow([[0], [1], [2]], counts)


@pytest.mark.parametrize("is_given", [False, True])
def test_a_sparse_table_may_have_a_column_far_from_zero(is_given):
    X = np.add([[0, 0], [2, 0], [10, 1], [12, 1]], [1e10, 0])
    table = scipy.sparse.csr_array(X)
    model = KMeans(2, init=X[:2] if is_given else "k-means++").fit(table)
    assert sorted(model.cluster_centers_.tolist()) == [[1e10 + 1, 0], [1e10 + 11, 1]]
    assert (model.inertia_, model.score(table)) == pytest.approx((4, -4))
    assert model.transform(table).min(1) == pytest.approx(1)
