import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning

from tests.oracles import needs_scikit_learn
from torchml import InputError, metrics
from torchml.metrics.tabular import curves

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:divide by zero")
LABELS = np.array(["ant", "bee", "cat", "dog"])


def draws(random, classes):
    """Labels and weights. With few rows, classes go missing and rates are 0 / 0."""
    for rows, weighted in (2, False), (4, True), (40, False), (40, True):
        weights = np.r_[1, random.integers(0, 3, rows - 1) * 0.7] if weighted else None
        yield (
            random.choice(LABELS[:classes], rows),
            random.choice(LABELS[:classes], (2, rows)),
            weights,
        )


def assert_matches(name, truth, batch, **options):
    expected = [getattr(reference, name)(truth, one, **options) for one in batch]
    assert_allclose(getattr(metrics, name)(truth, batch, **options), expected, 1e-11, 1e-14)


@pytest.mark.parametrize("average", ["binary", "macro", "weighted", "micro", None])
@pytest.mark.parametrize("name", ["precision_score", "recall_score", "f1_score", "fbeta_score"])
def test_rates_match_scikit_learn(name, average, random):
    for truth, batch, weights in draws(random, 2 if average == "binary" else 4):
        options = {"average": average, "sample_weight": weights}
        options["zero_division"] = ["warn", 1.0, np.nan][random.integers(3)]
        if name == "fbeta_score":
            options["beta"] = [0, 0.5, 2, np.inf][random.integers(4)]
        if average == "binary":
            options["pos_label"] = str(random.choice(LABELS[:2]))
        elif average is None or random.random() < 0.4:
            options["labels"] = ["cat", "ant", "elk"]
        assert_matches(name, truth, batch, **options)


def test_specificity_is_the_recall_of_the_other_classes(random):
    for truth, batch, weights in draws(random, 3):
        options = {"sample_weight": weights, "zero_division": np.nan}
        wanted = [reference.recall_score(truth != c, batch[0] != c, **options) for c in LABELS]
        options |= {"labels": LABELS, "average": None}
        assert_allclose(metrics.specificity_score(truth, batch[0], **options), wanted, atol=1e-14)
        assert_allclose(
            1 - metrics.false_positive_rate(truth, batch[0], **options), wanted, atol=1e-14
        )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("accuracy_score", {}),
        ("accuracy_score", {"normalize": False}),
        ("balanced_accuracy_score", {}),
        ("balanced_accuracy_score", {"adjusted": True}),
        ("confusion_matrix", {"labels": LABELS[::-1]}),
        ("confusion_matrix", {"labels": LABELS, "normalize": "true"}),
        ("confusion_matrix", {"labels": LABELS, "normalize": "pred"}),
        ("confusion_matrix", {"labels": LABELS[1:], "normalize": "all"}),
    ],
)
def test_scores_of_all_classes_match_scikit_learn(name, options, random):
    for truth, batch, weights in draws(random, 4):
        assert_matches(name, truth, batch, sample_weight=weights, **options)


@pytest.mark.parametrize("options", [{}, {"labels": ["cat", "ant"], "target_names": ["C", "A"]}])
def test_the_report_matches_scikit_learn(options, random):
    *_, (truth, (guess, _), weights) = draws(random, 3)
    both = [module.classification_report for module in (metrics, reference)]
    ours, theirs = (report(truth, guess, digits=3, **options) for report in both)
    assert ours == theirs
    options = options | {"sample_weight": weights, "output_dict": True}
    ours, theirs = (pd.DataFrame(report(truth, guess, **options)) for report in both)
    pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.parametrize(
    ("name", "classes", "options"),
    [
        ("log_loss", 2, {}),
        ("log_loss", 4, {"normalize": False}),
        ("brier_score_loss", 2, {"pos_label": "ant"}),
        ("brier_score_loss", 2, {"pos_label": "bee", "scale_by_half": False}),
        ("brier_score_loss", 4, {}),
        *(("roc_auc_score", 2, {"max_fpr": limit}) for limit in (None, 0.01, 0.3, 1)),
        *(
            ("roc_auc_score", 4, {"multi_class": "ovr", "average": a})
            for a in ("macro", "weighted", "micro", None)
        ),
        *(
            ("roc_auc_score", 4, {"multi_class": "ovo", "average": a})
            for a in ("macro", "weighted")
        ),
        ("average_precision_score", 2, {"pos_label": "ant"}),
        *(
            ("average_precision_score", 4, {"average": a})
            for a in ("macro", "weighted", "micro", None)
        ),
    ],
)
def test_scores_of_probabilities_match_scikit_learn(name, classes, options, random):
    if name == "brier_score_loss" and (classes > 2 or "scale_by_half" in options):
        needs_scikit_learn("1.7")
    truth, batch = random.choice(LABELS[:classes], 60), random.integers(1, 4, (2, 60, classes))
    batch = batch / batch.sum(-1, keepdims=True)
    batch = batch[..., 1] if classes == 2 else batch
    assert_matches(name, truth, batch, **options)
    if options.get("multi_class") != "ovo":  # scikit-learn has no weights there
        assert_matches(name, truth, batch, sample_weight=random.integers(0, 4, 60) * 0.7, **options)


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("name", ["roc_curve", "precision_recall_curve"])
def test_curves_match_scikit_learn(name, drop, random):
    # Halves add up exactly, so that both libraries see the same points as collinear.
    many, halves = random.choice(LABELS[:3], 60), random.integers(0, 4, 60) / 2
    for truth, weights in (many, None), (many, halves), (["ant"] * 3, None), (["bee"], None):
        options = {"pos_label": "bee", "sample_weight": weights, "drop_intermediate": drop}
        scores = random.normal(size=len(truth)).round(1)
        found, wanted = (getattr(m, name)(truth, scores, **options) for m in (metrics, reference))
        for pair in zip(found, wanted, strict=True):
            assert_allclose(*pair)


def test_the_auc_of_long_inputs_matches_scikit_learn(random):
    truth = random.integers(0, 2, curves.MIN_ROWS_FOR_VALUE_SORT)
    batch = random.normal(size=(3, len(truth))) + truth
    batch[1], batch[2, 7] = batch[1].round(1), np.nan
    wanted = [reference.roc_auc_score(truth, one) for one in batch[:2]]
    assert_allclose(metrics.roc_auc_score(truth, batch), [*wanted, np.nan], rtol=1e-12)
    assert np.isnan(metrics.roc_auc_score(truth * 0, batch[0]))


def test_auc_counts_ties_as_a_half_and_takes_infinite_scores():
    assert metrics.roc_auc_score([0, 1, 0, 1, 1], [0.2, 0.2, 0.7, 0.7, 0.9]) == pytest.approx(2 / 3)
    assert metrics.roc_auc_score([0, 1, 0, 1], [-np.inf, np.inf, np.inf, np.inf]) == 0.75


def test_absent_classes_are_named_in_labels():
    loss = metrics.log_loss(["b", "b"], [[1, 0, 0], [0, 1, 0]], labels=["a", "b", "c"])
    assert loss == pytest.approx(52 * np.log(2) / 2)
    batch = np.eye(3)[[[0, 1, 2, 0]]]
    for options in {"multi_class": "ovo"}, {"multi_class": "ovr", "average": "weighted"}:
        assert_matches("roc_auc_score", [0, 1, 1, 0], batch, labels=[0, 1, 2], **options)


def test_doubtful_columns_of_probabilities_are_warned_of():
    with pytest.warns(UserWarning, match="not sorted"):
        metrics.log_loss([0, 1], [0.5, 0.5], labels=[1, 0])
    with pytest.warns(UserWarning, match="add up to 1"):
        metrics.log_loss([0, 1], [[0.9, 0.9], [0.9, 0.9]])


@pytest.mark.parametrize("label", [0, 1, 2])
def test_the_brier_score_of_one_class_matches_scikit_learn(label):
    assert_matches("brier_score_loss", [label] * 3, [[0.9, 0.8, 0.4]])


@pytest.mark.parametrize(
    ("name", "truth", "given", "value"),
    [
        ("precision_score", [0, 1], [0, 0], 0),
        ("recall_score", [0, 0], [0, 1], 0),
        ("f1_score", [0, 0], [0, 0], 0),
        ("specificity_score", [1, 1], [0, 1], 0),
        ("false_positive_rate", [1, 1], [0, 1], 0),
        ("balanced_accuracy_score", [1, 1], [0, 1], 0.5),
        ("roc_auc_score", [1, 1], [0.2, 0.4], np.nan),
        ("roc_auc_score", [0, 1], [0.2, np.nan], np.nan),
        ("average_precision_score", [0, 0], [0.2, 0.4], 0),
        ("roc_curve", [1, 1], [0.2, 0.4], None),
        ("precision_recall_curve", [0, 0], [0.2, 0.4], None),
        ("classification_report", [0, 1], [0, 0], None),
    ],
)
def test_an_undefined_value_is_warned_of(name, truth, given, value):
    with pytest.warns(UndefinedMetricWarning, match="not defined"):
        found = getattr(metrics, name)(truth, given)
    assert value is None or found == pytest.approx(value, nan_ok=True)


@pytest.mark.filterwarnings("error")
def test_a_chosen_zero_division_is_not_warned_of():
    assert metrics.precision_score([0, 1], [0, 0], zero_division=1) == 1


@pytest.mark.parametrize(
    ("name", "truth", "given", "options", "message"),
    [
        ("f1_score", [0, 1, 2], [0, 1, 1], {}, "Set average"),
        ("f1_score", ["a", "b"], ["a", "a"], {}, "pos_label is 1"),
        ("f1_score", [0, 1], [0.2, 0.7], {}, "Turn scores into classes"),
        ("f1_score", [0, 1], ["0", "1"], {}, "holds text"),
        ("f1_score", [0, 1], [[0, 1], [0, np.nan]], {}, "y_pred has no value in row 1"),
        ("f1_score", [0, 1], None, {}, "must have shape"),
        ("f1_score", [0, 1], [[0, 1], [0]], {}, "differ in length"),
        ("f1_score", [0, None], [0, 1], {}, "y_true has no value in row 1"),
        ("f1_score", [0, 1], [0, 1], {"average": "mean"}, "Unknown average"),
        ("f1_score", [0, 1], [0, 1], {"zero_division": 2}, "zero_division must be"),
        ("confusion_matrix", [0, 1], [0, 1], {"labels": [5]}, "none of the labels"),
        ("confusion_matrix", [0, 1], [0, 1], {"labels": [0, 0]}, "each once"),
        ("roc_auc_score", [0, 1, 2], [1, 2, 3], {}, "needs two classes"),
        ("roc_auc_score", [0, 1, 1], np.ones((3, 2)), {}, r"y_score\[:, 1\]"),
        ("roc_auc_score", [0, 1, 1, 0], np.ones((4, 3)), {}, "list them all in labels"),
        ("roc_curve", [0, 1, 2], [1, 2, 3], {}, "pos_label"),
        ("brier_score_loss", [0, 1], [0.5, 1.5], {}, "from 0 to 1"),
    ],
)
def test_mistakes_are_named(name, truth, given, options, message):
    with pytest.raises(InputError, match=message):
        getattr(metrics, name)(truth, given, **options)


@pytest.mark.parametrize("convert", [list, torch.tensor])
@pytest.mark.parametrize("guess", [0.9, np.nan])
def test_accuracy_warns_of_predictions_that_are_no_classes(convert, guess):
    with pytest.warns(UndefinedMetricWarning, match="Turn scores into classes"):
        assert metrics.accuracy_score(convert([0, 1]), convert([0.0, guess])) == 0.5
