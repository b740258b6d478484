from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning

from torchml import InputError, metrics

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "mean_absolute_error",
        "mean_squared_error",
        "root_mean_squared_error",
        "r2_score",
        "mean_absolute_percentage_error",
        "mean_pinball_loss",
        "mean_poisson_deviance",
        "mean_gamma_deviance",
    ],
)
def test_a_batch_matches_scikit_learn(name, weighted, random):
    truth, batch = random.integers(1, 6, 50), random.integers(1, 12, (3, 50)) / 2
    options = {"sample_weight": random.integers(0, 4, 50) * 0.7 if weighted else None}
    options |= {"alpha": 0.8} if "pinball" in name else {}
    truth = truth - ("poisson" in name) - 3.5 * ("percentage" in name)
    expected = [getattr(reference, name)(truth, one, **options) for one in batch]
    assert_allclose(getattr(metrics, name)(truth, batch, **options), expected, rtol=1e-12)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.3, 2, 3])
@pytest.mark.parametrize("name", ["mean_tweedie_deviance", "d2_tweedie_score"])
def test_tweedie_deviances_match_scikit_learn(name, power, random):
    truth, guess = random.integers(1, 9, 50) - (power < 2) - (power <= 0), random.random(50) + 0.1
    options = {"sample_weight": random.random(50), "power": power}
    wanted = getattr(reference, name)(truth, guess, **options)
    assert_allclose(getattr(metrics, name)(truth, guess, **options), wanted, rtol=1e-12)


@pytest.mark.parametrize("multioutput", ["uniform_average", "raw_values", [1, 0, 3]])
@pytest.mark.parametrize(
    "name",
    ["mean_absolute_error", "root_mean_squared_error", "r2_score", "mean_pinball_loss"],
)
def test_several_targets_match_scikit_learn(name, multioutput, random):
    truth, batch = random.random((20, 3)), random.random((2, 20, 3))
    options = {"sample_weight": random.random(20), "multioutput": multioutput}
    wanted = [getattr(reference, name)(truth, one, **options) for one in batch]
    assert_allclose(getattr(metrics, name)(truth, batch, **options), wanted, rtol=1e-12)


def test_r2_can_weigh_targets_by_variance_and_be_infinite(random):
    truth, guess = random.random((2, 20, 3)) * [1, 10, 0]
    wanted = reference.r2_score(truth, guess, multioutput="variance_weighted")
    with pytest.warns(UndefinedMetricWarning, match="constant"):
        assert_allclose(metrics.r2_score(truth, guess, multioutput="variance_weighted"), wanted)
    assert metrics.r2_score([1, 1], [1, 2], force_finite=False) == -np.inf


def test_several_targets_refuse_other_shapes_and_weights():
    with pytest.raises(InputError, match="must have that shape"):
        metrics.r2_score(np.ones((4, 2)), np.ones(4))
    with pytest.raises(InputError, match="2 weights"):
        metrics.mean_squared_error(np.ones((4, 2)), np.ones((4, 2)), multioutput=[1])
    with pytest.raises(InputError, match="gamma deviance needs targets above 0"):
        metrics.mean_gamma_deviance([0, 1], [1, 1])


def test_relative_errors_compare_with_predicting_the_mean(random):
    truth, guess, weights = random.random((3, 50))
    mean = np.full(50, np.average(truth, weights=weights))
    for ours, theirs in [
        (metrics.relative_absolute_error, reference.mean_absolute_error),
        (metrics.relative_squared_error, reference.mean_squared_error),
    ]:
        error = partial(theirs, truth, sample_weight=weights)
        assert_allclose(ours(truth, guess, sample_weight=weights), error(guess) / error(mean))


def test_correlations_match_scipy_with_ties(random):
    truth, batch = random.integers(0, 6, 50) + 1e9, random.normal(size=(3, 50)).round(1)
    expected = [stats.pearsonr(truth - 1e9, one)[0] for one in batch]
    assert_allclose(metrics.pearson_correlation(truth, batch), expected, rtol=1e-12)
    batch[0, :3] = np.inf
    expected = [stats.spearmanr(truth, one)[0] for one in batch]
    assert_allclose(metrics.spearman_correlation(truth, batch), expected, rtol=1e-12)


@pytest.mark.parametrize("metric", [metrics.pearson_correlation, metrics.spearman_correlation])
def test_a_constant_or_nan_has_no_correlation(metric):
    with pytest.warns(UndefinedMetricWarning, match="constant"):
        scores = metric([1, 2, 3], [[0.7] * 3, [1, np.nan, 3], [3, 2, 1]])
        assert np.isnan(metric([0.7] * 3, [1, 2, 3]))
    assert_allclose(scores, [np.nan, np.nan, -1])


def test_r2_survives_a_large_float32_offset():
    truth = 100_000 + torch.arange(4, dtype=torch.float32)
    assert metrics.r2_score(truth, truth + 0.5) == pytest.approx(0.8)
    assert metrics.r2_score(truth, truth[:, None] + 0.5) == pytest.approx(0.8)


def test_r2_of_a_constant_target_is_one_only_if_exact():
    predictions = [[0.7, 0.7, 0.7], [0.7, 0.7, 0.8]]
    with pytest.warns(UndefinedMetricWarning, match="constant"):
        assert_allclose(metrics.r2_score([0.7] * 3, predictions), [1, 0])
        assert_allclose(metrics.relative_squared_error([0.7] * 3, predictions), [0, 1])
        assert_allclose(metrics.relative_absolute_error([0.7] * 3, predictions), [0, 1])
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metrics.r2_score([0.7] * 3, [0.7, 0.7, np.nan]))
    with pytest.warns(UndefinedMetricWarning, match="one row"):
        assert np.isnan(metrics.r2_score([1], [1]))


def test_nan_and_a_percentage_of_zero_are_warned_of():
    with pytest.warns(UndefinedMetricWarning, match="NaN"):
        assert np.isnan(metrics.mean_absolute_error([1, 2], [1, np.nan]))
    with pytest.warns(UndefinedMetricWarning, match="y_true is 0"):
        found = metrics.mean_absolute_percentage_error([0, 2], [1, 1])
    assert found == pytest.approx(reference.mean_absolute_percentage_error([0, 2], [1, 1]))


def test_the_share_of_deviance_explained_is_undefined_for_a_constant_target():
    with pytest.warns(UserWarning, match="D².*y_true is constant"):
        assert np.isnan(metrics.d2_poisson_score([0.7, 0.7, 0.7], [1, 2, 3]))


def test_the_poisson_deviance_names_a_value_outside_its_domain():
    with pytest.raises(InputError, match="y_pred holds 0 in row 1"):
        metrics.mean_poisson_deviance([1, 2], [[1, 1], [1, 0]])
    with pytest.raises(InputError, match="y_true holds -1 in row 0"):
        metrics.mean_poisson_deviance([-1, 2], [1, 1])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_correlation_has_no_unit(unit):
    assert metrics.pearson_correlation([1, 2, 3], unit * np.r_[1, 3, 2]) == pytest.approx(0.5)


def test_a_batch_may_be_a_list_of_tensors_that_track_gradients():
    batch = [torch.tensor([1.0, 3], requires_grad=True), torch.tensor([3.0, 4])]
    assert metrics.mean_absolute_error([1, 2], batch).tolist() == [0.5, 2]
