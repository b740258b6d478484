"""Greedy weights, and the temperature of the blend."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

from tests.auto.experiments import experiment_of
from torchml.auto.ensemble.temperature import best_temperature
from torchml.auto.search.greedy import GreedySelector


def greedy(y, outputs, metric, most_members=8):
    experiment = experiment_of(y[:, None], y, metric=metric, test_size=0)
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
