"""The overlap of masks and of boxes."""

from typing import Any

import torch
from torch import Tensor

from torchml.core.devices import device_of
from torchml.core.errors import InputError, check_choice
from torchml.metrics.validation import (
    batch_shape,
    fill_for,
    image_pair,
    numbers,
    result,
    weights_like,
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

    Use it for segmentation and detection, where the background would flatter accuracy. A pair
    of masks has one score, and so has each pair of boxes.

    Parameters
    ----------
    y_true : a mask of 0 and 1 in any shape, or boxes (..., 4) as ``x1, y1, x2, y2``
    y_pred : like ``y_true``, or a batch of such
    kind : "masks" or "boxes", optional
        By default, masks if both hold only 0 and 1, or ``y_true`` is of bool or uint8.
    pairwise : bool
        Score each of the boxes (N, 4) against each of (..., M, 4), which gives (..., N, M).
    batch_axes : int
        How many leading axes of ``y_true`` count separate masks.
    sample_weight : like ``y_true``, optional
        The weight of each pixel of a mask.
    zero_division : "warn", 0, 1 or NaN
        The score when both are empty. "warn" is 0 with a warning.

    Examples
    --------
    >>> intersection_over_union([[1, 1], [0, 0]], [[1, 0], [0, 0]])
    0.5
    >>> intersection_over_union([0, 0, 2, 2], [[1, 1, 2, 2], [5, 5, 6, 6]])
    array([0.25, 0.  ])
    """
    check_choice("kind", kind, (None, "masks", "boxes"))
    device = device_of(y_pred, y_true)
    truth, guess = numbers("y_true", y_true, device), numbers("y_pred", y_pred, device)
    binary = all(((own == 0) | (own == 1)).all() for own in (truth, guess))
    is_mask = binary or str(getattr(y_true, "dtype", "")).endswith(("bool", "uint8"))
    if kind == "boxes" or (kind is None and (pairwise or not is_mask) and truth.shape[-1:] == (4,)):
        if sample_weight is not None:
            raise InputError("sample_weight is for the pixels of masks, not for boxes.")
        both, either = _box_areas(truth, guess, pairwise)
    elif not binary or pairwise:
        raise InputError(
            "Masks hold only 0 and 1: apply a threshold, or pick a class with ==. Boxes, which "
            "pairwise needs, have 4 numbers each, and may need kind='boxes'."
        )
    else:
        truth, guess = image_pair(("y_true", "y_pred"), truth, guess, batch_axes)
        weights = weights_like(sample_weight, truth).reshape(truth.shape)
        both, either = (
            (own * weights).flatten(batch_axes - truth.ndim).sum(-1)
            for own in (truth * guess, torch.maximum(truth, guess))
        )
    fill = fill_for(zero_division, either == 0, "IoU is not defined when both regions are empty")
    return result((both / either).where(either != 0, fill), y_true, y_pred)


def _box_areas(truth: Tensor, guess: Tensor, pairwise: bool) -> tuple[Tensor, Tensor]:
    for name, boxes in ("y_true", truth), ("y_pred", guess):
        if boxes.shape[-1:] != (4,):
            raise InputError(f"Boxes have 4 numbers each, but {name} is {tuple(boxes.shape)}.")
        sound = ((boxes[..., 2:] >= boxes[..., :2]).all(-1) & boxes.isfinite().all(-1)).flatten()
        if not sound.all():
            raise InputError(
                f"Box {int((~sound).nonzero()[0])} of {name} is not x1, y1, x2, y2 with finite "
                "x1 <= x2 and y1 <= y2."
            )
    if not pairwise:
        batch_shape(("y_true", "y_pred"), truth, guess)
    elif truth.ndim != 2 or guess.ndim < 2:
        raise InputError("pairwise takes y_true as (N, 4), and y_pred as (M, 4) or (..., M, 4).")
    else:
        truth, guess = truth[:, None], guess[..., None, :, :]
    low = torch.maximum(truth[..., :2], guess[..., :2])
    both = (torch.minimum(truth[..., 2:], guess[..., 2:]) - low).clamp(min=0).prod(-1)
    own = [(boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (truth, guess)]
    return both, own[0] + own[1] - both
