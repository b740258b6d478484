import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar

from torchml import GradientBoostingRegressor, InputError
from torchml.losses import (
    REGRESSION_LOSSES,
    CumulativeLogitLoss,
    HuberLoss,
    LossOptions,
    default_loss,
    regression_loss,
)
from torchml.losses.custom import line_search

OPTIONS = LossOptions(quantile=0.3, power=1.4, huber_delta=0.8)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-7, strict=True)


@pytest.fixture(params=[0, 2, 5], ids=["squared", "logistic", "softmax"])
def case(request, random):
    loss, classes = default_loss(request.param), request.param
    target = random.integers(classes, size=40) if classes else random.normal(size=40)
    return (
        loss,
        torch.tensor(random.normal(0, 3, (loss.outputs, 40))),
        torch.tensor(target).double(),
    )


def check_derivatives(loss, raw, target):
    gradient, diagonal = loss.derivatives(raw, target)
    assert_close(gradient, loss.gradient(raw, target))
    for k, nudge in enumerate(1e-5 * torch.eye(loss.outputs, dtype=raw.dtype)[..., None]):
        first = (loss.value(raw + nudge, target) - loss.value(raw - nudge, target)) / 2e-5
        second = (loss.gradient(raw + nudge, target) - loss.gradient(raw - nudge, target)) / 2e-5
        assert_close(gradient[k], first)
        assert_close(loss.hessian(raw, target)[k], second)
        assert_close(diagonal[k], second[k])


def test_derivatives_match_finite_differences(case):
    check_derivatives(*case)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_cumulative_logit_is_a_log_probability_and_has_its_derivatives(classes, random):
    lower, ranks = random.normal(0, 3, 40), torch.arange(40).double() % classes
    raw = torch.stack([torch.tensor(lower + random.uniform(0.3, 3, 40)), torch.tensor(lower)])
    chance = raw[0].sigmoid().where(ranks < classes - 1, 1) - raw[1].sigmoid().where(ranks > 0, 0)
    assert_close(CumulativeLogitLoss(classes).value(raw, ranks), -chance.log())
    check_derivatives(CumulativeLogitLoss(classes), raw, ranks)


def test_the_baseline_is_the_best_constant(case, random):
    loss, _, target = case
    weights = torch.tensor(random.uniform(0.1, 2, 40))
    raw = loss.baseline(target, weights)[:, None].expand(-1, 40)
    assert (loss.gradient(raw, target) @ weights).abs().max() < 1e-12


def test_extreme_predictions_stay_finite(case):
    loss, raw, target = case
    results = (
        loss.value(1e4 * raw, target),
        *loss.derivatives(1e4 * raw, target),
        loss.link(1e4 * raw),
    )
    assert all(values.isfinite().all() for values in results)


def test_a_value_does_not_depend_on_its_position_in_the_batch(case):
    loss, raw, target = case
    whole = loss.gradient(raw, target), loss.value(raw, target)
    for row in range(40):
        alone = raw[:, row : row + 1], target[row : row + 1]
        assert torch.equal(loss.gradient(*alone)[:, 0], whole[0][:, row])
        assert loss.value(*alone) == whole[1][row]


@pytest.fixture(params=REGRESSION_LOSSES)
def registered(request, random):
    """Each named loss, with raw predictions and a positive target."""
    raw, target = random.normal(size=(1, 41)), random.gamma(3, 0.5, 41)
    return regression_loss(request.param, OPTIONS), torch.tensor(raw), torch.tensor(target)


def test_a_registered_loss_has_its_gradient_and_never_understates_its_curvature(registered):
    loss, raw, target = registered
    gradient, curvature = loss.derivatives(raw, target)
    assert_close(gradient, loss.gradient(raw, target))
    first = (loss.value(raw + 1e-5, target) - loss.value(raw - 1e-5, target)) / 2e-5
    second = (loss.gradient(raw + 1e-5, target) - loss.gradient(raw - 1e-5, target)) / 2e-5
    assert_close(gradient[0], first)
    assert (curvature > 0).all()
    assert (curvature >= second - 1e-6).all()
    if not (loss.leaf_quantiles or isinstance(loss, HuberLoss)):  # these two give an upper bound
        assert_close(curvature, second)


def test_a_registered_loss_starts_near_its_best_constant(registered):
    loss, _, target = registered

    def total(constant):
        return float(loss.value(target.new_full((1, len(target)), constant), target).mean())

    start = float(loss.baseline(target, torch.ones_like(target)))
    best = minimize_scalar(total, bounds=(-5, 5)).fun
    assert total(start) - best <= 0.01 * (total(start + 1) - best)


def test_a_registered_loss_does_not_depend_on_the_position_in_the_batch(registered):
    test_a_value_does_not_depend_on_its_position_in_the_batch(registered)


@pytest.mark.parametrize("name", REGRESSION_LOSSES)
def test_boosting_takes_a_registered_loss_by_name(name):
    X, y = np.arange(40.0)[:, None], np.repeat([1.0, 3.0], 20)
    level = 0.5 if name == "quantile" else None
    model = GradientBoostingRegressor(name, quantile=level, n_estimators=20, learning_rate=0.5)
    np.testing.assert_allclose(model.fit(X, y).predict(X), y, atol=0.05)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("hubert", "Did you mean 'huber'"),
        ("quantile", "quantile must be"),
        ("tweedie", "power must be"),
        ("huber", "huber_delta must be"),
    ],
)
def test_an_unknown_name_or_a_bad_option_is_refused(name, said):
    with pytest.raises(InputError, match=said):
        regression_loss(name, LossOptions(quantile=None, power=3, huber_delta=0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_line_search_finds_a_minimum_at_any_scale_and_beside_infinity(scale):
    def objective(length):
        return (length / scale - 3) ** 2 if length < 4.5 * scale else np.inf

    assert line_search(objective) == pytest.approx(3 * scale, rel=0.05, abs=0)
    assert line_search(lambda length: length) == 0
