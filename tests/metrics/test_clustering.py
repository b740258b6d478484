import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn import metrics

from torchml import InputError
from torchml.core import devices
from torchml.metrics import adjusted_rand_score, silhouette_score


@pytest.mark.parametrize(("rows", "groups"), [(1, 1), (9, 1), (9, 50), (300, 4), (200_000, 2)])
def test_adjusted_rand_equals_scikit_learn_s(random, rows, groups):
    one = random.integers(groups, size=rows)
    other = np.where(random.random(rows) < 0.6, one, random.integers(groups, size=rows))
    wanted = pytest.approx(metrics.adjusted_rand_score(one, other), abs=1e-12)
    assert adjusted_rand_score(one.astype(str), other) == wanted
    assert adjusted_rand_score(torch.tensor(one), torch.tensor(-other)).item() == wanted


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array, torch.tensor])
def test_silhouette_in_tiles_equals_scikit_learn_s(random, metric, form, monkeypatch):
    labels = np.append(random.integers(4, size=89), 9)  # one row is alone
    X = (random.normal(size=(90, 5)) + labels[:, None] % 3).clip(min=0)
    X[:2] = 0
    monkeypatch.setattr(devices, "_CPU_TILE_BYTES", 16 * 17**2)
    found = silhouette_score(form(X), labels, metric=metric)
    assert float(found) == pytest.approx(metrics.silhouette_score(X, labels, metric=metric))


def test_silhouette_is_precise_far_from_the_origin_and_near_on_a_sample(random):
    labels = random.integers(3, size=900)
    X = random.normal(size=(900, 2)) + 3 * labels[:, None]
    wanted = metrics.silhouette_score(X, labels)
    assert silhouette_score(X + 1e9, labels) == pytest.approx(wanted, abs=1e-6)
    assert 0 < abs(silhouette_score(X, labels, sample_size=300) - wanted) < 0.04


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        ([[0], [1], [2]], [0, 0, 0], "at least 2 clusters"),
        ([[0], [1], [2]], [0, 1, 2], "has 3 for 3 rows"),
        ([[0], [1], [2]], [0, 1], "labels has 2 rows, not 3"),
        ([[0], [np.nan], [2]], [0, 1, 1], "missing.* in row 1"),
        ([[0], [1], [2]], ["a", "b", None], "labels has no value in row 2"),
        ([0, 1, 2], [0, 1, 1], "rows and columns"),
    ],
)
def test_what_has_no_silhouette_is_refused(X, labels, message):
    with pytest.raises(InputError, match=message):
        silhouette_score(X, labels)
