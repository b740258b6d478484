"""Every metric gives on a GPU what it gives on the CPU, and leaves its result there."""

import inspect

import numpy as np
import pytest
import torch

from tests.gpu.test_exports import assert_alike
from tests.metrics.cases import BATCHED, ROWS, UNBATCHED, case
from torchml import metrics
from torchml.metrics.scoring import METRICS, metric_of
from torchml.metrics.tabular import curves

pytestmark = pytest.mark.cuda


def assert_agree(gpu, metric, *given, **options):
    *truth, guess = map(torch.as_tensor, given)
    wanted = metric(*truth, guess, **options)
    assert_alike(metric(*(own.to(gpu) for own in truth), guess.to(gpu), **options), wanted, gpu)
    assert_alike(metric(*(own.tolist() for own in truth), guess.to(gpu), **options), wanted, gpu)


@pytest.mark.parametrize("name", BATCHED)
def test_every_metric(gpu, random, name):
    (*truth, batch), options = case(name, random)
    metric = getattr(metrics, name)
    assert_agree(gpu, metric, *truth, batch[0, 0], **options)
    if "sample_weight" in inspect.signature(metric).parameters:
        options = options | {"sample_weight": torch.tensor(random.random(ROWS))}
    assert_agree(gpu, metric, *truth, batch, **options)


@pytest.mark.parametrize("name", UNBATCHED)
def test_scores_of_clusters(gpu, random, name):
    first = random.random((ROWS, 2)) if name == "silhouette_score" else np.arange(ROWS) % 4
    assert_agree(gpu, getattr(metrics, name), first, random.integers(0, 3, ROWS))


def test_options_that_take_paths_of_their_own(gpu, random):
    (truth, shares), _ = case("log_loss", random)
    for options in {}, {"average": "micro"}, {"average": "weighted"}, {"multi_class": "ovo"}:
        assert_agree(gpu, metrics.roc_auc_score, truth, shares, **options)
    assert_agree(gpu, metrics.roc_auc_score, truth % 2, shares[..., 0], max_fpr=0.3)
    assert_agree(
        gpu, metrics.roc_auc_score, *random.integers(0, 2, (2, curves.MIN_ROWS_FOR_VALUE_SORT))
    )
    assert_agree(gpu, metrics.f1_score, truth, shares.argmax(-1), average="macro")
    assert_agree(gpu, metrics.confusion_matrix, truth, shares.argmax(-1), labels=[2, 0])
    assert_agree(gpu, metrics.perplexity, truth, shares, from_logits=True, ignore_index=0)
    assert_agree(gpu, metrics.ndcg_score, shares[0, 0], shares, ignore_ties=True)
    boxes = np.sort(random.random((2, 5, 4)))
    assert_agree(gpu, metrics.intersection_over_union, *boxes, pairwise=True)
    assert_agree(gpu, metrics.peak_signal_noise_ratio, *boxes, batch_axes=1)
    assert_agree(gpu, metrics.frechet_inception_distance, shares[0, 0, :, :1], shares[0, ..., :1])


def test_queries_of_unequal_length(gpu):
    truth, scores = [[0, 1, 2], [1]], [torch.tensor([3.0, 2, 2]), torch.tensor([1.0])]
    found = metrics.ndcg_score(truth, [own.to(gpu) for own in scores])
    assert_alike(found, metrics.ndcg_score(truth, scores), gpu)


def test_images_travel_to_the_network(gpu, random):
    network, (real, made) = torch.nn.Linear(5, 3), random.random((2, 20, 5))
    wanted = metrics.frechet_inception_distance(real, made, network=network)
    assert_alike(
        metrics.frechet_inception_distance(real, made, network=network.to(gpu)), wanted, gpu
    )


def test_the_metrics_of_searches(gpu, random):
    own = metric_of(lambda y, p, sample_weight=None: np.mean(y == p), np.arange(3))
    for metric in *METRICS, own:
        classes = 1 if metric.reads == "value" else 3 if metric.positive is None else 2
        truth = random.integers(0, max(classes, 2), (2, 1, ROWS))
        given = truth, random.random((2, 3, ROWS, classes)), random.integers(0, 3, truth.shape)
        given = [torch.tensor(values, dtype=torch.float64) for values in given]
        metric = metric.with_positive(0)
        assert_alike(metric(*(v.to(gpu) for v in given)), metric(*given), gpu, metric.name)
