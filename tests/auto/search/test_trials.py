"""The store of trials, and its checkpoints."""

from dataclasses import replace

import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.metrics import make_scorer, r2_score

from tests.auto.experiments import experiment_of
from torchml import AutoModel, DataWarning, Ridge
from torchml.auto.effort import STANDARD
from torchml.auto.search.checkpoints import Checkpoints
from torchml.auto.search.custom import read_families
from torchml.auto.search.planning import plan_searches
from torchml.auto.search.trials import Key, Trial, TrialStore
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
    return plan_searches(experiment, read_families(["ridge"], STANDARD))


def test_every_trial_has_the_score_of_a_plain_fit_and_the_best_its_predictions(
    line, experiment, searches
):
    (X, y), store = line, tune(experiment, searches)
    assert len(store.tried("ridge")) >= 12
    for key in [store.best("ridge"), *store.tried("ridge")[::5]]:
        for fold, split in enumerate(experiment.folds):
            plain, trial = store.candidate(key).build(), store.trials(key)[fold]
            expected = plain.fit(X[split.train], y[split.train]).predict(X[split.test])
            assert trial.score == pytest.approx(r2_score(y[split.test], expected), abs=1e-6)
            if key == store.best("ridge"):
                assert_allclose(trial.predictions[:, 0], expected, atol=1e-6)
    assert sum(store.predicts(key, [0, 1]) for key in store.tried("ridge")) == 3


def test_only_candidates_with_every_fold_count_and_a_tie_goes_to_the_first(experiment, searches):
    output, store = torch.zeros(10, 1).double(), TrialStore(searches, experiment.folds, [1])
    for candidate, score in enumerate([0.1, 0.9, 0.5, 0.9]):
        for fold in (0, 1):
            store.add(Key("ridge", candidate), fold, Trial(score, 1, output))
    store.add(Key("ridge", 4), 1, Trial(1.0, 1, output))
    assert [key.candidate for key in store.finished("ridge")] == [1, 3, 2, 0]
    store.fail(Key("ridge", 1), ValueError())
    assert (store.best("ridge"), store["ridge"].seconds) == (("ridge", 3), 9)


def test_a_checkpoint_gives_back_every_trial_with_its_warnings(
    experiment, searches, tmp_path, monkeypatch
):
    store = tune(experiment, searches)
    best = store.best("ridge")
    store.add(best, 0, replace(store.trials(best)[0], warnings=(DataWarning("odd"),)))
    baseline = [own.score for own in store.trials(Key("baseline", 0)).values()]
    Checkpoints(tmp_path, experiment, searches, baseline).write([store["ridge"]])
    monkeypatch.setattr(Ridge, "_fit_batch", lambda *_: 1 / 0)
    with pytest.warns(DataWarning, match="odd"):
        resumed = tune(experiment, searches, checkpoint_dir=tmp_path)
    assert resumed.resumed == ["ridge"]
    tried = store.tried("ridge")
    assert resumed.scores(tried, [0, 1]) == store.scores(tried, [0, 1])
    torch.testing.assert_close(resumed.predictions(best, [0, 1]), store.predictions(best, [0, 1]))


def test_a_checkpoint_serves_only_the_same_rows(line, tmp_path):
    def resumed(X, y, **given):
        model = AutoModel(models=["ridge"], folds=2).fit(X, y, checkpoint_dir=tmp_path, **given)
        return model.summary_["resumed"]

    X, y = line
    assert [resumed(X, y), resumed(X, y), resumed(X, -y)] == [[], ["ridge"], []]
    assert [resumed(X, y, test_data=(X, y)), resumed(X, y, test_data=(-X, y))] == [[], []]


def test_a_checkpoint_does_not_serve_a_metric_that_was_edited(line, tmp_path):
    def cost(y_true, y_pred):
        return (abs(y_true - y_pred) ** power).mean()

    model, resumed = AutoModel(metric=make_scorer(cost), models=["ridge"], folds=2), []
    for power in (1, 1, 2):  # noqa: B007 (the metric reads it)
        resumed.append(model.fit(*line, checkpoint_dir=tmp_path).summary_["resumed"])
    assert resumed == [[], ["ridge"], []]
