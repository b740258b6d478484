"""Greedy weights, and the temperature of the blend."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import clone

import torchml
from tests.auto.experiments import experiment_of
from tests.export.serving import run
from torchml.auto.ensemble.leaderboard import Scorer
from torchml.auto.ensemble.temperature import best_temperature
from torchml.auto.search.custom import read_families
from torchml.auto.search.greedy import GreedySelector
from torchml.auto.search.planning import plan_searches
from torchml.auto.search.trials import Key, Trial, TrialStore
from torchml.export.model_graph import to_onnx


def greedy(y, outputs, metric, most_members=8, **options):
    experiment = experiment_of(y[:, None], y, metric=metric, test_size=0, **options)
    by_fold = [[torch.tensor(own[fold.test, None]) for fold in experiment.folds] for own in outputs]
    return GreedySelector(experiment, most_members).weights(by_fold, [0, 1], np.ones((1, 2), bool))[
        0
    ]


def test_weights_come_near_the_least_squared_error_beside_a_wild_member(random):
    y = random.normal(size=2000)
    errors = random.normal(size=(4, 2000)) * [[1], [2], [1.5], [1e9]] + random.normal(size=2000)
    sound = errors[:3] @ errors[:3].T / 2000
    total = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(lambda w: w @ sound @ w, np.ones(3) / 3, bounds=[(0, 1)] * 3, constraints=total)
    assert_allclose(greedy(y, y + errors, "mse"), [*best.x, 0], atol=0.05)
    assert np.flatnonzero(greedy(y, y + errors, "mse", most_members=2)).tolist() == [0, 2]


def test_the_deciding_metric_chooses_the_weights(random):
    y = random.normal(size=1000)
    seldom_far_off, always_off = y + 30 * (np.arange(1000) % 100 == 0), y + random.normal(size=1000)
    assert greedy(y, [seldom_far_off, always_off], "mae")[0] > 0.85
    assert greedy(y, [seldom_far_off, always_off], "mse")[0] < 0.15


@pytest.mark.parametrize(("classes", "sharpened"), [(2, 0.5), (5, 2)])
def test_the_temperature_has_the_least_weighted_log_loss(classes, sharpened, random):
    logits, weights = 2 * random.normal(size=(20_000, classes)), random.random(20_000)
    y = (logits + random.gumbel(size=logits.shape)).argmax(1)

    def loss(temperature):
        return -weights @ log_softmax(sharpened * logits / temperature, 1)[np.arange(len(y)), y]

    given = map(torch.tensor, (softmax(sharpened * logits, 1), y, weights))
    expected = minimize_scalar(loss, bounds=(0.2, 5)).x
    assert best_temperature(*given) == pytest.approx(expected, rel=0.005)


def test_probabilities_that_are_calibrated_mostly_stay_as_they_are(random):
    found = []
    for _ in range(30):
        logits = random.normal(size=(200, 3))
        y = (logits + random.gumbel(size=logits.shape)).argmax(1)
        found.append(best_temperature(*map(torch.tensor, (softmax(logits, 1), y, np.ones(200)))))
    assert found.count(1) >= 15


def test_a_tempered_blend_saves_exports_and_refits(random, tmp_path):
    X = pd.DataFrame(random.normal(size=(400, 3)), columns=list("abc"))
    y = np.array(list("xyz"))[X.to_numpy().argmax(1)]
    models = {"ridge": {"C": 0.003}, "tree": {"max_depth": 1}}  # both far too unsure
    model = torchml.AutoModel(models=models, folds=2).fit(X, y)
    row, chances = model.summary_["leaderboard"][0], model.predict_proba(X)
    assert row["temperature"] < 0.7
    assert row["test_score"] < 0.9 * model.leaderboard_["test_score"][1]
    torchml.save(model, tmp_path / "model")
    assert_allclose(torchml.load(tmp_path / "model").predict_proba(X), chances)
    assert_allclose(run(to_onnx(model), X)[1], chances, atol=1e-9)
    assert_allclose(clone(model.best_estimator_).fit(X, y).predict_proba(X), chances, atol=1e-3)


def test_a_family_s_row_is_scored_by_the_entry_that_was_best_on_the_other_folds(random):
    y = random.normal(size=60)
    experiment = experiment_of(y[:, None], y, test_size=0, folds=3)
    searches = plan_searches(experiment, read_families(["boosting"], experiment.level))
    store, output = TrialStore(searches, experiment.folds, range(3)), torch.zeros(20, 1).double()
    for candidate, scores in enumerate([[0.9, 0.1, 0.1], [0.3, 0.3, 0.3]]):
        for fold, score in enumerate(scores):
            store.add(Key("boosting", candidate), fold, Trial(score, 1, output))
    picks = Scorer(experiment, output.expand(3, -1, -1)).by_fold(store, "boosting")
    assert [store.best("boosting").candidate, *(key.candidate for key in picks)] == [0, 1, 0, 0]


def test_the_best_effort_spreads_the_weight_but_never_loses_a_clear_leader(random):
    y = random.normal(size=400)
    outputs = y + random.normal(size=(20, 400))
    outputs[7] = y + 0.5 * random.normal(size=400)
    plain, bagged = (greedy(y, outputs, "mse", effort=own) for own in ("standard", "best"))
    assert bagged.sum() == pytest.approx(1) and bagged.argmax() == 7 and bagged[7] > 0.25
    assert len(set(bagged)) > len(set(plain))
    outputs[7] = y
    assert greedy(y, outputs, "mse", effort="best")[7] == 1


@pytest.mark.parametrize("chances", [[1, 0], [0.5, 0.5], [0, 1], [1, 1e-200]])
def test_probabilities_that_no_temperature_moves_keep_theirs(chances):
    probabilities = torch.tensor([chances] * 9, dtype=torch.float64)
    assert best_temperature(probabilities, torch.zeros(9), torch.ones(9).double()) == 1
