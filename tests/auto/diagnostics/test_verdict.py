"""What the summary says about a leaderboard."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from tests.auto.experiments import experiment_of
from torchml import AutoModel, read_table
from torchml.auto.diagnostics.leaks import find_leaks


def summary_of(X, y, test_data=None, **options):
    model = AutoModel(**{"models": ["ridge"], "folds": 5} | options)
    return model.fit(X, y, test_data=test_data).summary_


def warned(summary, words):
    return any(words in warning for warning in summary["warnings"])


def assert_nothing_beats_the_baseline(seed, classes, **options):
    random = np.random.default_rng(seed)
    y = random.integers(0, classes, 150) if classes else random.normal(size=150)
    summary = summary_of(random.normal(size=(150, 6)), y, **options)
    assert summary["verdict"]["text"].startswith("Nothing beats the baseline")
    assert not any(family["beats_baseline"] for family in summary["verdict"]["families"])
    assert warned(summary, "No model beat the baseline")


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(own, marks=pytest.mark.slow) for own in (1, 2))]
)
@pytest.mark.parametrize("classes", [0, 2])
def test_on_pure_noise_nothing_beats_the_baseline(seed, classes):
    assert_nothing_beats_the_baseline(seed, classes, models=["linear", "ridge"])


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "classes"), [(3, 0), (4, 2), (5, 3)])
def test_on_pure_noise_no_default_family_beats_the_baseline(seed, classes):
    assert_nothing_beats_the_baseline(seed, classes, models=None)


def test_guessing_does_not_beat_the_baseline_by_a_metric_that_rewards_it(random):
    X, y = random.normal(size=(300, 6)), random.integers(0, 3, 300)
    summary = summary_of(X, y, models=["linear"], metric="f1_macro")
    assert summary["leaderboard"][0]["cv_score"] > 1.5 * summary["leaderboard"][1]["cv_score"]
    assert summary["verdict"]["text"].startswith("Nothing beats the baseline")
    assert warned(summary, "random guesses")


@pytest.fixture
def line(random):
    X = random.normal(size=(300, 3))
    return X, X[:, 0] + random.normal(0, 0.5, 300)


def test_a_sound_model_gets_a_clean_verdict(line):
    summary = summary_of(*line, metric="mae")
    row, family = summary["leaderboard"][0], summary["verdict"]["families"][0]
    assert summary["warnings"] == []
    assert family["ranks"] == {"mae": 1, "r2": 1, "rmse": 1}
    assert family["test_minus_cv"] == pytest.approx(row["test_score"] - row["cv_score"])
    assert family["train_minus_cv"] == pytest.approx(row["train_score"] - row["cv_score"])
    assert [family[key] for key in ("consistent", "overfits", "beats_baseline")] == [1, 0, 1]


@pytest.mark.parametrize("given", [{}, {"groups": np.arange(300) // 5}, {"time": np.arange(300)}])
def test_two_folds_can_confirm_a_clear_lead(line, given):
    model = AutoModel(models=["ridge"], folds=2, metric="mean_squared_error").fit(*line, **given)
    assert model.summary_["verdict"]["beats_baseline"]


def test_a_test_score_far_off_does_not_agree_even_if_noise_explains_it(line):
    X, y = line
    summary = summary_of(X, y, (X[:2], X[:2, 0]), metric="mae")  # two lucky rows
    family = summary["verdict"]["families"][0]
    assert (family["consistent"], family["close"]) == (True, False)
    assert "better than in cross-validation, which chance can explain" in summary["verdict"]["text"]


def test_a_small_tree_that_loses_a_little_is_not_overfitting(data):
    X = read_table(data / "winequality-white.csv")
    summary = summary_of(X.drop(columns="quality"), X["quality"], models=["tree"], folds=3)
    assert not any(family["overfits"] for family in summary["verdict"]["families"])


@pytest.mark.slow
def test_like_models_are_within_noise_and_a_clear_winner_is_not(line):
    X, y = line
    assert warned(summary_of(X, y, models=["linear", "ridge"]), "may be just as good")
    bent = summary_of(X, np.abs(X[:, 0]) + y / 9, models=["ridge", "forest"])
    assert bent["verdict"]["beats_runner_up"]
    assert not warned(bent, "runner-up")


def test_overfitting_is_warned_of(random):
    X = random.normal(size=(100, 45))
    summary = summary_of(X, 2 * X[:, 0] + random.normal(size=100), models=["linear"])
    assert warned(summary, "'linear' is overfitting")


def test_test_rows_of_another_kind_are_inconsistent(line):
    X, y = line
    summary = summary_of(X[:200], y[:200], (X[200:], y[200:] + 2))
    assert summary["verdict"]["families"][0]["consistent"] is False
    assert warned(summary, "test rows may differ")


def test_selecting_by_test_score_says_that_it_flatters(line):
    X, y = line
    summary = summary_of(X[:200], y[:200], (X[200:], -y[200:]), select="test")
    assert [row["model"] for row in summary["leaderboard"]] == ["baseline", "ridge"]
    assert warned(summary, "flatters")


def leaks_of(X, y, **given):
    return find_leaks(experiment_of(X, y, **given))


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (lambda t: np.exp(5 * t.a), [["a"]]),
        (lambda t: t.kind.map({"p": "yes", "q": "no", "r": "yes"}), [["kind"]]),
        (lambda t: t.patchy.isna(), [["patchy"]]),
        (lambda t: t.a + t.b - 2 * t.c, [["a", "b", "c"]]),
        (lambda t: t.near_a - t.a, [["a", "near_a"]]),
        (lambda t: t.b * t.c**2, [["b", "c"]]),
        (lambda t: t.b + t.patchy.fillna(9), [["b", "patchy"]]),
        (lambda t: t.b + t.c > 2.2, [["b", "c"]]),
        (lambda t: t.b + t.c + np.sin(t.index) / 3, []),
        (lambda t: t.b + t.c + np.sin(t.index) / 3 > 2.2, []),
        (lambda t: np.sin(t.index) + t.spike, []),
    ],
)
def test_columns_that_give_the_target_away_are_named(target, expected, random):
    X = pd.DataFrame(random.lognormal(0, 0.5, (600, 4)), columns=["a", "b", "c", "patchy"])
    X["patchy"] = X["patchy"].mask(random.random(600) < 0.2)
    X["near_a"] = X["a"] + random.normal(0, 0.2, 600)
    X["kind"], X["id"] = random.choice(list("pqr"), 600), [f"n{row}" for row in X.index]
    X["spike"] = 1e6 * (X.index < 3)
    assert leaks_of(X, target(X)) == expected


def test_a_column_that_only_tells_the_group_or_the_time_is_no_leak_once_split_by(random):
    groups = np.arange(1200) // 200
    X, y = random.normal(size=(6, 1))[groups], random.normal(size=6)[groups]
    assert (leaks_of(X, y), leaks_of(X, y, groups=groups)) == ([["x0"]], [])
    time = np.arange(300.0)
    X, y = time[:, None], np.sin(time / 40)
    assert (leaks_of(X, y), leaks_of(X, y, time=time)) == ([["x0"]], [])


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_an_easy_table_is_no_leak(name):
    assert leaks_of(*getattr(datasets, f"load_{name}")(return_X_y=True)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        ("bike_hour.csv.gz", "cnt", [["casual", "registered"]]),
        ("AmesHousing.tsv.gz", "SalePrice", []),
        ("california_housing.csv.gz", "median_house_value", []),
    ],
)
def test_leaks_in_real_files(name, target, expected, data):
    X = read_table(data / name)
    summary = summary_of(X.drop(columns=target), X[target], folds=2)
    assert summary["verdict"]["leaks"] == expected
    assert warned(summary, "'casual', 'registered' together give") == bool(expected)


def test_a_model_that_the_user_names_is_compared_with_the_best(line):
    summary = summary_of(*line, models={"tree": {"max_depth": 1}, "ridge": None}, select="tree")
    text = summary["verdict"]["text"]
    assert text.startswith("You chose tree, which clearly beats the baseline. It is 0.")
    assert "which chance cannot explain" in text
    assert not warned(summary, "runner-up")


def test_periods_that_differ_are_not_taken_for_overfitting(random):
    X = random.normal(size=(600, 2))
    # The training rows as a whole vary far more than most periods do, so their R² is higher.
    y = X[:, 0] * np.where(np.arange(600) // 100 == 4, 9, 1) + random.normal(size=600)
    X[:, 0] *= np.where(np.arange(600) // 100 == 4, 9, 1)
    model = AutoModel(models=["linear"], folds=4, test_size=1 / 6).fit(X, y, time=np.arange(600))
    family = model.summary_["verdict"]["families"][0]
    assert family["train_minus_cv"] > 0.3 * model.leaderboard_["train_score"][0]
    assert not family["overfits"]


def test_a_leak_of_any_target_is_found_but_a_forecasts_own_past_is_none(random):
    X = pd.DataFrame(random.normal(size=(300, 3)), columns=[*"abc"]).assign(day=np.arange(300))
    Y = pd.DataFrame({"noise": random.normal(size=300), "twice": 2 * X["b"]})
    assert find_leaks(experiment_of(X, Y)) == [["b"]]
    wave = pd.Series(np.tile(random.normal(size=7), 43)[:300], name="sold")
    assert find_leaks(experiment_of(X, wave, time=X["day"], horizon=3)) == []
