"""Regression of ordered classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.base.estimators.model import Classifier, Fits
from torchml.core.devices import DeviceLike, float32_device
from torchml.core.errors import InputError, check_number, listing
from torchml.core.progress import Progress
from torchml.core.tensors import to_numpy, to_tensor
from torchml.core.warnings import warn
from torchml.linear.datafits.ordinal import ThresholdTerm
from torchml.linear.estimators.base import MAX_ITER, TOL, LinearModel, strengths_of
from torchml.linear.estimators.fitted import raw_scores


def _probabilities(features: Tensor, coef: Tensor, thresholds: Tensor, ranks: Tensor) -> Tensor:
    """(H, N, classes), of ``coef`` (H, D) and ``thresholds`` (H, classes - 1)."""
    scores = raw_scores(features, coef[:, None], torch.zeros_like(coef[:, :1])).mT
    pad = partial(torch.nn.functional.pad, thresholds[:, None])
    upper, lower = pad((0, 1), value=torch.inf), pad((1, 0), value=-torch.inf)
    # As a product, the difference of two cumulative chances keeps its digits in either tail.
    chances = (upper - scores).sigmoid_() * (scores - lower).sigmoid_() * -(lower - upper).expm1()
    return chances[..., ranks]


@dataclass(frozen=True)
class OrdinalFits(Fits):
    coef: Tensor  # (F, H, D)
    thresholds: Tensor  # (F, H, classes - 1)
    steps: Tensor  # (F, H)
    folds: Sequence[Rows]
    ranks: Sequence[Tensor]  # of each fold's sorted classes

    def predict(self, fold: int, features: Tensor) -> Tensor:
        coef = self.coef[fold, :, : self.folds[fold].width]
        return _probabilities(features, coef, self.thresholds[fold], self.ranks[fold])

    def attributes(self, fold: int, candidate: int) -> dict[str, Any]:
        return {
            "coef_": self.coef[fold, candidate, : self.folds[fold].width],
            "thresholds_": self.thresholds[fold, candidate],
            "order_": self.folds[fold].classes[to_numpy(self.ranks[fold]).argsort()],
            "n_iter_": int(self.steps[fold, candidate]),
        }


class OrdinalRegression(Classifier, LinearModel):
    """Ordered classes by the cumulative logit, also called proportional odds.

    The chance of the k-th class or a lower one is ``sigmoid(thresholds_[k] - X @ coef_)``. It
    minimises the mean log loss plus ``alpha * sum(coef**2) / 2``.

    Parameters
    ----------
    order : list, optional
        The classes from lowest to highest. By default those of an ordered categorical target, or
        else the sorted labels, with a warning if they are text.

    Attributes
    ----------
    order_ : array
        The classes from lowest to highest. As for every classifier, ``classes_`` and the columns
        of ``predict_proba`` are sorted by label.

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
    thresholds_: Any
    order_: np.ndarray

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

    def _check_options(self) -> None:
        super()._check_options()
        check_number("alpha", self.alpha, 0)

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return 0.0, float(self.alpha)

    def _ranks(self, rows: Rows) -> Tensor:
        labels = rows.classes.tolist()
        order = rows.order if self.order is None else to_numpy(self.order).ravel().tolist()
        if order is None and len(labels) > 2 and isinstance(labels[0], str):
            warn(
                f"The classes are taken to rise as {listing(labels)}. If they do not, pass order=, "
                "or an ordered categorical as the target.",
            )
        order = labels if order is None else order
        if absent := [label for label in labels if order.count(label) != 1]:
            raise InputError(
                f"order must list each class once, which it does not for {listing(absent)}."
            )
        return to_tensor(np.argsort(np.argsort(list(map(order.index, labels)))), rows.target.device)

    def _fit_batch(
        self, folds: Sequence[Rows], candidates: Sequence[Any], classes: int, progress: Progress
    ) -> OrdinalFits:
        ranks = list(map(self._ranks, folds))
        targets = [own[rows.target.long()].double() for rows, own in zip(folds, ranks, strict=True)]
        term = ThresholdTerm(folds, targets, classes, float32_device(self.device))
        solution = self._solve(term, strengths_of(folds, candidates), progress)
        coef, thresholds = term.to_input_units(solution.weights.unflatten(0, (len(folds), -1)))
        return OrdinalFits(coef, thresholds, solution.steps.view(len(folds), -1), folds, ranks)

    def _predict(self, features: Tensor) -> Tensor:
        coef, thresholds = (
            to_tensor(v, features.device, torch.float64) for v in (self.coef_, self.thresholds_)
        )
        ranks = to_tensor(np.argsort(self.order_), features.device)
        return _probabilities(features, coef[None], thresholds[None], ranks)[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags
