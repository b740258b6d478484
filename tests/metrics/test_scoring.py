from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as reference
from sklearn.metrics import make_scorer

from tests.oracles import needs_scikit_learn
from torchml import InputError
from torchml.metrics.scoring import BY_NAME, BY_SCORER, METRICS, metric_of, short_name

SIZES = (40, 31)  # the second fold is padded
LABELS = np.array(["ant", "bee", "cat"])


def folds(random, classes, weighted=True):
    """Truth (F, 1, N), outputs (F, H, N, K) with ties, and whole weights."""
    if classes:
        truth = random.integers(0, classes, (2, 1, 40))
        output = random.integers(1, 4, (2, 2, 40, classes))
        output = output / output.sum(-1, keepdims=True)
    else:
        truth, output = random.integers(1, 9, (2, 1, 40)), random.integers(1, 9, (2, 2, 40, 1))
    weights = random.integers(1, 4 if weighted else 2, (2, 1, 40))
    for values in (truth, output, weights):
        values[1, :, SIZES[1] :] = 0
    return [torch.tensor(values, dtype=torch.float64) for values in (truth, output, weights)]


def expected(function, truth, output, weights):
    """``function`` on each fold and candidate, with weights as repeated rows."""
    return [
        [function(y[0].repeat(w[0].astype(int)), p.repeat(w[0].astype(int), 0)) for p in own]
        for y, own, w in zip(truth.numpy(), output.numpy(), weights.numpy(), strict=True)
    ]


def specificity(y, p, average="binary"):
    counts = reference.multilabel_confusion_matrix(y, p)
    right, others = counts[:, 0, 0], counts[:, 0].sum(1)
    shares = {"micro": others, "macro": None, "weighted": counts[:, 1].sum(1), "binary": [0, 1]}
    return np.average(right / others, weights=shares[average])


def oracle(metric):
    if metric.name in ("d2_poisson", "d2_tweedie"):
        return lambda y, p: reference.d2_tweedie_score(y, p[:, 0], power=metric.power)
    if metric.name == "tweedie_deviance":
        return lambda y, p: -reference.mean_tweedie_deviance(y, p[:, 0], power=1.5)
    stem, _, average = metric.name.replace("false_positive_rate", "fpr").partition("_")
    if stem in ("specificity", "fpr"):
        offset = stem == "fpr"
        return lambda y, p: specificity(y, p.argmax(1), average or "binary") - offset
    own = {
        "rae": lambda y, p: -np.abs(y - p).sum() / np.abs(y - y.mean()).sum(),
        "rse": lambda y, p: reference.r2_score(y, p) - 1,
        "pinball": lambda y, p: -reference.mean_pinball_loss(y, p),
        "pearson": lambda y, p: stats.pearsonr(y, p)[0],
        "spearman": lambda y, p: stats.spearmanr(y, p)[0],
    }
    if metric.name in own:
        return lambda y, p: own[metric.name](y, p[:, 0])
    scorer = reference.get_scorer("roc_auc_ovr" if metric.name == "roc_auc" else metric.scorer)

    def score(y, p):
        p = p.argmax(1) if metric.reads == "class" else p[:, -1] if p.shape[1] < 3 else p
        return scorer._sign * scorer._score_func(y, p, **scorer._kwargs)

    return score


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_padded_folds_score_as_the_reference_does_one_by_one(metric, random):
    if metric.name == "brier":
        needs_scikit_learn("1.7")  # more than two classes
    of_two = metric.reads == "class" and metric.positive is not None
    for classes in [0] if metric.reads == "value" else [2] if of_two else [2, 3]:
        metric.check_suits(classes)
        batch = folds(random, classes)
        assert_allclose(metric(*batch), expected(oracle(metric), *batch), rtol=1e-10)
    if metric.of_squared_error:
        error = -BY_NAME["mse"](*batch)
        shortcut = metric.sign * metric.of_squared_error(error, batch[0], batch[2])
        assert_allclose(shortcut, metric(*batch))


@pytest.mark.parametrize("metric", [m for m in METRICS if m.reads == "value"], ids=lambda m: m.name)
def test_several_targets_score_the_mean_of_their_scores(metric, random):
    (first, one, weights), (second, other, _) = folds(random, 0), folds(random, 0)
    truth, output = torch.stack([first, second], -1), torch.cat([one, other], -1)
    wanted = (metric(first, one, weights) + metric(second, other, weights)) / 2
    assert_allclose(metric(truth, output, weights), wanted)
    assert_allclose(metric(truth[0, 0], output[0], weights[0, 0]), wanted[0])
    assert_allclose(metric(first[..., None], one, weights), metric(first, one, weights))


def test_a_tweedie_metric_takes_its_power_after_a_colon(random):
    metric, batch = BY_NAME["tweedie_deviance:1.3"], folds(random, 0)
    wanted = expected(lambda y, p: -reference.mean_tweedie_deviance(y, p, power=1.3), *batch)
    assert_allclose(metric(*batch), wanted)
    assert metric.power == 1.3 and BY_SCORER["neg_mean_tweedie_deviance:1.30"] == metric
    assert short_name(metric.scorer) == metric.name and "mae:2" not in BY_NAME
    for power, message in ("0.5", "between 0 and 1"), ("high", "A power must follow"):
        with pytest.raises(InputError, match=message):
            BY_NAME[f"tweedie_deviance:{power}"]


def test_the_first_class_can_be_the_event(random):
    truth, output, weights = batch = folds(random, 2)
    f1 = expected(lambda y, p: reference.f1_score(y, p.argmax(1), pos_label=0), *batch)
    assert_allclose(BY_NAME["f1"].with_positive(0)(*batch), f1)
    wanted = expected(lambda y, p: reference.average_precision_score(y == 0, p[:, 0]), *batch)
    metric = BY_NAME["average_precision"].with_positive(0)
    assert_allclose(metric(*batch), wanted)
    assert_allclose(metric(truth, output[..., 1:], weights), wanted)
    assert BY_NAME["roc_auc"].with_positive(0) is BY_NAME["roc_auc"]


def test_a_metric_of_two_classes_points_to_its_averages():
    with pytest.raises(InputError, match="f1_macro"):
        BY_NAME["f1"].check_suits(3)


@pytest.mark.parametrize("name", ["roc_auc", "roc_auc_ovo", "average_precision", "f1_macro"])
def test_a_class_that_a_fold_lacks_is_left_out_of_the_mean(name, random):
    truth, output, weights = folds(random, 3)
    wider = torch.nn.functional.pad(output, (0, 1))
    assert_allclose(BY_NAME[name](truth, wider, weights), BY_NAME[name](truth, output, weights))


@pytest.mark.parametrize("metric", [m for m in METRICS if m.reads != "class"], ids=lambda m: m.name)
def test_nan_spoils_only_its_own_candidate(metric, random):
    truth, output, weights = folds(random, 0 if metric.reads == "value" else 3)
    output[0, 1, 5] = torch.nan
    assert metric(truth, output, weights).isnan().tolist() == [[False, True], [False, False]]


@pytest.mark.parametrize("name", ["pearson", "spearman"])
def test_a_constant_prediction_has_no_correlation_and_a_constant_target_no_score(name, random):
    truth, output, weights = folds(random, 0)
    assert not BY_NAME[name](truth, output * 0 + 0.7, weights).any()
    assert BY_NAME[name](truth * 0 + 0.7, output, weights).isnan().all()


@pytest.mark.parametrize(
    ("function", "classes", "name"),
    [
        (reference.mean_absolute_error, 0, "mae"),
        (reference.r2_score, 0, "r2"),
        (partial(reference.f1_score, average="macro"), 3, "f1_macro"),
        (make_scorer(reference.recall_score, pos_label="bee"), 2, "recall"),
        (reference.roc_auc_score, 2, "roc_auc"),
        (reference.get_scorer("roc_auc_ovr"), 3, "roc_auc"),
        (reference.get_scorer("neg_log_loss"), 3, "log_loss"),
        (reference.get_scorer("neg_log_loss"), 2, "log_loss"),
    ],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
def test_a_function_gets_real_labels_and_its_direction_is_found(function, classes, name, random):
    metric, batch = (
        metric_of(function, LABELS[:classes] if classes else None),
        folds(random, classes),
    )
    assert (metric.sign, metric.reads == "class") == (
        BY_NAME[name].sign,
        BY_NAME[name].reads == "class",
    )
    assert_allclose(metric(*batch), BY_NAME[name](*batch))


def test_a_function_gets_the_scores_of_its_own_positive_class(random):
    function, batch = partial(reference.average_precision_score, pos_label="ant"), folds(random, 2)
    wanted = BY_NAME["average_precision"].with_positive(0)(*batch)
    assert_allclose(metric_of(function, LABELS[:2])(*batch), wanted)


def test_a_function_sees_no_padding_and_needs_sample_weight_only_for_uneven_weights(random):
    metric = metric_of(lambda y, p: len(y), None, greater_is_better=False)
    assert metric(*folds(random, 0, weighted=False))[:, 0].tolist() == [-size for size in SIZES]
    with pytest.raises(InputError, match="must take sample_weight"):
        metric(*folds(random, 0))


def test_a_function_without_a_direction_is_warned_of():
    with pytest.warns(UserWarning, match="greater_is_better"):
        assert metric_of(lambda y, p: p.mean(), None).sign == 1


def test_what_is_no_metric_is_refused(random):
    with pytest.raises(InputError, match="must work as f"):
        metric_of(lambda estimator, X, y: 0, None)
    with pytest.raises(InputError, match="a name or a function"):
        metric_of(3, None)
    with pytest.raises(InputError, match="one number"):
        metric_of(np.subtract, None, greater_is_better=True)(*folds(random, 0, weighted=False))
