"""Metrics of the order in which each query's items are ranked."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from torchml.core.devices import CPU, device_of
from torchml.core.errors import InputError, check_integer, check_number
from torchml.metrics.formulas.pointwise import mean
from torchml.metrics.formulas.rank_based import SortedScores
from torchml.metrics.validation import (
    as_float_tensor,
    as_result,
    batch_shape,
    row_weights,
    warn_of_nan,
    warn_undefined,
)


def dcg_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: Any = None,
    ignore_ties: bool = False,
) -> Any:
    """The mean over queries of ``sum(relevance / log(1 + rank))``. Higher is better, without limit.

    Use it for graded relevance, when queries with more to find should count for more.

    Parameters
    ----------
    y_true : array-like of shape (queries, items)
        The relevance of each item. It may also be one query, or a list of queries of any lengths.
    y_score : array-like of shape (..., queries, items)
        The score of each item; the highest has rank 1. Leading axes are scored as a batch.
    k : int, default=None
        Count only the first ``k`` ranks.
    log_base : float, default=2
        The base of the logarithm that discounts a rank.
    sample_weight : array-like of shape (queries,), default=None
        The weight of each query.
    ignore_ties : bool, default=False
        Put the later of tied items first, and not take the mean over all their orders.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> dcg_score([[3, 0, 2], [1]], [[0.9, 0.5, 0.1], [0.2]])
    2.5
    """
    check_number("log_base", log_base, 1, ends="()")
    gains, scores, given = _read(y_true, y_score, k, ignore_ties)
    each = _discounted(gains, scores, k) * math.log2(log_base)
    return as_result(_over_queries(each, sample_weight, gains, "DCG"), *given)


def ndcg_score(
    y_true: Any,
    y_score: Any,
    *,
    k: int | None = None,
    sample_weight: Any = None,
    ignore_ties: bool = False,
) -> Any:
    """The mean over queries of the DCG divided by that of the ideal order, from 0 to 1 (best).

    Use it for graded relevance, when every query should count alike. A query with nothing relevant
    scores 0, with a warning.

    Parameters
    ----------
    y_true : array-like of shape (queries, items)
        The relevance of each item. It may also be one query, or a list of queries of any lengths.
    y_score : array-like of shape (..., queries, items)
        The score of each item; the highest has rank 1. Leading axes are scored as a batch.
    k : int, default=None
        Count only the first ``k`` ranks.
    sample_weight : array-like of shape (queries,), default=None
        The weight of each query.
    ignore_ties : bool, default=False
        Put the later of tied items first, and not take the mean over all their orders.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> round(ndcg_score([[0, 0, 1], [1, 0]], [[3, 2, 1], [2, 1]]), 4)
    0.75
    """
    gains, scores, given = _read(y_true, y_score, k, ignore_ties)
    if len(negative := (gains < 0).nonzero()):
        raise InputError(f"y_true has a negative relevance in query {int(negative[0, 0])}.")
    ideal = _discounted(gains, gains, k)
    warn_undefined(ideal == 0, "NDCG is not defined for a query with nothing relevant, and is 0.")
    each = _discounted(gains, scores, k) / ideal.where(ideal != 0, 1)
    return as_result(_over_queries(each, sample_weight, gains, "NDCG"), *given)


def mean_reciprocal_rank(
    y_true: Any, y_score: Any, *, k: int | None = None, sample_weight: Any = None
) -> Any:
    """The mean over queries of ``1 / rank`` of the first relevant item, from 0 to 1 (best).

    Use it when one good answer is enough. Ties give the mean over all their orders. A query scores
    0 if nothing relevant is in its first ``k`` ranks, with a warning if nothing is relevant at all.

    Parameters
    ----------
    y_true : array-like of shape (queries, items)
        The relevance of each item, which counts if it is above 0. It may also be one query, or a
        list of queries of any lengths.
    y_score : array-like of shape (..., queries, items)
        The score of each item; the highest has rank 1. Leading axes are scored as a batch.
    k : int, default=None
        Count only the first ``k`` ranks.
    sample_weight : array-like of shape (queries,), default=None
        The weight of each query.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each prediction in the batch.

    Examples
    --------
    >>> mean_reciprocal_rank([[0, 1, 0], [1, 0]], [[0.9, 0.5, 0.1], [0.8, 0.3]])
    0.75
    """
    gains, scores, given = _read(y_true, y_score, k, False)
    warn_undefined(
        ~(gains > 0).any(-1),
        "The rank is not defined for a query with nothing relevant: it adds 0.",
    )
    descending, ranks = SortedScores(-scores), _ranks(gains)
    relevant = descending.in_order((gains > 0).double())
    # The chance of a relevant item at a rank, given none before, in a random order of the ties.
    chance = (descending.through(relevant) - descending.before(relevant)) / (
        descending.end + 1 - ranks
    )
    chance = chance.clamp(0, 1)
    none_before = pad((1 - chance).cumprod(-1), (1, -1), value=1)
    each = descending.propagate_nan((none_before * chance / ranks)[..., :k].sum(-1))
    return as_result(_over_queries(each, sample_weight, gains, "The reciprocal rank"), *given)


def _ranks(gains: Tensor) -> Tensor:
    return torch.arange(1, gains.shape[-1] + 1, dtype=torch.float64, device=gains.device)


def _discounted(gains: Tensor, scores: Tensor, k: int | None) -> Tensor:
    descending, ranks = SortedScores(-scores), _ranks(gains)
    discounts = (ranks <= (k or math.inf)) / (ranks + 1).log2()
    before = pad(discounts.cumsum(0), (1, 0))
    shared = (before[descending.end] - before[descending.start]) / (
        descending.end - descending.start
    )
    return descending.propagate_nan((descending.in_order(gains) * shared).sum(-1))


def _over_queries(each: Tensor, sample_weight: Any, gains: Tensor, name: str) -> Tensor:
    return warn_of_nan(mean(each, row_weights(sample_weight, gains)), name)


def _read(
    y_true: Any, y_score: Any, k: int | None, ignore_ties: bool
) -> tuple[Tensor, Tensor, tuple[Any, Any]]:
    """Relevance (Q, D) and scores (..., Q, D), where padding comes last and is worth nothing."""
    if k is not None:
        check_integer("k", k, 1)
    given = _first_array(y_true), _first_array(y_score)
    device = device_of(*reversed(given))
    gains, lengths = _padded("y_true", y_true, device)
    scores, counts = _padded("y_score", y_score, device)
    if gains.ndim not in (1, 2):
        raise InputError(f"y_true must be (queries, items), not {tuple(gains.shape)}.")
    if lengths.ndim and counts.shape[-1:] == lengths.shape and (counts != lengths).any():
        index = tuple((counts != lengths).nonzero()[0].tolist())
        raise InputError(
            f"Query {index[-1]} has {int(lengths[index[-1]])} items in y_true, but "
            f"{int(counts[index])} in y_score."
        )
    batch_shape(("y_true", "y_score"), gains, scores)
    if gains.ndim == 1:
        gains, scores, lengths = gains[None], scores[..., None, :], lengths[None]
    if len(unknown := (~gains.isfinite()).nonzero()):
        raise InputError(f"y_true has a missing or infinite value in query {int(unknown[0, 0])}.")
    if ignore_ties:
        indices = scores.nan_to_num().argsort(dim=-1, stable=True).argsort(dim=-1).double()
        scores = indices.masked_fill(scores.isnan(), torch.nan)
    padding = _ranks(gains) > lengths.to(device)[:, None]
    scores = scores.clamp(min=torch.finfo(torch.float64).min).masked_fill(padding, -torch.inf)
    return gains, scores, given


def _is_nested(values: Any) -> bool:
    """Whether ``values`` is a sequence of sequences that may differ in length."""
    loose = isinstance(values, list | tuple) or str(getattr(values, "dtype", "")) == "object"
    first = next(iter(values), None) if loose else None
    return isinstance(first, list | tuple) or getattr(first, "ndim", 0) > 0


def _first_array(values: Any) -> Any:
    return _first_array(next(iter(values))) if _is_nested(values) else values


def _padded(name: str, values: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    """``values`` with zeros after the end of each query, and the lengths of the queries."""
    if not _is_nested(values):
        whole = as_float_tensor(name, values, device)
        if not whole.ndim:
            raise InputError(f"{name} must hold a list of items for each query, not {values!r}.")
        return whole, torch.full(whole.shape[:-1], whole.shape[-1], device=CPU)
    home = device_of(_first_array(values))  # lists are padded before they travel
    parts, lengths = zip(*(_padded(name, part, home) for part in values), strict=True)
    if len({part.shape if part.ndim > 1 else None for part in parts}) > 1:
        raise InputError(f"The predictions in the batch {name} differ in their queries.")
    return pad_sequence(list(parts), batch_first=True).to(device), torch.stack(lengths)
