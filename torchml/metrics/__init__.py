"""Scores of predictions, with scikit-learn's names and argument order.

Each takes lists, arrays, series or tensors, and computes on the device of the predictions.
Predictions may have leading axes, which are scored as a batch. Tensors in give a tensor out.
A value that is not defined comes with scikit-learn's ``UndefinedMetricWarning``.
"""

from torchml.metrics.tabular.classification import (
    accuracy_score,
    balanced_accuracy_score,
    classification_report,
    confusion_matrix,
)
from torchml.metrics.tabular.clustering import adjusted_rand_score, silhouette_score
from torchml.metrics.tabular.correlation import pearson_correlation, spearman_correlation
from torchml.metrics.tabular.curves import (
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)
from torchml.metrics.tabular.deviances import (
    d2_poisson_score,
    d2_tweedie_score,
    mean_gamma_deviance,
    mean_poisson_deviance,
    mean_tweedie_deviance,
)
from torchml.metrics.tabular.probabilities import brier_score_loss, log_loss
from torchml.metrics.tabular.ranking import dcg_score, mean_reciprocal_rank, ndcg_score
from torchml.metrics.tabular.rates import (
    f1_score,
    false_positive_rate,
    fbeta_score,
    precision_score,
    recall_score,
    specificity_score,
)
from torchml.metrics.tabular.regression import (
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_pinball_loss,
    mean_squared_error,
    r2_score,
    relative_absolute_error,
    relative_squared_error,
    root_mean_squared_error,
)
from torchml.metrics.text.bleu import bleu_score
from torchml.metrics.text.perplexity import perplexity
from torchml.metrics.vision.generative import frechet_inception_distance, inception_score
from torchml.metrics.vision.overlap import intersection_over_union
from torchml.metrics.vision.quality import peak_signal_noise_ratio, structural_similarity

__all__ = [
    "accuracy_score",
    "adjusted_rand_score",
    "average_precision_score",
    "balanced_accuracy_score",
    "bleu_score",
    "brier_score_loss",
    "classification_report",
    "confusion_matrix",
    "d2_poisson_score",
    "d2_tweedie_score",
    "dcg_score",
    "f1_score",
    "false_positive_rate",
    "fbeta_score",
    "frechet_inception_distance",
    "inception_score",
    "intersection_over_union",
    "log_loss",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_gamma_deviance",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_reciprocal_rank",
    "mean_squared_error",
    "mean_tweedie_deviance",
    "ndcg_score",
    "peak_signal_noise_ratio",
    "pearson_correlation",
    "perplexity",
    "precision_recall_curve",
    "precision_score",
    "r2_score",
    "recall_score",
    "relative_absolute_error",
    "relative_squared_error",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "silhouette_score",
    "spearman_correlation",
    "specificity_score",
    "structural_similarity",
]
