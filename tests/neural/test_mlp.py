import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose
from sklearn import datasets, linear_model, metrics, neural_network
from sklearn.base import clone

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch
from torchml.base.estimators.model import start_batch
from torchml.core.errors import InputError
from torchml.core.progress import finish
from torchml.neural.mlp import MLPClassifier, MLPRegressor
from torchml.neural.training_data import TrainingData


@pytest.fixture
def curved():
    return datasets.make_friedman1(700, noise=0.5, random_state=0)


def test_defaults_learn_a_curve_whatever_the_units(curved):
    X, y = curved
    score = MLPRegressor().fit(X[:500], y[:500]).score(X[500:], y[500:])
    X, y = X * np.logspace(-9, 9, 10) + np.logspace(-4, 12, 10), 1e6 * y + 1e9
    assert score > 0.95
    assert MLPRegressor().fit(X[:500], y[:500]).score(X[500:], y[500:]) == pytest.approx(score)


@pytest.mark.slow
def test_defaults_tell_classes_that_no_line_parts():
    X, y = datasets.make_circles(400, noise=0.05, factor=0.5, random_state=0)
    y = np.where(y, "inner", np.where(X[:, 0] > 0, "right", "left"))
    assert MLPClassifier(max_iter=30).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_its_weights_predict_the_same_in_scikit_learn_s_network(curved, activation, classes):
    X, y = curved[0][:60] * 50 + 7, curved[1][:60]
    name, use = ("MLPClassifier", "predict_proba") if classes else ("MLPRegressor", "predict")
    y = y.astype(int) % classes if classes else np.c_[y, -100 * y]
    ours = (MLPClassifier if classes else MLPRegressor)((5, 4), activation, max_iter=2).fit(X, y)
    theirs = getattr(neural_network, name)(hidden_layer_sizes=(5, 4), activation=activation)
    theirs.set_params(max_iter=1).fit(X, y)
    theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
    assert_allclose(getattr(ours, use)(X), getattr(theirs, use)(X))
    for shared in ("n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, shared) == getattr(theirs, shared)


def test_without_hidden_layers_it_is_weighted_ridge_regression(random):
    X, weights = random.normal(size=(40, 3)), random.integers(4, size=40)
    y = X @ random.normal(size=(3, 2)) + random.normal(size=(40, 2))
    X /= X.repeat(weights, axis=0).std(0)
    model = MLPRegressor((), alpha=9, batch_size=40, learning_rate_init=0.05, max_iter=400, tol=0)
    model.set_params(n_iter_no_change=400).fit(X, y, weights)
    wanted = linear_model.Ridge(9).fit(X, y, weights)
    assert_allclose(model.coefs_[0], wanted.coef_.T, atol=1e-4)
    assert_allclose(model.intercepts_[0], wanted.intercept_, atol=1e-4)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_early_stopping_keeps_the_pass_that_it_reports(random, classes, monkeypatch):
    made, make = [], TrainingData.of
    monkeypatch.setattr(TrainingData, "of", lambda *given: made.append(make(*given)) or made[0])
    X, y = random.normal(size=(150, 20)), random.integers(classes or 99, size=150)
    model = (MLPClassifier if classes else MLPRegressor)(early_stopping=True, n_iter_no_change=4)
    model.set_params(validation_fraction=0.2).fit(X, y)
    held = made[0].validation.numpy()
    assert 28 <= len(held) <= 30
    assert model.n_iter_ == len(model.loss_curve_) == len(model.validation_scores_) < 12
    assert model.best_validation_score_ == pytest.approx(model.score(X[held], y[held]))
    assert model.best_validation_score_ == model.validation_scores_[-6]
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_the_loss_curve_is_the_training_loss(curved):
    X, y = curved[0], curved[1] > 14
    model = MLPClassifier(alpha=0, learning_rate_init=1e-9, early_stopping=False, max_iter=1)
    wanted = metrics.log_loss(y, model.fit(X, y).predict_proba(X))
    assert model.loss_curve_ == [pytest.approx(wanted)]


@pytest.mark.slow
def test_folds_of_any_size_and_width_come_out_as_they_would_alone(curved):
    X, y = map(torch.tensor, curved)
    shapes = [(230, 10), (90, 4), (300, 7), (221, 10), (3, 2)]
    folds = [Rows(X[:n, :d], None, y[:n], 1 + X[:n, 0]) for n, d in shapes]
    base = MLPRegressor((6, 5), max_iter=12, n_iter_no_change=1, tol=0.01)
    models = [
        clone(base).set_params(alpha=a, learning_rate_init=r) for a, r in [(0, 0.1), (2, 0.01)]
    ]
    fits, lengths = finish(start_batch(Batch(folds, models))), set()
    for fold, rows in enumerate(folds):
        for index, model in enumerate(models):
            found = fits.state(fold, index)
            model.fit(rows.source, rows.target, rows.weights)
            torch.testing.assert_close(found.coefs, model.coefs_, rtol=1e-9, atol=1e-9)
            assert_allclose(found.loss_curve, model.loss_curve_)
            lengths.add(model.n_iter_)
    assert len(lengths) > 2


def test_sparse_rows_give_the_model_of_dense_ones(curved):
    X, y = np.where(curved[0] > np.linspace(0, 0.99, 10), curved[0], 0) * ([1, -1] * 5), curved[1]
    sparse = scipy.sparse.csr_array(X)
    found, wanted = (MLPRegressor(8, max_iter=3).fit(own, y).predict(own) for own in (sparse, X))
    assert_allclose(found, wanted)


def test_what_was_constant_in_training_has_no_say(curved):
    X, y = (
        np.c_[curved[0], np.full(700, 0.7)].astype(np.float32),
        np.c_[curved[1], np.full(700, 3.3)],
    )
    model = MLPRegressor(8, max_iter=3).fit(X, y)
    assert not model.coefs_[0][-1].any()
    assert (model.predict(X)[:, 1] == 3.3).all()


def test_a_class_of_one_row_is_never_held_out():
    target = torch.arange(40.0).clamp(max=30).double()
    rows = Rows(torch.eye(40), None, target, torch.ones_like(target), classes=np.arange(31))
    assert set(rows.target[TrainingData.of(rows, 0.5, 0).validation].tolist()) == {30}


@pytest.mark.parametrize(
    "options",
    [
        {"hidden_layer_sizes": (4, 0)},
        {"activation": "gelu"},
        {"alpha": -1},
        {"batch_size": 0.5},
        {"learning_rate_init": 0},
        {"validation_fraction": 1},
        {"early_stopping": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_mistakes_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        MLPClassifier(**options).fit([[0], [1]], [0, 1])


def test_a_column_too_large_to_standardise_is_refused():
    with pytest.raises(InputError, match="too large"):
        MLPRegressor().fit([[0], [1e200]], [0, 1])
