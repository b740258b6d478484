import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import metrics as reference

from torchml import metrics


def draw(name, random):
    """Truth, and a batch of 2 x 3 predictions with ties."""
    if name == "log_loss":
        return random.choice(list("abc"), 50), random.dirichlet([1, 1, 1], (2, 3, 50))
    if name == "accuracy_score":
        return random.choice(list("abc"), 50), random.choice(list("abd"), (2, 3, 50))
    truth = random.choice([2, 7], 50) if name == "roc_auc_score" else random.normal(size=50)
    return truth, random.normal(size=(2, 3, 50)).round(1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", metrics.__all__)
def test_a_batch_matches_scikit_learn(name, weighted, random):
    truth, batch = draw(name, random)
    weights = random.integers(0, 4, 50) * 0.7 if weighted else None
    ours, theirs = getattr(metrics, name), getattr(reference, name)
    expected = [[theirs(truth, one, sample_weight=weights) for one in row] for row in batch]
    assert_allclose(ours(truth, batch, sample_weight=weights), expected, rtol=1e-12)
    assert type(ours(list(truth), batch[0, 0])) is float


@pytest.mark.parametrize("name", metrics.__all__)
def test_mismatched_shapes_never_broadcast(name, random):
    truth, batch = draw(name, random)
    with pytest.raises(ValueError, match="rows"):
        getattr(metrics, name)(truth, batch[0, 0, :1])


def test_r2_survives_a_large_float32_offset():
    truth = 100_000 + torch.arange(4, dtype=torch.float32)
    assert metrics.r2_score(truth, truth + 0.5) == pytest.approx(0.8)
    assert metrics.r2_score(truth, truth[:, None] + 0.5) == pytest.approx(0.8)


def test_r2_of_a_constant_target_is_one_only_if_exact():
    predictions = [[0.7, 0.7, 0.7], [0.7, 0.7, 0.8], [0.7, 0.7, np.nan]]
    assert_allclose(metrics.r2_score([0.7] * 3, predictions), [1, 0, np.nan])
    assert np.isnan(metrics.r2_score([1], [1]))


def test_auc_counts_ties_as_a_half():
    assert metrics.roc_auc_score([0, 1, 0, 1, 1], [0.2, 0.2, 0.7, 0.7, 0.9]) == pytest.approx(2 / 3)


def test_auc_of_one_class_is_nan_with_a_warning():
    with pytest.warns(UserWarning, match="one class"):
        assert np.isnan(metrics.roc_auc_score([1, 1], [0.2, 0.4]))


def test_log_loss_is_finite_and_takes_absent_labels():
    loss = metrics.log_loss(["b", "b"], [[1, 0, 0], [0, 1, 0]], labels=["a", "b", "c"])
    assert loss == pytest.approx(52 * np.log(2) / 2)
