import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import r2_score

from torchml import NeuralEmbedder, SVDEmbedder
from torchml.core.errors import InputError


@pytest.fixture
def visits(random):
    """Users and films of three tastes. Most visits, and the best ratings, are within a taste."""
    user = random.integers(0, 60, 5000)
    film = 3 * random.integers(0, 40, 5000) + (user + (random.random(5000) < 0.3)) % 3
    y = 2.0 * (user % 3 == film % 3) + user % 3 + random.normal(0, 0.5, 5000)
    return pd.DataFrame({"user": user, "film": film}), y


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(400, 30), (600, 250), (250, 600)])
@pytest.mark.parametrize("decay", [0.9, 0.3])
def test_a_matrix_is_reduced_as_by_an_exact_svd(random, shape, form, dtype, decay):
    left, _, right = np.linalg.svd(random.normal(size=shape), full_matrices=False)
    X = form(((left * decay ** np.arange(min(shape))) @ right).astype(dtype))
    ours, exact = SVDEmbedder(6).fit(X), TruncatedSVD(6, algorithm="arpack").fit(X)
    assert_allclose(ours.singular_values_, decay ** np.arange(6), rtol=1e-3)
    assert_allclose(ours.explained_variance_ratio_, exact.explained_variance_ratio_, rtol=2e-3)
    assert_allclose(abs(ours.transform(X)), abs(exact.transform(X)), atol=1e-4)


def test_vectors_are_those_of_the_positive_mutual_information(visits):
    X = visits[0]
    joint = pd.crosstab(X["user"], X["film"], normalize=True).to_numpy()
    ratio = joint / joint.sum(1, keepdims=True) / joint.sum(0)
    left, sizes, _ = np.linalg.svd(np.log(np.maximum(ratio, 1)))
    found = SVDEmbedder(3, columns=list(X), n_iter=12).fit(X).embedding("user").to_numpy()
    wanted = left[:, :3] * sizes[:3]
    assert_allclose(found @ found.T, wanted @ wanted.T, atol=1e-2)


@pytest.mark.parametrize("kind", [SVDEmbedder, NeuralEmbedder])
def test_levels_that_are_alike_are_near(visits, kind):
    embedder = kind(3, columns=["user", "film"]).fit(*visits)
    assert list(embedder.embedding("user").index) == list(range(60))
    nearest = embedder.nearest("user", 7, 8)
    assert nearest.is_monotonic_decreasing and 7 not in nearest
    assert list(nearest.index % 3) == [1] * 8
    with pytest.raises(InputError, match="'user' held no level 99"):
        embedder.nearest("user", 99)


def test_a_plot_labels_the_levels_that_have_room(visits):
    embedder = SVDEmbedder(3, columns=["user", "film"]).fit(*visits)
    names = {user: rf"$\bad{{$ user {user}" for user in range(60)}
    ax = embedder.plot("user", 60, names, Figure().subplots())
    texts = [text for text in ax.texts if text.get_text()]
    assert len(texts) >= 15 and {text.get_text() for text in texts} <= set(names.values())
    boxes = [text.get_window_extent() for text in texts]
    assert all(box.count_overlaps(boxes) == 1 and box.x1 < ax.bbox.x1 for box in boxes)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_network_learns_an_interaction(visits, classes):
    X, y = visits
    y = {0: y * 1e6, 2: X["user"] % 3 == X["film"] % 3, 3: (X["user"] + X["film"]) % 3}[classes]
    embedder = NeuralEmbedder(output="prediction").fit(X[:4000], y[:4000])
    raw, y = embedder.transform(X[4000:]), y[4000:]
    if classes:
        assert ((raw.argmax(1) if classes == 3 else raw[:, 0] > 0) == y).mean() > 0.97
    else:
        assert r2_score(y, raw[:, 0]) > 0.8  # the noise allows 0.86


def test_the_seed_alone_decides_the_vectors(visits):
    one, same, other = (
        NeuralEmbedder(epochs=2, random_state=seed).fit_transform(*visits) for seed in (0, 0, 1)
    )
    assert_array_equal(one, same)
    assert not np.allclose(one, other)
