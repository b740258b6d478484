import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict

from tests.auto.experiments import experiment_of
from torchml import AutoModel, ScoreWarning


@pytest.mark.parametrize("metric", ["r2", "rmse"])
def test_small_folds_give_the_r2_of_all_out_of_fold_predictions(random, metric):
    X = random.normal(size=(30, 2))
    y = X[:, 0] + random.normal(0, 0.5, 30)
    folds = [(own.train, own.test) for own in experiment_of(X, y, folds=10, test_size=0).folds]
    best = AutoModel(models=["linear"], metric=metric, test_size=0).fit(X, y).summary_
    expected = r2_score(y, cross_val_predict(LinearRegression(), X, y, cv=folds))
    assert best["leaderboard"][0]["scores"]["r2"]["cv_score"] == pytest.approx(expected)


def test_a_fold_whose_target_does_not_vary_is_scored_too(random):
    y = np.r_[np.zeros(297), 0.5, 1.5, 2.5]
    assert len(experiment_of(random.normal(size=(300, 1)), y, folds=10, test_size=0).folds) == 10


@pytest.mark.parametrize("metric", ["pearson", "f1"])
def test_a_metric_that_cannot_be_pooled_gets_larger_folds(random, metric):
    X, y = random.normal(size=(40, 1)), random.normal(size=40)
    with pytest.warns(ScoreWarning, match="so they were cut into 3"):
        experiment = experiment_of(X, y > 0 if metric == "f1" else y, folds=10, metric=metric)
    assert min(len(fold.test) for fold in experiment.folds) >= 10


def test_a_rare_class_gets_fewer_folds_that_score_every_row(random):
    experiment = experiment_of(random.normal(size=(100, 1)), np.arange(100) < 5, folds=10)
    assert [len(fold.test) for fold in experiment.folds] == [20] * 4
