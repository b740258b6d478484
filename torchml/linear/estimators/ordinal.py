"""Regression of ordered classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from torchml.base.data.rows import Rows
from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.model import Classifier
from torchml.base.estimators.modules import Layers, copied, linear_layer
from torchml.base.estimators.state import Learned, fitted_state, state_of
from torchml.core.devices import DeviceLike, float32_device
from torchml.core.errors import InputError, check_number, listing
from torchml.core.progress import Steps
from torchml.core.tensors import to_numpy, to_tensor
from torchml.core.warnings import DataWarning, warn
from torchml.linear.datafits.information import indicator_columns
from torchml.linear.datafits.linear_predictor import raw_scores
from torchml.linear.datafits.ordinal import OrdinalDatafit, ordinal_covariance
from torchml.linear.estimators.base import MAX_ITER, TOL, SummarisedModel
from torchml.linear.estimators.fitted import LinearState, summary_fields
from torchml.linear.estimators.modules import CumulativeLogits


def _probabilities(features: Tensor, coef: Tensor, thresholds: Tensor, ranks: Tensor) -> Tensor:
    """The probabilities (H, N, classes) of ``coef`` (H, D) and ``thresholds`` (H, classes - 1)."""
    scores = raw_scores(features, coef[:, None], torch.zeros_like(coef[:, :1])).mT
    pad = partial(torch.nn.functional.pad, thresholds[:, None])
    upper, lower = pad((0, 1), value=torch.inf), pad((1, 0), value=-torch.inf)
    # As a product, the difference of two cumulative probabilities is accurate in either tail.
    between = (upper - scores).sigmoid_() * (scores - lower).sigmoid_() * -(lower - upper).expm1()
    return between[..., ranks]


@fitted_state
class OrdinalState(LinearState):
    """A cumulative logit model, whose thresholds stand in for the intercept."""

    intercept: float = 0.0
    thresholds: Any  # (classes - 1,)
    order: np.ndarray  # the classes from lowest to highest

    @property
    def terms(self) -> list[str]:
        thresholds = [f"{low} | {high}" for low, high in pairwise(self.order.tolist())]
        return [*thresholds, *(column.name for column in self.columns)]

    @property
    def ranks(self) -> np.ndarray:
        """The position in ``order`` of each of the sorted classes."""
        return np.argsort(self.order)


@dataclass(frozen=True)
class OrdinalFits(FittedBatch):
    """The cumulative logit models of F folds by H candidates."""

    coef: Tensor  # (F, H, D)
    thresholds: Tensor  # (F, H, classes - 1)
    n_iter: Tensor  # (F, H)
    folds: Sequence[Rows]
    ranks: Sequence[Tensor]  # of each fold's sorted classes
    alphas: Sequence[float]

    def predict(self, fold: int, features: Tensor) -> Tensor:
        coef = self.coef[fold, :, : self.folds[fold].width]
        return _probabilities(features, coef, self.thresholds[fold], self.ranks[fold])

    def state(self, fold: int, candidate: int) -> OrdinalState:
        rows, thresholds = self.folds[fold], self.thresholds[fold, candidate].clone()
        coef, ranks = self.coef[fold, candidate, : rows.width].clone(), self.ranks[fold]
        covariance = ordinal_covariance(rows, ranks, coef, thresholds, self.alphas[candidate])
        return OrdinalState(
            **summary_fields(covariance, coef[None], thresholds, partial(indicator_columns, rows)),
            coef=coef,
            thresholds=thresholds,
            order=self.folds[fold].classes[to_numpy(self.ranks[fold]).argsort()],
            n_iter=int(self.n_iter[fold, candidate]),
        )


class OrdinalRegression(Classifier, SummarisedModel):
    """Ordered classes by the cumulative logit, also called proportional odds.

    The probability of the k-th class or a lower one is ``sigmoid(thresholds_[k] - X @ coef_)``. It
    minimises the mean log loss plus ``alpha * sum(coef**2) / 2``.

    Parameters
    ----------
    order : list, default=None
        The classes from lowest to highest. None takes those of an ordered categorical target, or
        else the sorted labels, with a warning if they are text.
    alpha : float, default=0.0
        The strength of the L2 penalty.
    max_iter : int, default=10000
        The most steps of an iterative solver. A fit that needs more gives a warning.
    tol : float, default=1e-9
        How far the objective may end above its minimum, as a share of it.
    device : str or torch.device, default="auto"
        Where to compute, such as "cpu" or "cuda". "auto" takes a GPU if there is one.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficient of each feature. A positive one favours higher classes.
    thresholds_ : ndarray of shape (n_classes - 1,)
        The rising scores that separate the neighbours in ``order_``.
    order_ : ndarray of shape (n_classes,)
        The classes from lowest to highest.
    n_iter_ : int
        The steps that the solver took.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted as for every classifier. The columns of ``predict_proba`` follow them.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if ``X`` was a frame with named columns.

    Examples
    --------
    >>> grades = ["poor", "poor", "fair", "poor", "fair", "good", "fair", "good"]
    >>> model = OrdinalRegression(["poor", "fair", "good"]).fit([[x] for x in range(8)], grades)
    >>> model.predict([[0], [4], [9]]).tolist()
    ['poor', 'fair', 'good']
    """

    _takes_sparse = False
    _batched = ("alpha",)
    order: Any
    alpha: float
    state_: OrdinalState
    thresholds_ = Learned[Any]()
    order_ = Learned[np.ndarray]()

    def __init__(
        self,
        order: Any = None,
        *,
        alpha: float = 0.0,
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    def to_module(self) -> nn.Module:
        """A trainable copy that gives logits."""
        state = state_of(self)
        logits = CumulativeLogits(copied(state.thresholds), copied(state.ranks))
        return Layers(linear_layer(state.coef[None]), logits, is_vector=state.class_count == 2)

    def _check_options(self) -> None:
        super()._check_options()
        check_number("alpha", self.alpha, 0)

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return 0.0, float(self.alpha)

    def _ranks(self, rows: Rows) -> Tensor:
        """The rank of each of the sorted classes of ``rows``."""
        labels = rows.classes.tolist()
        order = rows.order if self.order is None else to_numpy(self.order).ravel().tolist()
        if order is None and len(labels) > 2 and isinstance(labels[0], str):
            warn(
                f"The classes are taken to rise as {listing(labels)}. If they do not, pass order=, "
                "or an ordered categorical as the target.",
                DataWarning,
            )
        order = labels if order is None else order
        if absent := [label for label in labels if order.count(label) != 1]:
            raise InputError(
                f"order must list each class once, which it does not for {listing(absent)}."
            )
        return to_tensor(np.argsort(np.argsort(list(map(order.index, labels)))), rows.target.device)

    def _fit_batch(self, batch: Batch) -> Steps[OrdinalFits]:  # type: ignore[override]
        folds, ranks = batch.folds, list(map(self._ranks, batch.folds))
        targets = [r[rows.target.long()].double() for rows, r in zip(folds, ranks, strict=True)]
        datafit = OrdinalDatafit(folds, targets, batch.class_count, float32_device(self.device))
        coef, thresholds, n_iter = yield from self._solve(datafit, batch)
        alphas = [float(model.alpha) for model in batch.candidates]
        return OrdinalFits(coef, thresholds, n_iter, folds, ranks, alphas)

    def _predict(self, features: Tensor) -> Tensor:
        state, device = self.state_, features.device
        coef, thresholds = (
            to_tensor(v, device, torch.float64) for v in (state.coef, state.thresholds)
        )
        return _probabilities(
            features, coef[None], thresholds[None], to_tensor(state.ranks, device)
        )[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags
