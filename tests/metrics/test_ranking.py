from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning

from torchml import InputError, metrics

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")


@pytest.mark.parametrize("k", [None, 1, 3, 20])
@pytest.mark.parametrize("name", ["dcg_score", "ndcg_score"])
def test_gains_match_scikit_learn_with_ties(name, k, random):
    truth, scores = random.integers(0, 4, (2, 9, 6))
    truth[0] = 0
    options = {"k": k, "sample_weight": random.random(9)}
    options |= {"log_base": 10} if name == "dcg_score" else {}
    ours, theirs = getattr(metrics, name), getattr(reference, name)
    assert_allclose(ours(truth, scores, **options), theirs(truth, scores, **options))
    later_first = theirs(truth, scores + np.arange(6) / 10, **options)
    assert_allclose(ours(truth, scores, ignore_ties=True, **options), later_first)


@pytest.mark.parametrize("k", [None, 2])
def test_the_reciprocal_rank_is_the_mean_over_all_orders_of_ties(k, random):
    def first(relevant, scores, order):
        ranked = sorted(order, key=lambda item: -scores[item])[:k]
        return next((1 / rank for rank, item in enumerate(ranked, 1) if relevant[item]), 0)

    for relevant, scores in zip(
        random.random((20, 5)) < 0.3, random.integers(0, 3, (20, 5)), strict=True
    ):
        wanted = np.mean([first(relevant, scores, order) for order in permutations(range(5))])
        assert_allclose(metrics.mean_reciprocal_rank(relevant, scores, k=k), wanted)


@pytest.mark.parametrize("name", ["dcg_score", "ndcg_score", "mean_reciprocal_rank"])
def test_queries_of_unequal_length_score_as_they_do_alone(name, random):
    metric, sizes = getattr(metrics, name), (3, 7, 1, 4)
    truth = [random.integers(0, 3, size) for size in sizes]
    batch = [[-random.integers(0, 3, size) * 1.0 for size in sizes] for _ in range(2)]
    truth[0][0], batch[0][0][0] = 2, -np.inf
    wanted = [
        np.mean([metric(*query, k=5) for query in zip(truth, one, strict=True)]) for one in batch
    ]
    assert_allclose(metric(pd.Series(truth), batch, k=5), wanted)
    assert metric(truth, [*map(torch.tensor, batch[0])], k=5).item() == pytest.approx(wanted[0])
    with pytest.raises(InputError, match="Query 0 has 3 items in y_true, but 4"):
        metric(truth, batch[0][::-1])


@pytest.mark.parametrize("metric", [metrics.ndcg_score, metrics.mean_reciprocal_rank])
def test_a_query_with_nothing_relevant_or_a_nan_score_is_warned_of(metric):
    with pytest.warns(UndefinedMetricWarning, match="nothing relevant"):
        assert_allclose(metric([[1, 0], [0, 0], []], [[2, 1], [2, 1], []]), 1 / 3)
    with pytest.warns(UndefinedMetricWarning, match="NaN"):
        assert np.isnan(metric([1, 0], [2, np.nan]))
