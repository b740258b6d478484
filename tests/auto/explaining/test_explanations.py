"""Contributions against Shapley's formula, worked out from ``predict`` alone."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

import torchml
from torchml import AutoModel, FeatureBuilder, InputError, TableCleaner
from torchml.auto.explaining import leaves
from torchml.auto.explaining.explanations import top_reasons
from torchml.auto.explaining.methods import Limits
from torchml.auto.explaining.shapley import Explainer
from torchml.auto.inputs.prepared import PreparedRows
from torchml.auto.search.families import FAMILIES
from torchml.base.serialization.model_file import to_bytes

WORDS = ["good", "bad", "tea", "cake", "slow", "staff", "door", "warm", "queue"]
TREES = {"boosting": {"n_estimators": 25}}


def table(random, rows=240):
    X = pd.DataFrame({"area": random.gamma(3, 20, rows), "age": random.normal(size=rows)})
    X["roof"] = random.choice(["tile", "reed", "slate", None], rows)
    X["sold"] = pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta(
        random.integers(0, 900, rows), "D"
    )
    y = X["area"] * (1 + (X["roof"] == "tile")) + 15 * X["age"] ** 2 + 2 * X["sold"].dt.month
    X.loc[::9, "age"] = np.nan
    return X, (y + random.gamma(2, 4, rows)).rename("price")


def fitted(X, y, models, **options):
    name = next(iter(models)) if len(models) == 1 else "ensemble"
    options = {"folds": 2, "test_size": 0, "effort": "quick", "select": name} | options
    return AutoModel(models=models, **options).fit(X, y)


def brute_force(predict, rows, background):
    """The Shapley values (rows, columns) of the mean of ``predict`` over the ``background``."""
    names, count = list(background.columns), background.shape[1]
    sets = [own for size in range(count + 1) for own in combinations(names, size)]
    x = rows.iloc[np.repeat(np.arange(len(rows)), len(background))].reset_index(drop=True)
    z = pd.concat([background] * len(rows), ignore_index=True)
    hybrids = pd.concat([z.assign(**x[list(own)]) for own in sets], ignore_index=True)
    means = predict(hybrids).reshape(len(sets), len(rows), -1).mean(2)
    value = dict(zip(map(frozenset, sets), means, strict=True))
    return np.column_stack(
        [
            sum(
                (value[own | {name}] - value[own]) / count / math.comb(count - 1, len(own))
                for own in value
                if name not in own
            )
            for name in names
        ]
    )


def by_the_members_methods(model, rows, output=0):
    """What a wide table gets, for which no set of columns is tried."""
    predictor = model.best_estimator_
    background = PreparedRows.of(predictor, model.background_)
    explainer = Explainer(predictor, PreparedRows.of(predictor, rows), background, Limits())
    found = explainer.contributions(torch.full((len(rows), 1), output), most_enumerated=0)
    return pd.DataFrame(found[:, 0].numpy(), columns=explainer.players)[list(rows)].to_numpy()


def check(model, predict, rows, tolerance, output=None):
    """``explain`` is exact, and the members' methods sum up and come within ``tolerance``."""
    expected = brute_force(predict, rows, model.background_)
    found, size = model.explain(rows, output=output), np.abs(expected).max()
    assert list(found) == [*rows, "baseline"]
    assert_allclose(found[list(rows)], expected, atol=1e-9 * size)
    assert_allclose(found.sum(axis=1), predict(rows), rtol=1e-9, atol=1e-12)
    index = 0 if output is None else model.classes_.tolist().index(output)
    quick = by_the_members_methods(model, rows, index)
    assert_allclose(quick.sum(1), expected.sum(1), atol=1e-9 * size)
    assert_allclose(quick, expected, atol=tolerance * size)


@pytest.mark.parametrize(
    ("models", "log_target", "tolerance"),
    [
        (["ridge"], False, 1e-9),
        (["ridge"], True, 0.03),
        (TREES | {"ridge": None}, False, 1e-9),
        (TREES | {"ridge": None}, True, 0.05),
        ({"forest": {"n_estimators": 4}}, False, 1e-9),
        ({"mine": ExtraTreesRegressor(4, random_state=0)}, True, 0.15),
    ],
)
def test_numbers_get_their_shapley_values(random, models, log_target, tolerance):
    X, y = table(random)
    model = fitted(X, y, models, log_target=log_target)
    check(model, model.predict, X[8:11], tolerance)


@pytest.mark.parametrize(
    ("models", "classes"),
    [(TREES | {"ridge": None}, 2), (TREES | {"ridge": None}, 3), (["tree"], 2), (["tree"], 3)],
)
def test_probabilities_get_their_shapley_values(random, models, classes):
    X, y = table(random)
    model = fitted(X, pd.qcut(y, classes, list("abc")[:classes]).astype(str), models)
    tolerance = 1e-9 if models == ["tree"] else 0.2
    check(model, lambda rows: model.predict_proba(rows)[:, 0], X[8:11], tolerance, "a")
    probabilities = model.predict_proba(X[:9])
    usual = probabilities[:, 1] if classes == 2 else probabilities.max(1)
    assert_allclose(model.explain(X[:9]).sum(axis=1), usual, atol=1e-12)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_sums_to_its_predictions_on_a_wider_table(random, family):
    X, y = table(random, 130)
    X = X.drop(columns="sold").assign(**{name: random.normal(size=len(X)) for name in "pqrs"})
    cases = [(y, {}), (y, {"log_target": True})]
    if family in ("poisson", "gamma", "tweedie"):
        cases = cases[:1]
    elif family == "ordinal":
        cases = [(pd.qcut(y, 3, False), {})]
    for target, options in cases:
        model = fitted(X, target, [family], **options)
        expected = (
            model.predict_proba(X[:3]).max(1) if family == "ordinal" else model.predict(X[:3])
        )
        assert_allclose(model.explain(X[:3]).sum(axis=1), expected, rtol=1e-8)


def test_built_features_count_for_the_columns_that_they_are_made_from(random):
    X, y = table(random)
    X["id"] = [f"H{number:05}" for number in range(len(X))]
    features = FeatureBuilder(
        dates={"sold": ["month"]},
        formulas={"wear": "area * age", "season": "`sold month` - 6"},
        indicators={"grand": "wear > 0 and roof == 'tile'"},
        drop=["age", "sold"],
    )
    clean = TableCleaner(orders={"roof": ["reed", "slate", "tile"]})
    model = fitted(X, y, TREES, features=features)
    found = model.explain(X[8:11])
    assert list(found) == [*X, "baseline"]
    assert not found["id"].any()
    expected = brute_force(model.predict, X.iloc[8:11, :4], model.background_)
    assert_allclose(found.iloc[:, :4], expected, atol=1e-8)
    ordered = fitted(X.iloc[:, :4], y, ["ridge"], clean=clean)
    check(ordered, ordered.predict, X.iloc[8:11, :4], 1e-9)


def test_a_linear_model_gives_each_coefficient_times_the_distance_from_the_mean(random):
    X = random.lognormal(size=(500, 9)) * np.geomspace(0.01, 100, 9)
    slopes = random.normal(size=9) / X.std(0)
    model = fitted(X, 5 + X @ slopes, ["linear"])
    assert_allclose(model.coefficients_["coefficient"], [5, *slopes], rtol=1e-6)
    expected = np.c_[slopes * (X - X.mean(0)), np.full(500, 5 + X.mean(0) @ slopes)]
    assert_allclose(model.explain(torch.from_numpy(X)), expected, atol=1e-6)


def test_coefficients_rebuild_the_log_odds_of_the_positive_class(random):
    X, y = table(random)
    X, y = X[["area", "roof"]].fillna("none"), np.where(y > y.median(), "dear", "fair")
    model = fitted(X, y, ["ridge"], positive="dear")
    own = model.coefficients_["coefficient"]
    odds = own["(intercept)"] + own["area"] * X["area"] + own["roof=" + X["roof"]].to_numpy()
    assert_allclose(1 / (1 + np.exp(-odds)), model.predict_proba(X)[:, 0])
    assert list(model.coefficients_["column"]) == ["", "area", *["roof"] * 4]
    with pytest.raises(InputError, match="holds no linear model"):
        fitted(X, y, ["tree"]).coefficients_  # noqa: B018


def test_a_row_is_explained_alike_alone_in_a_long_table_and_after_loading(random, tmp_path):
    X, y = table(random, 300)
    X = X.assign(**{name: random.normal(size=len(X)) for name in "pqr"})
    model = fitted(X, y, TREES | {"polynomial": None})
    torchml.save(model, tmp_path / "model")
    alone = torchml.load(tmp_path / "model").explain(X.iloc[7].to_dict())
    assert_allclose(alone, model.explain(X[:40])[7:8], atol=1e-9)
    trees = fitted(X, y, TREES)  # whose values are tabled for many rows, and not for one
    assert_allclose(trees.explain(X[7:8]), trees.explain(X)[7:8], atol=1e-9)


def test_trees_with_too_many_players_on_a_path_go_by_the_method_for_any_model(random, monkeypatch):
    X, y = table(random)
    model = fitted(X, y, {"forest": {"n_estimators": 4}})
    monkeypatch.setattr(leaves, "_BITS", 2)
    check(model, model.predict, X[8:11], 0.1)


def test_a_background_of_ones_own_and_a_foreign_classifier(random):
    X, y = table(random)
    model = fitted(X, y > y.median(), {"mine": ExtraTreesClassifier(4, random_state=0)})
    expected = brute_force(lambda rows: model.predict_proba(rows)[:, 1], X[:2], X[20:30])
    assert_allclose(model.explain(X[:2], background=X[20:30])[list(X)], expected, atol=1e-12)
    with pytest.raises(InputError, match="output is one of 'False', 'True'"):
        model.explain(X[:2], output="maybe")


@pytest.mark.slow
def test_the_background_is_like_the_table_and_holds_none_of_its_rows(random):
    X = pd.DataFrame(
        random.normal(size=(900, 3)) @ [[1, 1, 0], [0, 1, 0], [0, 0, 1]], None, [*"abc"]
    )
    X["note"] = [" ".join(random.choice(WORDS, 12)) for _ in X.index]
    model = fitted(X, X["a"] * X["b"] + X["note"].str.count("good"), TREES)
    made_up, numbers = model.background_, X[[*"abc"]]
    assert_allclose(made_up[[*"abc"]].mean(), numbers.mean())
    assert_allclose(made_up[[*"abc"]].corr(), numbers.corr(), atol=0.08)
    assert not np.isin(made_up[[*"abc"]], numbers).any()
    assert not any(note.encode() in to_bytes(model) for note in X["note"][:20])
    assert_allclose(model.explain(X[:4]).sum(axis=1), model.predict(X[:4]))


def test_exposure_several_targets_and_forecasts_sum_up_too(random):
    X, y = table(random)
    years = pd.Series(random.uniform(0.5, 2, len(X)), name="years")
    options = {"folds": 2, "effort": "quick"}
    counts = AutoModel(models=["poisson"], **options).fit(X, y.round(), exposure=years)
    rows = X.assign(years=years)[:5]
    assert_allclose(counts.explain(rows).sum(axis=1), counts.predict(rows))
    both = fitted(X, pd.DataFrame({"price": y, "rent": X["area"]}), TREES | {"ridge": None})
    found = both.explain(X[:5])
    assert_allclose(found.T.groupby(level=0).sum().T, both.predict(X[:5]))
    assert_allclose(both.explain(X[:5], output="rent"), found["rent"])
    days = pd.DataFrame({"day": pd.date_range("2024", periods=150)})
    sold = pd.Series(random.normal(size=150).cumsum(), name="sold")
    forecast = AutoModel(models=["ridge"], horizon=5, select="ridge", **options)
    forecast.fit(days[:-5], sold[:-5], time=days["day"][:-5])
    found = forecast.explain(days[-5:])
    assert list(found) == ["day", "sold", "baseline"]
    assert_allclose(found.sum(axis=1), forecast.predict(days[-5:]))
    first = pd.DataFrame(top_reasons(forecast.best_estimator_, days[-5:], found, 2)).iloc[0]
    cells = {first[f"reason_{place}"]: first[f"reason_{place}_value"] for place in (1, 2)}
    assert cells == {"day": "2024-05-25", "sold": "(earlier values)"}


def test_top_reasons_are_the_largest_contributions_with_their_cells():
    X = pd.DataFrame({"baseline": np.arange(60) % 7 * 1.5, "kind": ["a", "b", "b"] * 20})
    model = fitted(X, 2 * X["baseline"] - 9 * (X["kind"] == "a"), ["linear"], task="regression")
    rows = pd.DataFrame({"baseline": [9, 4.5], "kind": ["b", "a"]})
    found = pd.DataFrame(top_reasons(model.best_estimator_, rows, model.explain(rows), 5))
    assert found["reason_1"].tolist() == ["baseline (column)", "kind"]
    assert found["reason_1_value"].tolist() == ["9", "a"]
    assert found["reason_2_contribution"][0] == pytest.approx(9 * 7 / 20)  # of 20 rows, 7 are "a"
    assert found.shape == (2, 6)
