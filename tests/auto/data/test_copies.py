import numpy as np
import pandas as pd
import pytest

import torchml
from tests.auto.experiments import experiment_of
from torchml import AutoModel


def noise(seed, rows=60, times=3):
    """Rows of noise, each some ``times`` under IDs of its own, and the original of each."""
    random = np.random.default_rng(seed)
    original = random.permutation(np.arange(rows).repeat(times))
    X = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))
    X["shop"] = random.integers(0, rows // 3, rows).astype(str).astype(object) + "x"
    X = X.iloc[original].reset_index(drop=True).assign(id=np.arange(len(original)))
    return X, random.normal(size=rows)[original], original


def sides(experiment):
    test = np.setdiff1d(np.arange(len(experiment.table)), experiment.train)
    return [(experiment.train, test), *((fold.train, fold.test) for fold in experiment.folds)]


@pytest.mark.parametrize("role", [None, "groups", "time"])
@pytest.mark.parametrize("classify", [False, True])
def test_no_split_parts_copies_and_the_inner_ones_are_told(role, classify):
    X, y, original = noise(0, times=2)
    keys = np.arange(len(y))
    if role == "groups":  # pairs of originals, of which a few have a copy in another group
        keys = np.where(keys < 5, 100, original // 2)
    experiment = experiment_of(X, y > 0 if classify else y, **{role: keys} if role else {})
    for train, test in sides(experiment):
        assert len(test) and not set(original[train]) & set(original[test])
        assert role != "groups" or not set(keys[train]) & set(keys[test])
    groups = experiment.dataset.groups
    assert groups.is_time == (role == "time")
    assert pd.Series(groups.codes).groupby(original).nunique().max() == 1


def test_rows_that_are_equal_by_chance_are_split_as_any_others(random):
    X = pd.DataFrame(random.integers(0, 3, (300, 3))).assign(id=np.arange(300))
    assert experiment_of(X, X[0] + random.integers(0, 2, 300) > 1).dataset.groups is None


def test_a_class_that_one_category_holds_is_not_one_row(random):
    X = pd.DataFrame({"kind": random.integers(0, 3, 300)})
    y = np.where(X["kind"] == 0, 2, 0) * random.integers(0, 2, 300)
    assert experiment_of(X, np.where(y, y, random.integers(0, 2, 300))).dataset.groups is None


def test_rows_that_recur_at_every_time_keep_their_times(random):
    X, y = np.tile(random.normal(size=(20, 3)), (10, 1)), np.tile(random.normal(size=20), 10)
    with pytest.warns(torchml.LeakageWarning, match="recur over time"):
        assert len(experiment_of(X, y, time=np.arange(200) // 20).train) == 160


def test_training_rows_make_way_for_the_test_rows_that_they_copy():
    X, y, original = noise(0)
    with pytest.warns(torchml.DataWarning, match="only the last fit uses those training rows"):
        model = AutoModel(models=["ridge"], folds=2).fit(X[30:], y[30:], test_data=(X[:30], y[:30]))
    apart = (~np.isin(original[30:], original[:30])).sum()
    assert model.summary_["rows"] == {"train": apart, "test": 30}
    assert model.summary_["refitted_on_rows"] == 150
    with pytest.warns(torchml.LeakageWarning, match="say nothing of new rows"):
        model.fit(X, y, test_data=(X, y))


def test_encodings_are_compared_without_the_help_of_copies():
    X, y, _ = noise(0)
    found = torchml.compare_encodings(X.drop(columns="id"), y, encodings="ordinal", models="knn")
    assert found.results["score"].max() < 0.1


@pytest.mark.parametrize(
    ("seed", "models", "role"),
    [
        (0, ["knn", "tree"], None),
        pytest.param(1, "all", None, marks=pytest.mark.slow),
        pytest.param(2, "all", "groups", marks=pytest.mark.slow),
        pytest.param(3, "all", "time", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("classify", [False, True])
def test_on_noise_no_family_beats_chance(seed, models, role, classify):
    X, y, _ = noise(seed, rows=400 if models == "all" else 200)
    shop = pd.factorize(X["shop"])[0]
    if role == "groups":
        y = y + 3 * np.random.default_rng(seed).normal(size=len(y))[shop]
    roles = {"groups": {"groups": shop}, "time": {"time": X["id"]}, None: {}}[role]
    model = AutoModel(models=models, folds=3, random_state=seed)
    model.fit(X, y > 0 if classify else y, **roles)
    assert not any(own["beats_baseline"] for own in model.summary_["verdict"]["families"])
    scores = model.leaderboard_[["cv_score", "test_score"]].to_numpy()
    assert scores.max() < (0.7 if classify else 0.15)
