"""Scores on new rows against scikit-learn's, and drift against changes that were planted."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import torchml
from torchml import AutoModel, DataWarning, InputError, ScoreWarning


def customers(random, rows):
    X = pd.DataFrame(
        {
            "id": [f"C{own:07}" for own in random.choice(10**7, rows, replace=False)],
            "spend": random.lognormal(4, 1, rows),
            "calls": random.poisson(2, rows),
            "refund": np.where(random.random(rows) < 0.9, 0, random.gamma(2, 50, rows)),
            "score": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "plan": random.choice(["basic", "plus", "pro"], rows, p=[0.7, 0.28, 0.02]),
            "street": [f"street {own}" for own in random.zipf(1.3, rows) % 3000],
            "joined": pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 1500, rows), "D"),
        }
    )
    odds = np.log(X["spend"]) - 5 + 0.3 * X["calls"] - (X["plan"] == "plus")
    return X, pd.Series(np.where(random.logistic(size=rows) < odds, "left", "stayed"), name="churn")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted = AutoModel(models=["ridge"], folds=3, effort="quick", positive="left")
    fitted.fit(*customers(np.random.default_rng(1), 1500))
    torchml.save(fitted, path := tmp_path_factory.mktemp("model") / "model")
    return torchml.load(path)


def flagged(found):
    return {own["column"]: own["changes"] for own in found.summary["drift"] if own["drifted"]}


@pytest.mark.parametrize(
    "rows", [1, 30, *(pytest.param(own, marks=pytest.mark.slow) for own in (400, 20_000))]
)
def test_fresh_rows_of_the_same_kind_do_not_drift(model, random, rows):
    runs = 20 if rows > 1 else 2
    assert (
        sum(model.evaluate(customers(random, rows)[0]).drifted for _ in range(runs)) <= runs // 20
    )


def test_a_new_unit_a_blank_column_and_new_levels_are_flagged(model, random):
    X, _ = customers(random, 300)
    X = X.assign(spend=X["spend"] * 100, score=None, refund=X["refund"] / 100)
    X.loc[:20, "plan"] = "family"
    X["joined"] += pd.Timedelta(days=1500)  # as dates do
    found = model.evaluate(X)
    assert flagged(found) == {
        "spend": ["out of range", "shifted"],
        "score": ["missing"],
        "plan": ["new levels"],
        "refund": ["shifted"],
    }
    assert found.drift["column"][0] == "spend"
    assert found.drift["importance"].is_monotonic_decreasing
    assert found.drift.set_index("column")["new_levels"]["plan"] == ["family"]
    assert found.prediction_drift["drifted"].all()
    assert found.scores.empty


def test_a_count_that_takes_other_values_within_its_range_is_flagged(random):
    X = pd.DataFrame(
        {"baths": random.choice(3, 400, p=[0.6, 0.38, 0.02]), "size": np.arange(400.0)}
    )
    fitted = AutoModel(models=["ridge"], folds=2).fit(X, X["baths"] + random.normal(size=400))
    (found,) = fitted.evaluate(X.assign(baths=X["baths"].replace(1, 1.6))).drift.query("drifted")[
        "text"
    ]
    assert found.endswith("of its values are none of those at fit: 0, 1, 2.")


def test_other_spellings_are_no_drift_but_dates_that_go_back_are(model, random):
    X, _ = customers(random, 300)
    X = X.assign(plan=X["plan"].str.upper(), joined=pd.Timestamp("1970-01-20"))
    assert list(flagged(model.evaluate(X))) == ["joined"]


def test_the_training_rows_of_a_model_that_knows_them_by_heart_do_not_drift(random):
    X, y = pd.DataFrame(random.normal(size=(600, 3))), random.random(600) < 0.4
    options = {"models": {"tree": {"max_depth": None, "min_samples_leaf": 2}}, "select": "tree"}
    assert not AutoModel(**options, folds=2).fit(X, y).evaluate(X).drifted


def test_scores_and_segments_are_scikit_learns(model, random):
    X, y = customers(random, 800)
    X["region"], weights = random.choice(["north", "south"], 800), random.uniform(1, 3, 800)
    found = model.evaluate(X, y, ["region", "calls"], sample_weight=weights, goal=0.99)
    summary, chances = (
        json.loads(json.dumps(found.summary, allow_nan=False)),
        model.predict_proba(X),
    )
    auc = summary["scores"]["roc_auc"]
    expected = metrics.roc_auc_score(y == "left", chances[:, 0], sample_weight=weights)
    assert auc["low"] < auc["score"] == pytest.approx(expected)
    assert (auc["cv_score"], auc["worse"]) == (model.leaderboard_["cv_score"][0], False)
    assert summary["goal"]["met"] is False
    for own in summary["segments"]:
        at = X[own["column"]].astype(str) == own["segment"]
        expected = metrics.accuracy_score(y[at], model.predict(X)[at], sample_weight=weights[at])
        assert (own["rows"], own["scores"]["accuracy"]) == (at.sum(), pytest.approx(expected))
    assert model.evaluate(X, y.sample(frac=1, random_state=0)).scores["worse"].all()


def test_ages_are_scored_in_ranges_and_hours_one_by_one(model, random):
    X, y = customers(random, 240)
    X = X.assign(age=random.normal(40, 6, 240).round(), hour=np.arange(240) % 24)
    segments = model.evaluate(X, y, ["age", "hour"]).segments
    ages, hours = (own for _, own in segments.groupby("column"))
    assert 20 < X["age"].nunique() < 48 and len(ages) <= 10 and ages["rows"].min() >= 10
    assert list(hours["segment"]) == list(map(str, range(24)))


def test_a_segment_without_a_mistake_claims_no_certainty(model, random):
    X, _ = customers(random, 40)
    chances = model.predict_proba(X)[:, 0]
    y = np.where(chances > np.median(chances), "left", "stayed")
    segments = model.evaluate(X, y, np.arange(40) % 2).segments
    assert (segments["roc_auc"] == 1).all() and segments["low"].isna().all()


def test_one_row_takes_one_target_and_keeps_its_label(model, random):
    X, _ = customers(random, 5)
    found = model.evaluate(X.iloc[3], "left")
    expected = -np.log(model.predict_proba(X)[3, 0])
    assert found.scores["score"]["log_loss"] == pytest.approx(expected)
    assert list(found.largest_errors.index) == list(model.explain(X.iloc[3]).index) == [3]
    with pytest.raises(InputError, match="y is 'churn', but it must hold the targets of all 5"):
        model.evaluate(X, "churn")
    with pytest.raises(InputError, match="must have rows"):
        model.predict([])


def test_rows_without_a_known_target_are_left_out_of_the_scores_only(model, random):
    X, y = customers(random, 100)
    y[:3], y[3] = None, "died"
    with pytest.warns(DataWarning) as warned:
        found = model.evaluate(X, y.str.title())
    assert "holds 'Died', but the model knows" in str(warned[0].message)
    assert (found.summary["rows"], found.summary["scored_rows"]) == (100, 96)
    with pytest.raises(InputError, match="y has 99 rows"):
        model.evaluate(X, y[1:])
    with pytest.raises(InputError, match="by: The table has no column 'regoin'"):
        model.evaluate(X, by="regoin")
    with pytest.raises(InputError, match="needs the target"):
        model.evaluate(X, goal=0.5)


def test_a_users_metric_counts_until_the_model_is_saved(random, tmp_path):
    def worst_error(y_true, y_pred):
        return np.abs(y_true - y_pred).max()

    X = random.normal(size=(200, 2))
    y = X[:, 0] + random.normal(size=200)
    model = AutoModel(models=["ridge"], folds=2, metric=worst_error).fit(X[:150], y[:150])
    expected = worst_error(y[150:], model.predict(X[150:]))
    assert model.evaluate(X[150:], y[150:]).scores["score"]["worst_error"] == pytest.approx(
        expected
    )
    torchml.save(model, tmp_path / "model")
    with pytest.warns(ScoreWarning, match="worst_error was a function"):
        assert "r2" in torchml.load(tmp_path / "model").evaluate(X, y).scores.index


def test_exposure_several_targets_and_forecasts_are_scored_as_they_predict(random):
    X, options = customers(random, 400)[0][["spend", "plan"]], {"folds": 2, "effort": "quick"}
    years = pd.Series(random.uniform(0.2, 3, 400), name="years")
    claims = pd.Series(random.poisson(years * np.log(X["spend"]) / 3), name="claims")
    counts = AutoModel(models=["poisson"], **options).fit(X, claims, exposure=years)
    found = counts.evaluate(X.assign(years=years), claims)
    expected = metrics.mean_poisson_deviance(claims, counts.predict(X, years))
    assert found.scores["score"]["poisson_deviance"] == pytest.approx(expected)
    assert found.gains["actual"].mean() == pytest.approx(claims.sum() / years.sum())
    assert not found.drifted
    for check in (counts.evaluate, counts.diagnose):
        with pytest.raises(InputError, match="need their exposure, 'years'"):
            check(X, claims)
    for unscored in (X, X.assign(years=None)):
        assert counts.evaluate(unscored).summary["warnings"] == []
    Y = pd.DataFrame({"a": X["spend"] + years, "b": claims})
    both = AutoModel(models=["ridge"], **options).fit(X, Y)
    by_target = both.evaluate(X, Y[["b", "a"]]).summary["scores_by_target"]
    expected = metrics.r2_score(Y, both.predict(X), multioutput="raw_values")
    assert [by_target[name]["r2"] for name in "ab"] == pytest.approx(expected)
    days = pd.DataFrame({"day": pd.date_range("2024", periods=400)})
    sold = pd.Series(random.normal(size=400).cumsum(), name="sold")
    forecast = AutoModel(models=["ridge"], horizon=4, **options)
    forecast.fit(days[:200], sold[:200], time=days["day"][:200])
    found = forecast.evaluate(days[200:], sold[200:])
    errors = (sold[200:] - forecast.predict(days.assign(sold=sold)[200:])).abs().to_numpy()
    by_step = [own["scores"]["mae"] for own in found.summary["scores_by_step"]]
    assert by_step == pytest.approx(errors.reshape(-1, 4).mean(0))
    assert not flagged(found)
    assert all(own.state_.evidence.skipped == {} for own in (counts, both, forecast))


def test_a_model_without_its_summaries_gives_what_it_can(model, random):
    X, y = customers(random, 100)
    older = AutoModel(**model.get_params())
    older.state_ = replace(model.state_, evidence=None)
    with pytest.warns(DataWarning, match="saved by an older torchml"):
        assert older.evaluate(X, y).scores.equals(model.evaluate(X, y).scores)
    for call in (older.evaluate, older.explain, lambda _: older.oof_predictions_):
        with pytest.raises(InputError, match="saved by an older torchml"):
            call(X)
    assert older.explain(X[:2], background=model.background_).equals(model.explain(X[:2]))
