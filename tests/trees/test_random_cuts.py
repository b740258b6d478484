"""``extra_trees`` and ``random_strength``."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import ensemble
from sklearn.datasets import make_friedman1

from torchml import GradientBoostingRegressor, InputError, RandomForestRegressor

STUMPS = {"n_estimators": 900, "max_depth": 1, "bootstrap": False, "extra_trees": True}


def left_counts(model):
    """The rows on the left of each tree's first split."""
    forest = model.state_.forest
    return forest.count[forest.starts[:-1] + 1].numpy()


@pytest.mark.parametrize("kind", [float, str])
def test_every_cut_is_as_likely_as_any_other(kind):
    X = pd.DataFrame({"x": np.arange(10).astype(kind)})
    counts = np.bincount(left_counts(RandomForestRegressor(**STUMPS).fit(X, np.arange(10) ** 2)))
    assert counts[0] == 0 and len(counts) == 10
    assert stats.chisquare(counts[1:]).pvalue > 0.01


def test_a_forest_of_them_scores_like_scikit_learn():
    X, y = make_friedman1(800, 6, random_state=0)
    models = RandomForestRegressor(40, bootstrap=False, extra_trees=True)
    models = models, ensemble.ExtraTreesRegressor(40, random_state=0)
    ours, theirs = (model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for model in models)
    assert ours == pytest.approx(theirs, abs=0.015)


def test_random_strength_keeps_a_clear_cut_and_draws_the_weak_ones(random):
    X, noise = np.arange(200)[:, None], random.normal(size=200)

    def cuts(y, strength):
        model = GradientBoostingRegressor(
            n_estimators=20, learning_rate=1e-9, max_depth=1, min_samples_leaf=1, subsample=1
        )
        model.set_params(random_strength=strength, l2_regularization=0)
        return set(left_counts(model.fit(X, y)))

    assert len(cuts(noise, 0)) == 1 and len(cuts(noise, 15)) > 12
    assert cuts(noise + 9 * (X[:, 0] >= 70), 0) == {70}
    assert {70} <= cuts(noise + 9 * (X[:, 0] >= 70), 15) <= set(range(62, 79))


@pytest.mark.parametrize("option", [{"extra_trees": "yes"}, {"random_strength": -1}])
def test_a_bad_value_is_refused(option):
    with pytest.raises(InputError, match=next(iter(option))):
        GradientBoostingRegressor(**option).fit([[0], [1]], [0, 1])
