"""Warnings point at the user's line."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import torchml
from torchml import metrics

X, Y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: torchml.Ridge(solver="gd", max_iter=1).fit(X, Y),
        lambda: make_pipeline(torchml.KMeans(3)).fit(np.ones((5, 2))),
        lambda: torchml.LogisticRegression().fit(X, Y[:, None]),
        lambda: metrics.precision_score([0, 1], [0, 0]),
    ],
)
def test_a_warning_names_the_file_of_the_caller(call):
    with pytest.warns(Warning) as caught:
        call()
    assert {warning.filename for warning in caught} == {__file__}
