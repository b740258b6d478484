"""The perplexity of a language model."""

from typing import Any

import torch

from torchml.core.devices import device_of, slices, tile_bytes
from torchml.core.errors import InputError
from torchml.core.tensors import to_tensor
from torchml.metrics.formulas.pointwise import masked_mean
from torchml.metrics.validation import (
    are_distributions,
    as_float_tensor,
    as_result,
    element_weights,
    warn_of_nan,
    warn_undefined,
)


def perplexity(
    y_true: Any,
    y_proba: Any,
    *,
    from_logits: bool = False,
    ignore_index: int | None = None,
    sample_weight: Any = None,
) -> Any:
    """``exp(mean(-log(p)))``, where ``p`` is the probability given to each true token.

    It runs from 1 (best) upwards, and guessing evenly scores the size of the vocabulary. Use it
    to compare language models that share a tokenizer.

    Parameters
    ----------
    y_true : array-like of int
        The token numbers, in any shape.
    y_proba : array-like of shape (..., *y_true.shape, vocabulary)
        Each position predicts the token at that same position: shift a model's output first.
    from_logits : bool, default=False
        Whether ``y_proba`` holds logits or log-probabilities.
    ignore_index : int, default=None
        The token number that marks padding.
    sample_weight : array-like, default=None
        The weight of each token, shaped like ``y_true``.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(perplexity([0, 2], [[0.5, 0.25, 0.25], [0.5, 0.375, 0.125]]), 4)
    4.0
    """
    device = device_of(y_proba, y_true)
    tokens = as_float_tensor("y_true", y_true, device)
    is_floats = "float" in str(getattr(y_proba, "dtype", ""))
    given = to_tensor(y_proba, device) if is_floats else as_float_tensor("y_proba", y_proba, device)
    extra = given.ndim - tokens.ndim - 1
    if extra < 0 or given.shape[extra:-1] != tokens.shape or not given.numel():
        raise InputError(
            f"y_true has shape {tuple(tokens.shape)}, so y_proba must have a row of probabilities "
            f"for each of those tokens, not the shape {tuple(given.shape)}."
        )
    weights, tokens, size = (
        element_weights(sample_weight, tokens),
        tokens.flatten(),
        given.shape[-1],
    )
    if ignore_index is not None:
        weights = weights * (tokens != ignore_index)
    tokens = tokens.where(weights > 0, 0)
    if (wrong := (tokens != tokens.round()) | (tokens < 0) | (tokens >= size)).any():
        raise InputError(
            f"y_true holds {float(tokens[wrong][0]):g}, but tokens are numbered from 0 to "
            f"{size - 1}. If that marks padding, pass it as ignore_index."
        )
    given, logs = given.reshape(*given.shape[:extra], len(tokens), size), []
    # A vocabulary is large, so only a few positions at a time are held in double precision.
    for part in slices(len(tokens), 8 * given[..., 0, :].numel(), tile_bytes(device)):
        rows = given[..., part, :].double()
        chosen = rows.gather(-1, tokens[part].long().expand(rows.shape[:-1])[..., None])[..., 0]
        if not from_logits and not are_distributions(rows[..., weights[part] > 0, :]):
            raise InputError("Rows of y_proba must add up to 1. For logits, set from_logits=True.")
        logs.append(chosen - rows.logsumexp(-1) if from_logits else chosen.log())
    score = masked_mean(-torch.cat(logs, -1), weights).exp()
    warn_undefined(score.isinf(), "Perplexity is infinite: a true token has probability 0.")
    if not weights.any():
        warn_undefined(True, "Perplexity is not defined when every token is ignored.")
        return as_result(score, y_true, y_proba)
    return as_result(warn_of_nan(score, "Perplexity"), y_true, y_proba)
