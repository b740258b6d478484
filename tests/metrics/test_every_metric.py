import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.metrics.cases import BATCHED, ROWS, case
from torchml import DataWarning, InputError, ScoreWarning, metrics
from torchml.metrics.scoring import BY_NAME, METRICS, metric_of

pytestmark = pytest.mark.filterwarnings("error")
WEIGHTED = [
    n for n in BATCHED if "sample_weight" in inspect.signature(getattr(metrics, n)).parameters
]


def assert_same(found, wanted):
    if isinstance(wanted, str):
        assert found.split() == wanted.split()
    elif isinstance(wanted, tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    else:
        assert_allclose(found, wanted, rtol=1e-9)


@pytest.mark.parametrize("name", BATCHED)
def test_a_batch_scores_as_its_members_do_and_is_left_unchanged(name, random):
    (*truth, batch), options = case(name, random)
    metric, before = partial(getattr(metrics, name), **options), [v.copy() for v in (*truth, batch)]
    together = metric(*truth, batch)
    for i, j in np.ndindex(2, 3):
        assert_same(together[i][j], metric(*truth, batch[i, j]))
    for pair in zip((*truth, batch), before, strict=True):
        assert_array_equal(*pair)


@pytest.mark.parametrize("name", BATCHED)
def test_lists_series_and_tensors_agree_with_arrays(name, random):
    (*truth, batch), options = case(name, random)
    metric, given = partial(getattr(metrics, name), **options), (*truth, batch[0, 0])
    wanted = metric(*given)
    assert type(wanted) in (float, tuple, str) or name == "confusion_matrix"
    assert_same(metric(*(values.tolist() for values in given)), wanted)
    frames = [
        (pd.Series, pd.DataFrame)[v.ndim - 1](v, index=np.arange(len(v))[::-1]) for v in given
    ]
    assert_same(metric(*frames), wanted)
    found = metric(*map(torch.tensor, given))
    assert_same(found, wanted)
    assert isinstance(found[0] if isinstance(found, tuple) else found, torch.Tensor | str)


@pytest.mark.parametrize("name", sorted(set(WEIGHTED) - {"classification_report"}))
def test_whole_weights_act_like_repeated_rows(name, random):
    (*truth, batch), options = case(name, random)
    metric, given = partial(getattr(metrics, name), **options), (*truth, batch[0, 0])
    weights = random.integers(0, 4, ROWS)
    repeated = metric(*(values.repeat(weights, 0) for values in given))
    assert_same(metric(*given, sample_weight=weights), repeated)
    with pytest.raises(InputError, match="sample_weight"):
        metric(*given, sample_weight=weights[:1])


@pytest.mark.parametrize("name", sorted(set(BATCHED) - {"inception_score"}))
def test_mismatched_shapes_never_broadcast(name, random):
    (truth, batch), options = case(name, random)
    with pytest.raises(InputError, match="rows|shape|sentences|two or more"):
        getattr(metrics, name)(truth, batch[0, 0, :1], **options)


@pytest.mark.parametrize("name", BATCHED)
def test_empty_input_is_refused(name, random):
    given, options = case(name, random)
    with pytest.raises(InputError):
        getattr(metrics, name)(*([] for _ in given), **options)


def test_our_own_functions_give_their_batched_rows():
    of_two = [getattr(metrics, n) for n in BATCHED if n not in ("fbeta_score", "inception_score")]
    found = {metric_of(function, None, greater_is_better=True).formula for function in of_two}
    plain = [
        m for m in METRICS if not m.name.endswith(("macro", "micro", "weighted", "ovr", "ovo"))
    ]
    assert [metric.name for metric in plain if metric.formula not in found] == [
        "tweedie_deviance",
        "d2_tweedie",
    ]
    assert metric_of(metrics.mean_tweedie_deviance, None).power == 0
    assert (
        metric_of(partial(metrics.d2_tweedie_score, power=1.3), None) == BY_NAME["d2_tweedie:1.3"]
    )
    assert metric_of(metrics.mean_absolute_error, None) == BY_NAME["mae"]
    assert metric_of(partial(metrics.f1_score, average="macro"), None) == BY_NAME["f1_macro"]
    assert metric_of(metrics.f1_score, np.array([1, 2])) == BY_NAME["f1"].with_positive(0)


def test_a_warning_points_to_the_line_that_called():
    with pytest.warns(UserWarning) as caught:
        metrics.precision_score([0, 1], [0, 0])
    assert caught[0].filename == __file__


def test_warnings_are_typed():
    with pytest.warns(DataWarning, match="do not add up to 1"):
        metrics.log_loss([0, 1, 2], np.full((3, 3), 0.5))
    with pytest.warns(DataWarning, match="labels is not sorted"):
        metrics.log_loss([0, 1], [0.4, 0.6], labels=[1, 0])
    with pytest.warns(ScoreWarning, match="taken to be better"):
        metric_of(lambda y_true, y_pred: 0.0, None)
