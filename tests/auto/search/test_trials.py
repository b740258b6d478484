"""The store of trials, and its checkpoints."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

from tests.auto.experiments import experiment_of
from torchml import AutoModel, DataWarning
from torchml.auto.search.checkpoints import Checkpoints
from torchml.auto.search.families import read_families
from torchml.auto.search.planning import plan_searches
from torchml.auto.search.trials import Refit, Trial, TrialStore
from torchml.auto.search.tuning import tune


@pytest.fixture
def line(random):
    X = random.normal(size=(60, 3))
    return X, X[:, 0] + random.normal(size=60)


@pytest.fixture
def experiment(line):
    return experiment_of(*line)


@pytest.fixture
def searches(experiment):
    return plan_searches(experiment, read_families(["ridge"]))


def test_every_trial_has_the_score_and_the_predictions_of_a_plain_fit(line, experiment, searches):
    (X, y), trials = line, tune(experiment, searches)["ridge"].trials
    assert len(trials) == 24
    for candidate in (0, 10, 23):
        for fold, split in enumerate(experiment.folds):
            plain = searches["ridge"].candidates[candidate].build()
            expected = plain.fit(X[split.train], y[split.train]).predict(X[split.test])
            assert_allclose(trials[candidate][fold].predictions[:, 0], expected, atol=1e-6)
            score = r2_score(y[split.test], expected)
            assert trials[candidate][fold].score == pytest.approx(score, abs=1e-6)


def test_only_finished_candidates_count_and_the_worst_lose_their_predictions(experiment, searches):
    output = torch.zeros(10, 1).double()
    store = TrialStore(searches, experiment.folds, most_spare_bytes=2 * output.nbytes)
    for candidate, score in enumerate([0.1, 0.9, 0.5, 0.9]):
        for fold in (0, 1):
            store.add("ridge", candidate, fold, Trial(score, 1, output))
    store.add("ridge", 4, 0, Trial(1.0, 1, output))
    assert (store.best_candidate("ridge"), store["ridge"].seconds) == (1, 9)
    store["ridge"].refit = Refit(1, output, output, 0)
    store.trim()
    assert [len(store.out_of_fold("ridge", own)) for own in range(4)] == [0, 2, 0, 2]
    assert store.mean_scores("ridge") == {0: 0.1, 1: 0.9, 2: 0.5, 3: 0.9}


def test_a_checkpoint_gives_back_every_trial_with_its_warnings(experiment, searches, tmp_path):
    store = tune(experiment, searches)
    store.add("ridge", 0, 0, Trial(np.nan, 1, None, (DataWarning("odd"),)))
    Checkpoints(tmp_path, experiment, searches).write(store["ridge"])
    with pytest.warns(DataWarning, match="odd"):
        resumed = tune(experiment, searches, checkpoint_dir=tmp_path)
    assert resumed.resumed == ["ridge"]
    np.testing.assert_equal(resumed.fold_scores("ridge"), store.fold_scores("ridge"))
    torch.testing.assert_close(resumed.out_of_fold("ridge", 5), store.out_of_fold("ridge", 5))


def test_a_checkpoint_serves_only_the_same_rows(line, tmp_path):
    def resumed(X, y, **given):
        model = AutoModel(models=["ridge"], folds=2).fit(X, y, checkpoint_dir=tmp_path, **given)
        return model.summary_["resumed"]

    X, y = line
    assert [resumed(X, y), resumed(X, y), resumed(X, -y)] == [[], ["ridge"], []]
    assert [resumed(X, y, test_data=(X, y)), resumed(X, y, test_data=(-X, y))] == [[], []]
