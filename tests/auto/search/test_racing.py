"""Which candidates get every fold, and how far a penalty path goes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import torchml
from tests.auto.experiments import experiment_of
from torchml.auto.search.custom import read_families
from torchml.auto.search.planning import plan_searches
from torchml.auto.search.tuning import tune


def raced(X, y, models, **options):
    experiment = experiment_of(X, y, models=models, test_size=0, **options)
    searches = plan_searches(experiment, read_families(models, experiment.level))
    return experiment, tune(experiment, searches)


def test_a_loser_stops_after_the_screening_folds_but_each_family_s_best_has_them_all(random):
    X = random.normal(size=(4000, 2))
    y = np.sin(3 * X[:, 0]) + 0.3 * random.normal(size=4000)
    depths = torchml.DecisionTreeRegressor(), {"max_depth": [1, 2, 5, 6, 7]}
    _, store = raced(X, y, {"ridge": None, "depths": depths}, folds=5)
    assert list(store.screening) == [3, 4]
    assert [len(store.trials(key)) for key in store.tried("depths")] == [2, 2, 5, 5, 5]
    assert len(store.trials(store.best("ridge"))) == 5


@pytest.mark.parametrize(("noise", "scale"), [(30, 1), (1, 1), (1e-4, 1e-3)])
def test_a_path_widens_to_the_best_penalty_and_stops_past_it(noise, scale, random):
    X = random.normal(size=(200, 1)) + scale * random.normal(size=(200, 8))
    y = (X[:, 0] - X[:, 1]) / scale + noise * random.normal(size=200)
    experiment, store = raced(X, y, ["ridge"], folds=4)
    alphas = [own["alpha"] for own in store["ridge"].search.params]
    folds = [(own.train, own.test) for own in experiment.folds]
    whole = GridSearchCV(Ridge(), {"alpha": alphas}, cv=folds).fit(X / X.std(0), y)
    (found,) = store.scores([store.best("ridge")], store.every_fold).values()
    assert found == pytest.approx(whole.best_score_, abs=2e-3)
    assert len(store.tried("ridge")) < len(alphas)


def test_a_booster_keeps_the_rounds_of_its_screening_folds_in_every_later_fit(random):
    X = random.normal(size=(300, 3))
    y = X[:, 0] + random.normal(size=300)
    model = torchml.AutoModel(models=["boosting"], effort="quick").fit(X, y)
    params = model.summary_["leaderboard"][0]["params"]
    assert 5 < params["n_estimators"] < 400
    assert model.best_estimator_[-1].n_iter_ == params["n_estimators"]


@pytest.mark.parametrize(("levels", "is_tried"), [(2000, False), (150, True)])
def test_embeddings_are_tried_only_on_levels_that_recur(levels, is_tried, random):
    codes = random.integers(levels, size=3000)
    X = pd.DataFrame({"id": np.char.add("u", codes.astype(str)), "x": random.normal(size=3000)})
    experiment = experiment_of(X, X["x"] + random.normal(size=3000))
    search = plan_searches(experiment, read_families(["ridge"], experiment.level))["ridge"]
    used = [own.estimator[0].encoders["id"] for own in search.candidates]
    assert used[0] == "target" and ("ids" in used) == is_tried
    asked = experiment_of(X, X["x"], encoders={"id": "ids"})
    search = plan_searches(asked, read_families(["ridge"], asked.level))["ridge"]
    assert {own.estimator[0].encoders["id"] for own in search.candidates} == {"ids"}


@pytest.mark.slow
def test_noise_is_seldom_said_to_beat_the_baseline():
    claims = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(200, 8)), random.normal(size=200)
        model = torchml.AutoModel(folds=5, test_size=0).fit(X, y > 0 if seed % 2 else y)
        claims += model.summary_["verdict"]["beats_baseline"]
    assert claims <= 2
