import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from sklearn import ensemble, metrics
from torch.nn import functional

import torchml
from torchml import GradientBoostingClassifier, GradientBoostingRegressor
from torchml.core.errors import InputError

PLAIN = {"max_features": 1.0, "subsample": 1.0, "l2_regularization": 0.0, "min_samples_leaf": 20}
SHORT = {"n_estimators": 30, "learning_rate": 0.2, "max_depth": 3, **PLAIN}


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


@pytest.fixture
def table(random):
    X = random.integers(0, 50, (3000, 3)).astype(float)
    return X, random.gamma(3, np.exp(X[:, 0] / 25 - X[:, 1] / 50) / 3)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_log_link_losses_match_scikit_learn_but_for_the_total(loss, table):
    theirs = ensemble.HistGradientBoostingRegressor(
        loss, max_iter=30, learning_rate=0.2, max_depth=3
    )
    ours = GradientBoostingRegressor(loss, **SHORT)
    found, wanted = (model.fit(*table).predict(table[0]) for model in (ours, theirs))
    assert_allclose(found, wanted * table[1].sum() / wanted.sum(), rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "objective"),
    [
        ({"loss": "absolute_error"}, metrics.mean_absolute_error),
        (
            {"loss": "quantile", "quantile": 0.9},
            lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.9),
        ),
        (
            {"loss": "tweedie", "power": 1.3},
            lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.3),
        ),
        (
            {"loss": "huber", "huber_delta": 0.5},
            lambda y, p: functional.huber_loss(*map(torch.tensor, (p, y)), delta=0.5).item(),
        ),
        ({"loss": lambda raw, y: (raw - y).abs()}, metrics.mean_absolute_error),
        ({"loss": lambda raw, y: raw.exp() - y * raw}, lambda y, p: np.mean(np.exp(p) - y * p)),
    ],
)
@pytest.mark.slow
def test_each_group_ends_at_the_minimum_of_its_loss(options, objective, table):
    side, y = table[0][:, :1] < 25, table[1]
    predicted = (
        GradientBoostingRegressor(**options, **SHORT | {"n_estimators": 150})
        .fit(side, y)
        .predict(side)
    )
    for rows in (side[:, 0], ~side[:, 0]):
        best = optimize.minimize_scalar(
            lambda c, t=y[rows]: objective(t, 0 * t + c), bounds=(1e-3, 20)
        )
        assert objective(y[rows], predicted[rows]) <= best.fun + 1e-4


@pytest.mark.parametrize(
    "loss",
    [
        "huber",
        slow("absolute_error"),
        slow(lambda raw, y: functional.huber_loss(raw, y, reduction="none")),  # flat far out
        lambda raw, y: torch.log1p((raw - y) ** 2),  # negative curvature
        slow(lambda raw, y: torch.sqrt(1 + (raw - y) ** 2)),  # so little that Newton overshoots
    ],
)
def test_robust_losses_ignore_outliers(loss, table, random):
    X, clean = table[0], table[0][:, 0] / 5
    y = clean + random.normal(0, 0.3, len(X)) + 1e3 * (random.random(len(X)) < 0.05)
    model = GradientBoostingRegressor(loss, **SHORT | {"n_estimators": 100}).fit(X, y)
    assert np.median(np.abs(model.predict(X) - clean)) < 0.12


@pytest.mark.parametrize("scale", [1e-6, slow(1e6)])
@pytest.mark.parametrize(
    "loss", ["huber", "poisson", "tweedie", slow(lambda raw, y: (raw - y).abs())]
)
def test_the_target_s_units_do_not_matter(loss, scale, table):
    X, y = table
    plain, scaled = (
        GradientBoostingRegressor(loss, **SHORT).fit(X, y * s).predict(X) / s for s in (1, scale)
    )
    assert np.abs(plain - scaled).mean() < (0.1 if callable(loss) else 1e-6)


@pytest.mark.parametrize(
    ("classes", "function"),
    [
        (0, lambda raw, y: (raw - y) ** 2 / 2),
        (2, lambda raw, y: functional.binary_cross_entropy_with_logits(raw, y, reduction="none")),
        (3, lambda raw, y: functional.cross_entropy(raw, y, reduction="none")),
    ],
)
def test_a_function_gives_the_model_of_the_loss_it_spells(classes, function, table, tmp_path):
    X, y = table[0], np.digitize(table[1], [1, 2][: classes - 1]) if classes else table[1]
    kind = GradientBoostingClassifier if classes else GradientBoostingRegressor
    method = "predict_proba" if classes else "predict"
    options = SHORT | {"l2_regularization": 5}  # a step that overshoots would be searched for
    with torch.no_grad():
        model = kind(function, **options).fit(X, y)
    assert_allclose(
        getattr(model, method)(X), getattr(kind(**options).fit(X, y), method)(X), atol=1e-5
    )
    torchml.save(model, tmp_path / "model")
    loaded = torchml.load(tmp_path / "model")
    assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    with pytest.raises(InputError, match="keeps no loss function"):
        loaded.fit(X, y)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda raw, y: (raw - y).abs().mean(), r"one value per row, not shape \(\)"),
        (lambda raw, y: (raw.detach() - y) ** 2, "must be differentiable"),
        (lambda raw, y: raw * torch.nan, "NaN or infinity"),
        ("gamma", "targets above zero, but row 1 holds 0"),
    ],
)
def test_a_loss_that_cannot_be_used_is_explained(loss, message):
    with pytest.raises(InputError, match=message):
        GradientBoostingRegressor(loss).fit([[0], [1], [2]], [1, 0, 2])


@pytest.mark.parametrize(
    ("loss", "scale"), [(lambda raw, y: ((raw - y) / y) ** 2, 1e5), ("poisson", 1e-6)]
)
def test_the_default_penalty_does_not_swamp_a_loss_of_tiny_curvature(loss, scale, table):
    X, y = table[0], scale * (1 + table[0][:, 0] / 50)
    assert GradientBoostingRegressor(loss, n_estimators=60).fit(X, y).score(X, y) > 0.99
