"""The metrics that scikit-learn lacks, beside torchmetrics, which is slow to import."""

import pytest
import torch
from numpy.testing import assert_allclose

from torchml import metrics

pytestmark = pytest.mark.slow


@pytest.fixture
def reference():
    from torchmetrics import functional

    return functional


def test_relative_squared_error_and_specificity(reference, random):
    truth, guess = torch.tensor(random.integers(0, 4, (2, 60)))
    wanted = reference.relative_squared_error(guess.double(), truth.double())
    assert_allclose(metrics.relative_squared_error(truth, guess), wanted)
    for average in "macro", "micro", "weighted", None:
        wanted = reference.specificity(guess, truth, "multiclass", num_classes=4, average=average)
        assert_allclose(metrics.specificity_score(truth, guess, average=average), wanted, 1e-6)


@pytest.mark.parametrize("k", [None, 2])
def test_reciprocal_rank(k, reference, random):
    truth = [torch.tensor(random.random(size) < 0.3) for size in random.integers(6, 12, 20)]
    scores = [torch.tensor(random.random(len(query))) for query in truth]
    each = [
        reference.retrieval.retrieval_reciprocal_rank(*q, k)
        for q in zip(scores, truth, strict=True)
    ]
    with pytest.warns(UserWarning, match="nothing relevant"):
        assert_allclose(metrics.mean_reciprocal_rank(truth, scores, k=k), sum(each) / 20, 1e-6)


def test_perplexity(reference, random):
    logits = torch.tensor(random.normal(size=(3, 9, 6)))
    tokens = torch.tensor(random.integers(0, 6, (3, 9)))
    wanted = reference.text.perplexity(logits, tokens, ignore_index=2)
    assert_allclose(metrics.perplexity(tokens, logits, from_logits=True, ignore_index=2), wanted)


@pytest.mark.filterwarnings("ignore:Metric `InceptionScore`")
def test_inception_score_and_distance(random):
    from torchmetrics.image.fid import FrechetInceptionDistance
    from torchmetrics.image.inception import InceptionScore

    network = torch.nn.Flatten()
    network.num_features = 12
    real, made = torch.tensor(random.normal(size=(2, 40, 3, 2, 2)))
    distance, score = FrechetInceptionDistance(network), InceptionScore(network, splits=1)
    distance.update(real, real=True)
    distance.update(made, real=False)
    score.update(made)
    found = metrics.frechet_inception_distance(real, made, network=network)
    assert_allclose(found, distance.compute())
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert_allclose(metrics.inception_score(made, network=network), score.compute()[0])
