"""Exposure reaches the fits, the held-out rows, the predictions and the scores of a run."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import torchml
from torchml.base.data.inputs import read_target
from torchml.base.engine import Candidate, Dataset, Outputs, Split, run_grid
from torchml.metrics.scoring import BY_NAME


@pytest.fixture
def claims(random):
    X, exposure = random.normal(size=(240, 2)), random.lognormal(0, 1, 240)
    return X, random.poisson(exposure * np.exp(X[:, 0])), exposure


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_run_scores_rates_times_exposure(batched, in_pipeline, claims):
    X, y, exposure = claims
    model = torchml.PoissonRegressor(alpha=0)
    model = make_pipeline(torchml.StandardScaler(), model) if in_pipeline else model
    dataset = Dataset(X, y, read_target(y, len(y), False), exposure=exposure)
    splits = [Split(*rows) for rows in KFold(3).split(X)]
    outputs = Outputs([BY_NAME["poisson_deviance"], BY_NAME["d2_poisson"]], predictions=True)
    found = run_grid(dataset, [Candidate(model)], splits, outputs, batched=batched).results[0]
    for split, result in zip(splits, found, strict=True):
        train, test = split.train, split.test
        oracle = linear_model.PoissonRegressor(alpha=0, tol=1e-10)
        oracle.fit(X[train], (y / exposure)[train], exposure[train])
        counts = oracle.predict(X[test]) * exposure[test]
        explained = oracle.score(X[test], (y / exposure)[test], exposure[test])
        assert_allclose(result.predictions[:, 0], counts, rtol=1e-3)
        expected = -metrics.mean_poisson_deviance(y[test], counts), explained
        assert_allclose(result.test_scores, expected, rtol=1e-3)


def test_rows_of_no_exposure_are_left_out_and_must_count_nothing(claims):
    X, y, exposure = claims
    model, unseen = torchml.PoissonRegressor(), np.where(y == 0, 0, exposure)
    found = torchml.cross_validate(model, X, y, params={"exposure": unseen})
    weighted = torchml.cross_validate(
        model, X, y, sample_weight=y > 0, params={"exposure": exposure}
    )
    assert_allclose(found["test_score"], weighted["test_score"])
    with pytest.raises(torchml.InputError, match=r"row \d+, \d+, has no exposure"):
        torchml.cross_validate(model, X, y, params={"exposure": np.where(y == 1, 0, exposure)})


def test_a_model_without_a_log_link_refuses_an_exposure(claims):
    X, y, exposure = claims
    with pytest.raises(torchml.InputError, match="Ridge takes no exposure"):
        torchml.GridSearchCV(torchml.Ridge(), {"alpha": [1]}).fit(X, y, exposure=exposure)
