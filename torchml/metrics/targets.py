"""The arguments of a regression metric, for one target or several."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError, check_choice
from torchml.metrics.formulas import pointwise
from torchml.metrics.validation import as_float_tensor, as_result, row_weights, with_rows_last

_AVERAGES = ("uniform_average", "raw_values", "variance_weighted")


@dataclass(frozen=True)
class Targets:
    """Checked true and predicted values, with the rows last as the formulas take them."""

    truth: Tensor  # (K, N)
    prediction: Tensor  # (..., K, N)
    weights: Tensor  # (N,)
    given: tuple[Any, Any]  # the arguments, whose kind the result takes

    @classmethod
    def read(cls, y_true: Any, y_pred: Any, sample_weight: Any) -> "Targets":
        """From (N,) and (..., N) for one target, or (N, K) and (..., N, K)."""
        device = device_of(y_pred, y_true)
        truth = as_float_tensor("y_true", y_true, device)
        prediction = as_float_tensor("y_pred", y_pred, device)
        if truth.ndim not in (1, 2):
            raise InputError(
                f"y_true must have shape (rows,) or (rows, targets), not {tuple(truth.shape)}."
            )
        if not truth.numel():
            raise InputError("y_true is empty.")
        if truth.ndim == 2 and prediction.shape[-2:] == truth.shape:
            truth, prediction = truth.T, prediction.mT
        elif truth.numel() == len(truth):
            prediction = with_rows_last("y_pred", prediction, len(truth))[..., None, :]
            truth = truth.reshape(1, -1)
        else:
            raise InputError(
                f"y_true has shape {tuple(truth.shape)}, so y_pred must have that shape, or end "
                f"with it for a batch, not {tuple(prediction.shape)}."
            )
        return cls(truth, prediction, row_weights(sample_weight, truth[0]), (y_true, y_pred))

    def score(self, formula: Any, **options: Any) -> Tensor:
        """The ``formula`` of each target (..., K)."""
        return formula(self.truth, self.prediction, self.weights, **options)

    def result(self, scores: Tensor, multioutput: Any) -> Any:
        """``scores`` (..., K), averaged over the targets as ``multioutput`` says."""
        if isinstance(multioutput, str):
            check_choice("multioutput", multioutput, _AVERAGES)
            if multioutput == "raw_values":
                return as_result(scores, *self.given)
            shares = scores.new_ones(len(self.truth))
            if multioutput == "variance_weighted":
                variance = pointwise.variance(self.truth, self.weights)
                shares = torch.where(variance.any(), variance, shares)
        else:
            shares = self._shares(multioutput)
        return as_result(pointwise.mean(scores, shares), *self.given)

    def _shares(self, multioutput: Any) -> Tensor:
        if multioutput is None:
            return self.truth.new_ones(len(self.truth))
        shares = as_float_tensor("multioutput", multioutput, self.truth.device)
        if shares.shape != self.truth.shape[:1] or not ((shares >= 0).all() and shares.any()):
            raise InputError(
                f"multioutput must hold {len(self.truth)} weights, one for each target, of zero "
                f"or more and not all zero, not {shares.tolist()}."
            )
        return shares
