"""Boosting with one tree a round, and a value for every class in each leaf."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss

import torchml
from tests.export.serving import assert_served_alike
from torchml import GradientBoostingClassifier, InputError

X, LABELS = make_blobs(900, 5, centers=12, cluster_std=3.5, random_state=0)
STRATEGIES = "one_output_per_tree", "multi_output_tree"


def test_each_leaf_holds_the_bounded_newton_step_of_every_class(random):
    weights = random.uniform(0.5, 2, len(X))
    model = GradientBoostingClassifier(
        n_estimators=3, learning_rate=0.5, max_depth=3, l2_regularization=2, subsample=1
    )
    stages = list(model.fit(X, LABELS, weights).staged_decision_function(X))
    assert len(stages) == model.n_iter_ == len(model.state_.forest) == 3
    chances, steps = softmax(stages[1], axis=1), stages[2] - stages[1]
    leaf = np.unique(steps.round(9), axis=0, return_inverse=True)[1].ravel()
    assert 4 <= leaf.max() + 1 <= 8
    for own in (leaf == number for number in np.unique(leaf)):
        gradient = weights[own] @ (chances - np.eye(12)[LABELS])[own]
        hessian = weights[own] @ (chances * (1 - chances))[own]
        assert_allclose(steps[own][0], -0.5 * (gradient / (hessian + 2)).clip(-1, 1), atol=1e-6)


def test_it_scores_as_well_as_a_tree_for_each_class():
    models = (GradientBoostingClassifier(multi_strategy=name) for name in STRATEGIES)
    apart, together = (
        log_loss(LABELS[300:], model.fit(X[:300], LABELS[:300]).predict_proba(X[300:]))
        for model in models
    )
    assert together < apart


def test_explanations_cover_every_class():
    noisy = np.column_stack([X, np.zeros(len(X))])
    model = GradientBoostingClassifier(n_estimators=8, max_depth=3).fit(noisy, LABELS)
    totals = model.shap_values(noisy[:20]).sum(1) + model.expected_value_
    assert_allclose(totals, model.decision_function(noisy[:20]), atol=1e-9)
    assert (model.feature_importances_ > 0).tolist() == [True] * 5 + [False]
    assert model.export_text(7).splitlines()[-1].count(", ") == 11


@pytest.mark.parametrize(("first", "other"), [STRATEGIES, STRATEGIES[::-1]])
def test_a_warm_start_keeps_the_strategy_of_the_saved_model(first, other, tmp_path):
    whole = GradientBoostingClassifier(n_estimators=6, max_depth=3, multi_strategy=first)
    torchml.save(clone(whole).set_params(n_estimators=2).fit(X, LABELS), tmp_path / "model")
    model = torchml.load(tmp_path / "model").set_params(n_estimators=6, warm_start=True)
    with pytest.raises(InputError, match="cannot change multi_strategy"):
        model.set_params(multi_strategy=other).fit(X, LABELS)
    model.set_params(multi_strategy="auto").fit(X, LABELS)
    assert_array_equal(model.predict_proba(X), whole.fit(X, LABELS).predict_proba(X))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_onnx_serves_either_strategy(strategy):
    frame = pd.DataFrame(X).add_prefix("x")
    model = GradientBoostingClassifier(n_estimators=14, max_depth=3, multi_strategy=strategy)
    assert_served_alike(model.fit(frame, LABELS), frame[:50])


def test_an_unknown_strategy_is_refused():
    with pytest.raises(InputError, match="multi_strategy"):
        GradientBoostingClassifier(multi_strategy="vector").fit(X, LABELS)
