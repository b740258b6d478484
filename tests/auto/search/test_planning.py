import numpy as np
import pandas as pd
import pytest

from torchml import AutoModel
from torchml.auto.search.families import registry
from torchml.core.errors import InputError

FOR_NUMBERS = ["bayesian", "stepwise", "poisson", "polynomial"]


def fit(X, y, models, **options):
    model = AutoModel(models=models, folds=3, **options).fit(X, y)
    left_out = [note for note in model.summary_["warnings"] if note.startswith("Left out")]
    return model.leaderboard_.set_index("model"), " ".join(left_out)


@pytest.mark.slow
def test_each_family_wins_on_the_target_that_it_is_made_for(random):
    X = random.normal(size=(300, 2))
    targets = {
        "poisson": random.poisson(np.exp(2 + X[:, 0])),
        "polynomial": X[:, 0] * X[:, 1] + 0.3 * random.normal(size=300),
        "tree": 1.0 * (X[:, 0] > 0) + 0.1 * random.normal(size=300),
    }
    for name, y in targets.items():
        board, _ = fit(X, y, [*FOR_NUMBERS, "tree", "knn"])
        assert board.index.drop("ensemble")[0] == name


def test_all_runs_what_suits_and_says_why_not_the_rest(random, monkeypatch):
    some = {name: registry.FAMILIES[name] for name in [*FOR_NUMBERS, "ordinal", "knn", "mlp"]}
    monkeypatch.setattr(registry, "FAMILIES", some)
    X = random.normal(size=(60, 12))
    board, notes = fit(X, X[:, 0], "all")
    assert set(board.index) == {"bayesian", "stepwise", "knn", "ensemble", "baseline"}
    for said in (
        "poisson. It needs a target of zero or more",
        "ordinal. It needs",
        "makes 90 terms",
        "mlp. A network",
    ):
        assert said in notes


def test_ordinal_takes_its_order_from_numbers_or_a_categorical(random):
    X = random.normal(size=(200, 2))
    codes = np.digitize(2 * X[:, 0] + random.logistic(size=200), [-1, 1])
    named = pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True)
    for y in (codes, named, np.array(["2.5", "9", "10"])[codes]):
        board, notes = fit(X, y, ["ordinal", "bayesian"])
        assert board["cv_score"]["ordinal"] < 0.9 and "The target is classes" in notes
    with pytest.raises(InputError, match="None of the models.*no known order"):
        fit(X, list(named), ["ordinal"])


def test_families_that_take_no_sparse_rows_get_dense_ones(random):
    X = pd.DataFrame(random.integers(0, 40, (400, 8)).astype(str)).add_prefix("c")
    X["size"] = random.normal(size=400)
    model = AutoModel(models=["bayesian"], folds=2).fit(X, 5 * X["size"] + random.normal(size=400))
    assert model.leaderboard_["cv_score"][0] > 0.9 and len(model.best_estimator_[-1].coef_) > 256
