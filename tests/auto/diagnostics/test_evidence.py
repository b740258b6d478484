"""What the report is drawn from, against the rows themselves and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import inspection, linear_model, metrics
from sklearn.preprocessing import StandardScaler

from torchml import AutoModel
from torchml.auto.diagnostics import evidence, importance
from torchml.auto.diagnostics import predictions as diagnostics
from torchml.auto.ensemble.predictor import Predictor
from torchml.base.serialization.model_file import to_bytes
from torchml.selection import importance as permutation


def quick(**options):
    return AutoModel(**{"models": ["ridge"], "folds": 2} | options)


@pytest.fixture
def table(random):
    X = pd.DataFrame(random.normal(size=(700, 3)), columns=["big", "small", "noise"])
    X["kind"] = random.choice(["a", "b", "c"], len(X))
    y = 3 * X["big"] - X["small"] + 4 * (X["kind"] == "b") + random.normal(0, 0.3, len(X))
    return X, y


def fit_with_a_test_set(X, y, weights=None, **options):
    """The evidence, and a model fitted on the same training rows: the first 400."""
    train, test = ([p if p is None else p[s] for p in (X, y, weights)] for s in np.s_[:400, 400:])
    model = quick(**options).fit(*train, test_data=test)
    assert model.state_.evidence.skipped == {}
    return model.state_.evidence, model, test


def test_test_rows_are_predicted_by_the_fit_that_never_saw_them(table):
    X, y = table
    model = quick(models=["knn"]).fit(X, y)
    found, scores = model.state_.evidence.predictions, model.summary_["leaderboard"][0]
    assert found.rows == 140
    binned = metrics.r2_score(found.actual, found.predicted, sample_weight=found.weights)
    assert binned == pytest.approx(scores["test_score"], abs=0.01)
    assert model.state_.evidence.folds["knn"].mean() == pytest.approx(scores["cv_score"])


def test_numbers_are_on_the_targets_own_scale_and_count_by_weight(table, random, monkeypatch):
    monkeypatch.setattr(importance, "_EFFECT_ROWS", 300)
    X, y, weights = table[0], np.exp(table[1] / 4), random.integers(1, 5, 700)
    found, model, (X, y, weights) = fit_with_a_test_set(X, y, weights, log_target=True)
    predicted, points = model.predict(X), found.predictions
    for binned, exact in ((points.actual, y), (points.predicted, predicted)):
        mean = np.average(binned, weights=points.weights)
        assert mean == pytest.approx(np.average(exact, weights=weights), abs=np.ptp(exact) / 100)
    residuals = np.repeat(y - predicted, weights)
    assert points.bias == pytest.approx(residuals.mean())
    assert np.mean(abs(residuals) <= points.most_within) == pytest.approx(0.9, abs=0.006)
    effect = found.columns.effects[0]
    expected = [np.average(model.predict(X.assign(big=v)), weights=weights) for v in effect.values]
    assert_allclose(effect.means[0], expected, rtol=1e-5)


def test_importance_and_dependence_of_an_ensemble_match_scikit_learn(table, monkeypatch):
    monkeypatch.setattr(importance, "_EFFECT_ROWS", 300)
    X, y = table[0], table[1] + 2 * table[0]["small"].abs()
    found, model, (X, y, _) = fit_with_a_test_set(X, y, models=["ridge", "knn"])
    assert model.summary_["winner"] == "ensemble"
    columns = found.columns
    theirs = inspection.permutation_importance(model, X, y, n_repeats=5, random_state=0)
    assert columns.names == ["big", "kind", "small", "noise"]
    assert_allclose(columns.importances.mean(1), theirs.importances_mean[[0, 3, 1, 2]], 0.15, 0.01)
    for effect in columns.effects:
        expected = [model.predict(X.assign(**{effect.name: v})).mean() for v in effect.values]
        assert_allclose(effect.means[0], expected, atol=1e-5)


def test_two_classes_follow_the_positive_class_the_threshold_and_the_weights(table, random):
    X, y = table[0], np.where(table[1] + random.normal(0, 3, 700) > 6, "hit", "miss")
    given = X, y, random.uniform(0.2, 3, 700)
    found, model, (X, y, weights) = fit_with_a_test_set(*given, metric="f1", positive="hit")
    assert model.threshold_ != 0.5
    chances, (curves,) = model.predict_proba(X)[:, 0], found.predictions.curves
    confusion = metrics.confusion_matrix(y, model.predict(X), sample_weight=weights)
    assert_allclose(found.predictions.confusion, confusion)
    given = {"y_true": y == "hit", "y_score": chances, "sample_weight": weights}
    assert curves.auc == pytest.approx(metrics.roc_auc_score(**given))
    assert curves.average_precision == pytest.approx(metrics.average_precision_score(**given))
    assert np.trapezoid(*curves.roc[::-1]) == pytest.approx(curves.auc, abs=0.005)
    assert np.all(np.diff(found.columns.effects[0].means) > 0)


def test_calibration_of_true_probabilities_lies_on_the_diagonal(random):
    chances = random.uniform(size=40_000)
    truth = (random.uniform(size=40_000) < chances).astype(int)
    both = np.c_[1 - chances, chances]
    found = diagnostics.diagnose_classification(truth, both, both.argmax(1), np.ones(40_000), 1)
    assert_allclose(*found.calibration, atol=0.025)
    assert found.curves[0].roc.shape[1] <= 150
    assert_array_equal(found.curves[0].roc[:, [0, -1]], [[0, 1], [0, 1]])


def test_with_no_test_set_nothing_is_judged_on_rows_that_it_was_fitted_on(random):
    X = random.normal(size=(300, 3))
    model = quick(models=["forest"], metric="mse", test_size=0).fit(
        X, X[:, 0] + random.normal(size=300)
    )
    found = model.state_.evidence
    assert (found.predictions.rows, found.columns.rows) == (300, 150)
    errors = found.predictions.actual - found.predictions.predicted
    binned = np.average(errors**2, weights=found.predictions.weights)
    assert binned == pytest.approx(model.summary_["leaderboard"][0]["cv_score"], rel=0.02)
    assert found.columns.names[0] == "x0"
    assert found.columns.importances[1:].mean() < 0.1


def test_the_lasso_path_and_the_tuning_curve_are_those_of_the_search(random):
    X = random.normal(size=(500, 6)) * [1, 10, 100, 1, 1, 1]
    y = X @ [3, 0.2, -0.01, 0, 0, 0] + random.normal(size=500)
    found, model, _ = fit_with_a_test_set(X, y, models=["lasso"])
    path, scaled = found.path, StandardScaler().fit_transform(X[:400])
    expected = linear_model.lasso_path(scaled, y[:400] - y[:400].mean(), alphas=path.strengths)
    assert path.names[:3] == ["x0", "x1", "x2"]
    assert_allclose(path.coefficients[:, :3], expected[1][:3].T, atol=2e-3)
    (chosen,) = (own for own in found.tuning["lasso"] if own.chosen)
    winner = model.summary_["leaderboard"][0]
    assert (len(found.tuning["lasso"]), chosen.params) == (24, winner["params"])
    assert chosen.score == pytest.approx(winner["cv_score"])


def test_the_columns_that_matter_are_found_in_a_wide_table(random):
    X = random.normal(size=(200, 600))
    y = 3 * X[:, 17] + 2 * X[:, 599] - X[:, 300]
    found = quick(models=["lasso"]).fit(X, y).state_.evidence.columns
    assert (found.names[:3], found.width) == (["x17", "x599", "x300"], 600)


def test_a_sample_keeps_every_rare_row_and_the_share_of_each_class(random):
    classes = np.r_[np.zeros(9000), np.ones(980), np.full(20, 2)]
    rows, factors = importance.with_rare_classes(random.permutation(10_000), classes, 300)
    assert_array_equal(np.bincount(classes[rows].astype(int)), [140, 140, 20])
    assert_allclose(np.bincount(classes[rows].astype(int), factors), [9000, 980, 20])


def test_free_text_is_ranked_but_none_of_it_is_saved(random):
    words = ["good", "bad", "tea", "cake", "slow", "staff", "door", "warm", "queue"]
    reviews = pd.Series([" ".join(random.choice(words, 9)) for _ in range(250)] * 2)
    X = pd.DataFrame({"size": random.normal(size=500), "review": reviews})
    found, model, _ = fit_with_a_test_set(X, reviews.str.count("good") + 0.1 * X["size"])
    assert found.columns.names == ["review", "size"]
    saved = to_bytes(model)
    assert not any(review.encode() in saved for review in reviews)


def test_a_test_table_may_have_its_columns_in_another_order(table):
    X, y = table
    one, other = (
        quick().fit(X[:400], y[:400], test_data=(test, y[400:])).state_.evidence.columns
        for test in (X[400:], X[400:].iloc[:, ::-1].assign(extra=1))
    )
    assert one.names == other.names
    assert_allclose(one.importances, other.importances)


def test_a_resumed_run_has_the_same_evidence(table, tmp_path):
    def run():
        model = quick().fit(*table, checkpoint_dir=tmp_path)
        return model.state_.evidence, model.summary_["resumed"]

    (first, _), (second, resumed) = run(), run()
    assert resumed == ["ridge"]
    assert first.tuning == second.tuning
    assert_allclose(first.columns.importances, second.columns.importances)


def test_a_failure_costs_only_its_own_part(table, monkeypatch):
    monkeypatch.setattr(evidence, "column_importance", lambda *_: 1 / 0)
    model = quick().fit(*table)
    assert model.score(*table) > 0.9
    assert model.state_.evidence.predictions
    assert "ZeroDivisionError" in model.state_.evidence.skipped["columns"]


def test_past_the_time_limit_the_expensive_parts_are_left_out(table, monkeypatch):
    monkeypatch.setattr(evidence, "monotonic", lambda: 1e18)
    found = quick(models=["lasso"], time_limit=1e6).fit(*table).state_.evidence
    assert found.skipped == dict.fromkeys(["columns", "path"], evidence.NO_TIME)
    assert found.predictions


@pytest.mark.parametrize(("seconds_a_row", "rows"), [(0, 700), (3e-3, 100), (1, None)])
def test_a_slow_model_gets_fewer_rows_or_none(table, monkeypatch, seconds_a_row, rows):
    clock, real = [0.0], Predictor.outputs

    def outputs(predictor, X):
        clock[0] += seconds_a_row * len(X)
        return real(predictor, X)

    monkeypatch.setattr(Predictor, "outputs", outputs)
    for module in (evidence, importance, permutation):
        monkeypatch.setattr(module, "monotonic", lambda: clock[0])
    found = quick().fit(*table, test_data=table).state_.evidence
    assert (found.columns and found.columns.rows) == rows
    assert found.skipped == ({} if rows else {"columns": evidence.TOO_SLOW})
