"""Several metrics, thresholds, the ensemble and intervals."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import metrics
from sklearn.base import clone

from tests.auto.experiments import experiment_of
from torchml import AutoModel, load, save
from torchml.auto.data.metrics import read_metrics
from torchml.auto.ensemble.leaderboard import Mixture, Predictions, Scorer
from torchml.auto.search.thresholds import ThresholdTuner, needs_threshold
from torchml.auto.search.trials import Key
from torchml.core.errors import InputError
from torchml.metrics.scoring import BY_NAME, metric_of


@pytest.fixture
def rare(random):
    X = random.normal(size=(700, 2))
    return X, np.where(X[:, 0] + random.normal(size=700) > 1.6, "fraud", "sound")


def test_the_positive_class_and_its_threshold_count_in_every_score(rare, tmp_path):
    X, y = rare
    model = AutoModel(None, "f1,recall,roc_auc", ["ridge"], 3, positive="fraud")
    model.fit(X[:400], y[:400], test_data=(X[400:], y[400:]))
    save(model, tmp_path / "model")
    chances, predicted = (
        model.predict_proba(X[400:])[:, 0],
        load(tmp_path / "model").predict(X[400:]),
    )
    assert 0.05 < model.threshold_ < 0.5
    assert_array_equal(predicted == "fraud", chances >= model.threshold_)
    is_fraud = y[400:] == "fraud"
    expected = {
        "score": metrics.f1_score(is_fraud, predicted == "fraud"),
        "recall": metrics.recall_score(is_fraud, predicted == "fraud"),
        "roc_auc": metrics.roc_auc_score(is_fraud, chances),
    }
    for name, score in expected.items():
        assert model.leaderboard_[f"test_{name}"][0] == pytest.approx(score)


def test_a_user_s_loss_decides_and_is_saved(houses, tmp_path):
    def worst(y_true, y_pred):
        return np.abs(y_true - y_pred).max()

    X, y = houses
    model = AutoModel(None, [worst, "r2"], ["ridge"], 3, log_target=True)
    model.fit(X[:180], y[:180], test_data=(X[180:], y[180:]))
    assert model.summary_["greater_is_better"] == {"worst": False, "r2": True}
    assert list(model.leaderboard_["model"]) == ["ridge", "baseline"]
    save(model, tmp_path / "model")
    expected = worst(y[180:], load(tmp_path / "model").predict(X[180:]))
    assert model.leaderboard_["test_score"][0] == pytest.approx(expected)


def test_a_function_is_told_the_positive_class(rare):
    metric = [metrics.recall_score, "recall"]
    row = AutoModel(None, metric, ["linear"], 2, positive="fraud").fit(*rare).leaderboard_.iloc[0]
    assert 0 < row["cv_score"] == pytest.approx(row["cv_recall"])


def test_a_metric_that_is_undefined_or_fails_spoils_no_other_score(random):
    def patchy(y_true, y_pred):
        return np.nan if y_true.max() > 99 else np.abs(y_true - y_pred).mean()

    X = random.normal(size=(90, 1))
    y = np.r_[100, 9 * X[1:, 0]]
    model = AutoModel(None, [patchy, metrics.mean_squared_log_error], ["ridge"], 3, 0).fit(X, y)
    ridge, baseline = model.leaderboard_["cv_score"]
    assert ridge < baseline / 2
    assert "patchy is undefined on 1 of the 3 folds" in model.summary_["warnings"][0]
    assert "mean_squared_log_error failed" in model.summary_["warnings"][1]
    with pytest.raises(InputError, match="poisson_deviance is undefined for this target"):
        model.set_params(metric="poisson_deviance").fit(X, -1 - y**2)


def test_only_a_metric_that_weighs_both_mistakes_gets_a_threshold():
    names = ["f1", "balanced_accuracy", "f1_macro", "accuracy", "recall", "precision", "roc_auc"]
    assert [name for name in names if needs_threshold(BY_NAME[name], 2)] == names[:3]
    assert not needs_threshold(BY_NAME["f1_macro"], 3)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("is_users", [False, True])
def test_the_chosen_threshold_is_the_best(positive, is_users, random):
    def f1(y_true, y_pred, sample_weight):
        return metrics.f1_score(y_true, y_pred, pos_label=positive, sample_weight=sample_weight)

    chances, weights = random.choice([0.05, 0.2, 0.45, 0.8], 200), random.random(200)
    y = np.where(random.random(200) < chances, positive, 1 - positive)
    metric = BY_NAME["f1"].with_positive(positive)
    if is_users:
        scorer = metrics.make_scorer(metrics.f1_score, pos_label=positive)
        metric = metric_of(scorer, np.arange(2))
    output = np.column_stack([1 - chances, chances][:: 1 if positive else -1])
    given = (torch.tensor(part[None]).double() for part in (y, output, weights))
    (chosen,) = ThresholdTuner(metric, positive).choose(*given, np.ones((1, 1), bool))
    found, *others = (
        f1(y, np.where(chances >= t, positive, 1 - positive), weights)
        for t in [chosen, *set(chances)]
    )
    assert found == pytest.approx(max(others))


def test_the_positive_class_reaches_a_scorer():
    truth, guesses = torch.tensor([0.0, 0, 1]), torch.eye(2)[[0, 1, 1]]
    scorer = metrics.make_scorer(metrics.recall_score)
    (metric,), _ = read_metrics(scorer, "no", np.array(["no", "yes"]))
    assert metric(truth, guesses, torch.ones(3)) == 0.5


def predictions_of(experiment, outputs):
    folds = torch.tensor(np.stack([outputs[fold.test] for fold in experiment.folds]))
    return Predictions(folds, torch.tensor(outputs), torch.tensor(outputs[:0]))


def test_a_threshold_is_not_scored_on_the_rows_that_chose_it():
    X, y = np.zeros((40, 1)), np.arange(40) % 2
    experiment = experiment_of(X, y, metric="balanced_accuracy", test_size=0)
    chances = 0.1 + 0.2 * y
    chances[experiment.folds[0].test] += 0.5  # each fold is perfect at its own threshold only
    predictions = predictions_of(experiment, np.column_stack([1 - chances, chances]))
    scored = Scorer(experiment, predictions.folds).score("a", predictions, Mixture({}), {}, 0)
    assert_allclose(scored.folds, 0.5)


@pytest.mark.parametrize(("given", "errors"), [({}, [1, 1]), ({"time": np.arange(60)}, [0.5, 1])])
def test_weights_are_not_scored_on_the_rows_that_chose_them(given, errors, random):
    y = random.normal(size=60)
    experiment = experiment_of(y[:, None], y, metric="mse", test_size=0, **given)
    in_first = np.isin(np.arange(60), experiment.folds[0].test)
    outputs = {  # each is exact on one fold
        Key(name, 0): predictions_of(experiment, (y + wrong)[:, None]).folds
        for name, wrong in {"a": in_first, "b": -1.0 * ~in_first}.items()
    }
    truth = predictions_of(experiment, y[:, None]).folds
    _, by_fold = Scorer(experiment, truth).ensemble(outputs)
    assert_allclose((by_fold - truth).abs().mean((1, 2)), errors)


@pytest.mark.parametrize("classify", [False, True])
def test_the_ensemble_can_win_and_is_then_a_model_like_any(classify, random, tmp_path):
    X = random.normal(size=(500, 6))
    y = X[:, 1:].sum(1) + 3 * np.abs(X[:, 0]) - 2.4
    y = np.where(y > 0, "up", "down") if classify else y
    model = AutoModel(models=["linear", "forest"], folds=2)
    model.fit(X[:400], y[:400], test_data=(X[400:], y[400:]))
    row = model.summary_["leaderboard"][0]
    assert (row["model"], row["params"].keys()) == ("ensemble", {"linear", "forest"})
    save(model, tmp_path / "model")
    method = "predict_proba" if classify else "predict"
    found = getattr(load(tmp_path / "model"), method)(X[400:])
    members = clone(model.best_estimator_[-1]).estimators
    blend = sum(
        own["weight"] * getattr(member.fit(X[:400], y[:400]), method)(X[400:])
        for own, (_, member) in zip(row["members"], members, strict=True)
    )
    if classify:
        blend = softmax(np.log(blend.clip(1e-300)) / row["temperature"], axis=1)
    assert_allclose(found, blend, atol=1e-3)
    assert sum(row["params"].values()) == pytest.approx(1)
    score = (
        metrics.roc_auc_score(y[400:], found[:, 1]) if classify else model.score(X[400:], y[400:])
    )
    assert row["test_score"] == pytest.approx(score)
    again = clone(model.best_estimator_).fit(X[:400], y[:400])
    assert again.score(X, y) == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("least", [None, 0, 1])
def test_intervals_hold_their_share_of_new_rows(least, random):
    X = random.uniform(0, 2, size=(6000, 1))
    y = 2 * X[:, 0] + random.exponential(0.5, 6000)
    y = y if least is None else np.exp(y) - np.exp(y[:2000].min()) * (1 - least)
    model = AutoModel(models=["linear"], folds=3, test_size=0, log_target=least is not None)
    model.fit(X[:2000], y[:2000])
    for level in (0.5, 0.9):
        lower, upper = model.predict_interval(X[2000:], level).T
        assert ((lower <= y[2000:]) & (y[2000:] <= upper)).mean() == pytest.approx(level, abs=0.03)
        assert ((lower <= model.predict(X[2000:])) & (model.predict(X[2000:]) < upper)).all()
    if least:
        assert_allclose(upper / lower, upper[0] / lower[0])
    assert model.predict_interval(torch.tensor(X[:3]).float()).dtype == torch.float32
