import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import clone

import torchml
from tests.auto.experiments import experiment_of
from torchml import AutoModel, RandomForestRegressor, cross_validate
from torchml.core.errors import InputError

SCORES = ["cv_score", "cv_std", "train_score"]


def quick(**options):
    return AutoModel(**{"models": ["lasso", "tree"], "folds": 3} | options)


def held_out(rows):
    train = experiment_of(np.zeros((rows, 1)), np.arange(rows) / 2).train
    return train, np.setdiff1d(np.arange(rows), train)


def test_the_test_rows_decide_nothing(houses):
    X, y = houses
    spoilt_X, spoilt_y, test = X.copy(), y.copy(), held_out(len(y))[1]
    spoilt_y.iloc[test] *= -5
    spoilt_X.iloc[test, X.columns.get_loc("area")] = 1e5
    clean, spoilt = quick().fit(X, y).leaderboard_, quick().fit(spoilt_X, spoilt_y).leaderboard_
    pd.testing.assert_frame_equal(*(b[["model", "params", *SCORES]] for b in (clean, spoilt)))
    assert (spoilt["test_score"] < 0).all()


@pytest.mark.parametrize("log_target", [False, True])
def test_scores_are_on_the_target_s_scale_and_the_winner_is_refitted(houses, log_target):
    X, y = houses
    model, (train, test) = quick(metric="mae", log_target=log_target).fit(X, y), held_out(len(y))
    assert model.leaderboard_["cv_score"].is_monotonic_increasing
    again = clone(model.best_estimator_).fit(X.iloc[train], y.iloc[train])
    expected = metrics.mean_absolute_error(y.iloc[test], again.predict(X.iloc[test]))
    assert model.leaderboard_["test_score"][0] == pytest.approx(expected)
    assert_allclose(model.predict(X), again.fit(X, y).predict(X))
    forward, back = (np.log, np.exp) if log_target else (np.asarray, np.asarray)
    plain = clone(model.best_estimator_[:]).fit(X, forward(y))
    assert_allclose(model.best_estimator_.predict(X), back(plain.predict(X)))


def test_the_best_estimator_is_a_whole_model_that_saves_alone(houses, tmp_path):
    model = quick(models=["ridge"], log_target=True).fit(*houses)
    torchml.save(model.best_estimator_, tmp_path / "best")
    best = torchml.load(tmp_path / "best")
    assert_allclose(best.predict_interval(houses[0]), model.predict_interval(houses[0]))
    assert best.score(*houses) == pytest.approx(
        metrics.r2_score(houses[1], model.predict(houses[0]))
    )
    assert best[-1].coef_.shape == best[:-1].transform(houses[0]).shape[1:]


def test_fit_gives_each_warning_of_its_summary_once_and_by_kind(houses):
    X, y = houses[0].assign(half=houses[1] / 2), houses[1].mask(houses[1].index == 3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = quick(models=["ridge", "ordinal"], select="test")
        model.fit(X, y, input_warnings=[torchml.DataWarning("From the reader.")])
    assert ["From the reader.", *(str(own.message) for own in caught)] == model.summary_["warnings"]
    kinds = "DataWarning", "SearchWarning", "ScoreWarning", "LeakageWarning"
    assert [own.category.__name__ for own in caught[:4]] == list(kinds)
    assert {own.filename for own in caught} == {__file__}


def test_predict_warns_of_an_unseen_category(houses):
    model = quick(models=["ridge"]).fit(*houses)
    with warnings.catch_warnings(action="error"):
        model.predict(houses[0])
    with pytest.warns(torchml.DataWarning, match="'roof' was not seen in training: 2, the first"):
        model.predict(houses[0][:2].assign(roof="glass"))


@pytest.mark.parametrize("unit", [1e-4, pytest.param(1e4, marks=pytest.mark.slow)])
def test_search_ranges_follow_the_units_of_target_and_weights(houses, unit):
    X, y = houses
    models = ["lasso", "ridge", "elastic-net"]
    plain = quick(models=models).fit(X, y / 1e5)
    scaled = quick(models=models).fit(X, y / 1e5 * unit, np.full(len(y), unit))
    assert_allclose(*(m.leaderboard_["cv_score"] for m in (plain, scaled)), atol=5e-3)


def test_the_baseline_predicts_the_class_shares(random):
    y = np.repeat(["a", "b", "c"], [100, 50, 50])
    board = quick(models=["ridge"]).fit(random.normal(size=(200, 2)), y).leaderboard_
    baseline = board.set_index("model").loc["baseline"]
    assert baseline["train_score"] == baseline["test_score"] == pytest.approx(1.5 * np.log(2))


def test_groups_stop_a_model_from_recognising_them(random):
    groups = np.arange(400) // 10
    X, y = random.normal(size=(40, 2))[groups], random.normal(size=40)[groups]
    forest = quick(models=["forest"])
    X = X + random.normal(0, 1e-3, X.shape)  # or the rows of a group would be copies
    assert clone(forest).fit(X, y).leaderboard_["test_score"].max() > 0.8
    assert forest.fit(X, y, groups=groups).leaderboard_["test_score"].max() < 0.2


def test_folds_with_no_row_of_a_rare_class_are_left_out_with_a_note(random):
    y = np.arange(100) < 5
    summary = quick(folds=10).fit(random.normal(size=(100, 2)) + y[:, None], y).summary_
    assert summary["folds"] == 4
    assert "Only 4 of the 10 folds could be scored: class 'True' has 4" in summary["warnings"][0]


def test_infinity_leaves_out_the_linear_families_with_a_note(houses):
    X, y = houses
    model = quick().fit(X.assign(ratio=np.where(X["area"] > 200, np.inf, 1)), y)
    assert set(model.leaderboard_["model"]) == {"tree", "baseline"}
    assert "Column 'ratio' holds infinity" in model.summary_["warnings"][0]


@pytest.mark.parametrize(
    ("usual", "odd", "note"),
    [
        (lambda row: None, "pool", None),
        (lambda row: f"{row % 12 + 1:02}/03/2024", "25/03/2024", None),
        (str, "07", "looks like numbers, but row 5 holds the text '07'"),
        (lambda row: f"{2000 + row}-01-13", "unknown", None),  # which spells a gap
        (lambda row: f"{2000 + row}-01-13", "soon", "looks like dates, but row 5"),
        (lambda row: "unknown" if row == 2 else row / 2, "n.k.", "row 5 holds the text 'n.k.'"),
    ],
)
@pytest.mark.slow
def test_one_odd_cell_gives_every_fold_the_same_kind_of_column(usual, odd, note, houses):
    assert_odd_cell_is_harmless(usual, odd, note, houses)


def test_a_cell_of_text_among_numbers_is_named(houses):
    note = "looks like numbers, but row 5 holds the text 'n.k.'"
    assert_odd_cell_is_harmless(lambda row: row / 2, "n.k.", note, houses)


def assert_odd_cell_is_harmless(usual, odd, note, houses):
    X, y = houses[0].reset_index(drop=True), houses[1]
    X["odd"] = pd.Series([odd if row == 5 else usual(row) for row in X.index], dtype=object)
    notes = [note for note in quick().fit(X, y).summary_["warnings"] if "runner-up" not in note]
    assert note in notes[0] if note else not notes
    assert cross_validate(RandomForestRegressor(10), X, y)["test_score"].min() > 0


def test_a_crowded_first_time_leaves_the_later_folds_their_rows(random):
    X, time = random.normal(size=(120, 1)), np.r_[np.zeros(60), 1:61]
    board = quick(models=["linear"], folds=10).fit(X, 2 * X[:, 0], time=time).leaderboard_
    assert board["cv_score"][0] == pytest.approx(1)


@pytest.mark.slow
def test_it_can_be_cross_validated_before_it_knows_its_task(houses):
    X, y = houses[0], houses[1] > houses[1].median()
    assert cross_validate(quick(), X, y, scoring="roc_auc", cv=2)["test_score"].min() > 0.8


@pytest.mark.slow
def test_progress_only_rises_and_ends_at_one(houses):
    seen = []
    AutoModel(folds=2).fit(*houses, progress=seen.append)
    assert np.diff(seen).min() > -1e-12
    assert seen[-1] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["bosting"]}, "Did you mean 'boosting'"),
        ({"models": {"forest": {"max_depth": [3]}}}, "max_depth of 'forest' takes one value"),
        ({"log_target": "no"}, "True or False"),
        ({"metric": "roc_auc"}, "does not suit regression"),
        ({"folds": 1}, "folds must be a whole number of at least 2"),
        ({"folds": 150}, "Too few rows"),
        ({"test_size": 1}, "test_size must be"),
        ({"task": "classification"}, "at most 100 classes"),
        ({"positive": "yes"}, "only when there are two classes"),
    ],
)
def test_a_wrong_option_is_named(options, message, houses):
    with pytest.raises(InputError, match=message):
        quick(**options).fit(*houses)


def test_arguments_of_fit_are_checked_before_the_search(houses, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="no writable folder"):
        quick().fit(*houses, checkpoint_dir=tmp_path / "file" / "kept", progress=pytest.fail)
    with pytest.raises(InputError, match="test_data takes"):
        quick().fit(*houses, test_data=(*houses, None, houses[1]))


def test_by_a_poisson_metric_only_models_that_predict_above_zero_compete(random):
    X = random.normal(size=(150, 2))
    y = random.poisson(np.exp(X[:, 0]))
    model = AutoModel("regression", "poisson_deviance", folds=2).fit(X, y)
    assert set(model.leaderboard_["model"]) == {"poisson", "boosting", "ensemble", "baseline"}
    model.set_params(models=["boosting", "ridge"]).fit(X, y)
    assert model.best_estimator_[-1].loss == "poisson"
    assert model.predict(3 * X).min() > 0
    with pytest.raises(InputError, match="goes down to -1"):
        model.fit(X, y - 1)


def test_a_saved_model_holds_no_target_unless_it_says_so(random, tmp_path):
    X = random.normal(size=(100, 2))
    y = X[:, 0] + random.normal(0, 0.2, 100)
    for family in ("ridge", "knn"):
        model = quick(models=[family]).fit(X, y)
        torchml.save(model, tmp_path / family)
        content = (tmp_path / family).read_bytes()
        holds = any(own.tobytes() in content for own in [*y, *y.astype(np.float32)])
        says = any("holds its training rows" in own for own in model.summary_["warnings"])
        assert holds == says == (family == "knn")


def test_a_frame_of_separately_added_columns_gives_no_warning_from_pandas(random):
    X = pd.concat([pd.Series(random.normal(size=60), name=f"c{n}") for n in range(120)], axis=1)
    with warnings.catch_warnings(action="ignore"):
        for name in list(X):
            X[name] = X.pop(name)
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", pd.errors.PerformanceWarning)
        model = AutoModel(models=["ridge"], folds=2).fit(X, X["c0"] + random.normal(size=60))
        assert model.predict(X).shape == (60,)


def test_categories_in_a_tensor_give_the_model_of_the_same_array(random):
    X = np.c_[random.integers(6, size=200), random.normal(size=200)]
    y = X[:, 0] % 2 + 0.1 * random.normal(size=200)
    model = AutoModel(models=["ridge", "tree"], folds=2, categorical=[0])
    expected = model.fit(X, y).predict(X)
    found = model.fit(torch.tensor(X), torch.tensor(y)).predict(torch.tensor(X))
    assert isinstance(found, torch.Tensor)
    np.testing.assert_allclose(found, expected, atol=1e-9)
