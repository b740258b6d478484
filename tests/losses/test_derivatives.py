import pytest
import torch
from torch.testing import assert_close

from torchml.losses import CumulativeLogitLoss, PoissonLoss, default_loss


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
        slope = (loss.value(raw + nudge, target) - loss.value(raw - nudge, target)) / 2e-5
        turn = (loss.gradient(raw + nudge, target) - loss.gradient(raw - nudge, target)) / 2e-5
        assert_close(gradient[k], slope)
        assert_close(loss.hessian(raw, target)[k], turn)
        assert_close(diagonal[k], turn[k])


def test_derivatives_match_finite_differences(case):
    check_derivatives(*case)


def test_poisson_is_half_the_deviance_and_has_its_derivatives(random):
    raw, counts = torch.tensor(random.normal(size=(1, 40))), torch.tensor(random.poisson(1.0, 40))
    mean, counts = raw[0].exp(), counts.double()
    assert_close(PoissonLoss().value(raw, counts), counts.xlogy(counts / mean) - counts + mean)
    check_derivatives(PoissonLoss(), raw, counts)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_cumulative_logit_is_a_log_chance_and_has_its_derivatives(classes, random):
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


def test_a_value_does_not_depend_on_its_place_in_the_batch(case):
    loss, raw, target = case
    whole = loss.gradient(raw, target), loss.value(raw, target)
    for row in range(40):
        alone = raw[:, row : row + 1], target[row : row + 1]
        assert torch.equal(loss.gradient(*alone)[:, 0], whole[0][:, row])
        assert loss.value(*alone) == whole[1][row]
