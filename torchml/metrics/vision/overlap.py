"""The overlap of masks and of boxes."""

from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError, check_choice
from torchml.metrics.validation import (
    as_float_tensor,
    as_result,
    batch_shape,
    element_weights,
    image_pair,
    zero_division_value,
)


def intersection_over_union(
    y_true: Any,
    y_pred: Any,
    *,
    kind: str | None = None,
    pairwise: bool = False,
    batch_axes: int = 0,
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """``area(both) / area(either)`` of masks or boxes, from 0 to 1 (best).

    Use it for segmentation and detection, where the background would flatter accuracy.

    Parameters
    ----------
    y_true : array-like
        A mask of 0 and 1 in any shape, or boxes (..., 4) as ``x1, y1, x2, y2``.
    y_pred : array-like
        The prediction, shaped like ``y_true``. Further leading axes are a batch.
    kind : {"masks", "boxes"}, default=None
        By default, masks if both hold only 0 and 1, or ``y_true`` is of bool or uint8.
    pairwise : bool, default=False
        Score each of the boxes (N, 4) against each of (..., M, 4), which gives (..., N, M).
    batch_axes : int, default=0
        How many leading axes of ``y_true`` count separate masks.
    sample_weight : array-like, default=None
        The weight of each pixel of a mask, shaped like ``y_true``.
    zero_division : {"warn", 0, 1, NaN}, default="warn"
        The score when both are empty. "warn" is 0 with a warning.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each pair of masks or of boxes.

    Examples
    --------
    >>> intersection_over_union([[1, 1], [0, 0]], [[1, 0], [0, 0]])
    0.5
    >>> intersection_over_union([0, 0, 2, 2], [[1, 1, 2, 2], [5, 5, 6, 6]])
    array([0.25, 0.  ])
    """
    check_choice("kind", kind, (None, "masks", "boxes"))
    device = device_of(y_pred, y_true)
    truth, prediction = (
        as_float_tensor("y_true", y_true, device),
        as_float_tensor("y_pred", y_pred, device),
    )
    binary = all(((part == 0) | (part == 1)).all() for part in (truth, prediction))
    is_mask = binary or str(getattr(y_true, "dtype", "")).endswith(("bool", "uint8"))
    if kind == "boxes" or (kind is None and (pairwise or not is_mask) and truth.shape[-1:] == (4,)):
        if sample_weight is not None:
            raise InputError("sample_weight is for the pixels of masks, not for boxes.")
        intersection, union = _box_areas(truth, prediction, pairwise)
    elif not binary or pairwise:
        raise InputError(
            "Masks hold only 0 and 1: apply a threshold, or pick a class with ==. Boxes, which "
            "pairwise needs, have 4 numbers each, and may need kind='boxes'."
        )
    else:
        truth, prediction = image_pair(("y_true", "y_pred"), truth, prediction, batch_axes)
        weights = element_weights(sample_weight, truth).reshape(truth.shape)
        intersection, union = (
            (part * weights).flatten(batch_axes - truth.ndim).sum(-1)
            for part in (truth * prediction, torch.maximum(truth, prediction))
        )
    fill = zero_division_value(
        zero_division, union == 0, "IoU is not defined when both regions are empty"
    )
    return as_result((intersection / union).where(union != 0, fill), y_true, y_pred)


def _box_areas(truth: Tensor, prediction: Tensor, pairwise: bool) -> tuple[Tensor, Tensor]:
    for name, boxes in ("y_true", truth), ("y_pred", prediction):
        if boxes.shape[-1:] != (4,):
            raise InputError(f"Boxes have 4 numbers each, but {name} is {tuple(boxes.shape)}.")
        is_valid = ((boxes[..., 2:] >= boxes[..., :2]).all(-1) & boxes.isfinite().all(-1)).flatten()
        if not is_valid.all():
            raise InputError(
                f"Box {int((~is_valid).nonzero()[0])} of {name} is not x1, y1, x2, y2 with finite "
                "x1 <= x2 and y1 <= y2."
            )
    if not pairwise:
        batch_shape(("y_true", "y_pred"), truth, prediction)
    elif truth.ndim != 2 or prediction.ndim < 2:
        raise InputError("pairwise takes y_true as (N, 4), and y_pred as (M, 4) or (..., M, 4).")
    else:
        truth, prediction = truth[:, None], prediction[..., None, :, :]
    low = torch.maximum(truth[..., :2], prediction[..., :2])
    intersection = (torch.minimum(truth[..., 2:], prediction[..., 2:]) - low).clamp(min=0).prod(-1)
    part = [(boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (truth, prediction)]
    return intersection, part[0] + part[1] - intersection
