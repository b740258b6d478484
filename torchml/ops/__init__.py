"""The hot kernels. This module alone chooses between their versions.

``plain`` has the reference implementations, in torch, for any device. ``cpu`` and ``cuda`` have the
fused ones, which for trees give the same bits. ``TORCHML_KERNELS=torch`` forces the plain ones.
"""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import CPU, is_gpu
from torchml.core.errors import check_choice
from torchml.core.progress import Progress, Steps
from torchml.core.sparse import Matrix, Sparse, stored
from torchml.ops import cuda, plain
from torchml.ops.cuda.growth import tree_bytes as tree_bytes
from torchml.ops.cuda.paths import MOST_COLUMNS
from torchml.ops.cuda.self_check import Reference, is_trusted, trusts_rounds
from torchml.ops.layout import Bins, Forest, Grown, Squares, TreeJobs
from torchml.ops.plain.centres import Membership
from torchml.ops.rounds import ActiveBoosters, RoundDraws, RoundLoss


def may_fuse() -> bool:
    """Whether ``TORCHML_KERNELS`` allows the fused kernels."""
    choice = os.environ.get("TORCHML_KERNELS") or "auto"
    check_choice("TORCHML_KERNELS", choice, ("auto", "torch"))
    return choice == "auto"


def _version(op: str, tensor: Tensor) -> Any:
    device, fuses = tensor.device, may_fuse()
    if fuses and device.type == "cpu":
        return getattr(import_module("torchml.ops.cpu"), op)  # Numba is slow to import
    fuses = fuses and is_gpu(device) and op in cuda.__all__ and is_trusted(device, op)
    return getattr(cuda if fuses else plain, op)


def prepare(with_paths: bool, progress: Progress) -> None:
    """Load the CPU's kernels for trees and, if asked, for ``follow_paths``.

    Only if some must be compiled does it report ``progress``, and call on other cores.
    """
    if may_fuse():
        import_module("torchml.ops.cpu").prepare(with_paths, progress)


def sort_columns(features: Tensor) -> Tensor:
    """Each column of ``features`` (N, D) as a sorted row of (D, N), with NaN last."""
    return _version("sort_columns", features)(features)


def bin_values(features: Tensor, edges: Tensor) -> Tensor:
    """The uint8 bin (N, D) of each value: 0 for NaN, else 1 + the ``edges`` (D, 256) below it."""
    return _version("bin_values", features)(features, edges)


def exponentiate(values: Tensor) -> Tensor:
    """``exp`` of float64 ``values``, which are overwritten, with the same bits on every device."""
    return _version("exponentiate", values)(values)


def weighted_magnitude(values: Tensor, weights: Tensor) -> Tensor:
    """The sum (T, K) of ``abs(values)`` (T, K, N) times ``weights`` (T, N), in any order."""
    return _version("weighted_magnitude", values)(values, weights)


def to_fixed_point(values: Tensor, weights: Tensor, scale: Tensor, least: int) -> Tensor:
    """``round(round(values * scale) * weights)`` as int64. ``values`` is overwritten.

    If ``least`` is 1, so is the result for every row that has a weight.
    """
    return _version("to_fixed_point", values)(values, weights, scale, least)


def bootstrap(
    keys: Tensor, lengths: Tensor, sizes: Tensor, rows: int, running: Tensor | None
) -> Tensor:
    """How often (T, N) each row comes up when each tree draws ``sizes`` of its ``lengths`` rows.

    ``running`` (T, N) has the running sums of the rows' chances, unless those are equal.
    """
    return _version("bootstrap", keys)(keys, lengths, sizes, rows, running)


def grow_trees(bins: Bins, jobs: TreeJobs) -> Grown:
    """Grow every tree of a batch to its limits.

    Processes that work together each pass their own rows, dense and without ``targets``, and get
    the trees of all rows.
    """
    grow = _version("grow_trees", bins.by_row)
    if processes.count() > 1:  # each version exchanges sums in its own way, so all need the same
        uses = [grow is plain.grow_trees, grow is cuda.grow_trees]
        if (processes.total(torch.tensor(uses, device=CPU).long()) % processes.count()).any():
            grow = plain.grow_trees
    return grow(bins, jobs)


def fused_rounds(
    bins: Bins, active: ActiveBoosters, draws: RoundDraws, loss: RoundLoss, reference: Reference
) -> Any:
    """What grows many rounds of these boosters in one call, as ``cpu.FusedRounds``; or None.

    ``reference`` grows one round in torch. It also serves other devices, a loss that no kernel
    knows, and shared rows.
    """
    device = active.raw.device
    if processes.count() > 1 or not may_fuse():
        return None
    if device != CPU:
        is_sound = is_gpu(device) and trusts_rounds(active, draws, loss, reference)
        return cuda.FusedRounds(bins, active, draws, loss) if is_sound else None
    return _version("FusedRounds", active.raw)(bins, active, draws, loss)


def add_leaves(features: Tensor, forest: Forest, trees: range, totals: Tensor) -> None:
    """Add to ``totals`` (N, K) the leaf that each row reaches in each of ``trees``, in order.

    Trees with one value per leaf take turns among the K outputs.
    """
    _version("add_leaves", features)(features, forest, trees, totals)


def multiply_sparse(matrix: Sparse, factor: Tensor) -> Tensor:
    """``matrix`` (N, D) times ``factor`` (D, K), both of one precision."""
    return _version("multiply_sparse", factor)(matrix, factor)


def multiply(matrix: Matrix, factor: Tensor) -> Tensor:
    """The product of a dense or sparse ``matrix`` (N, D) and ``factor`` (D, K)."""
    return multiply_sparse(matrix, factor) if isinstance(matrix, Sparse) else matrix @ factor


def has_paths(device: torch.device, gram_width: int | None = None) -> bool:
    """Whether ``follow_paths`` runs on ``device``, for Gram matrices of this width or for rows.

    Elsewhere its reference runs, the batched solver in ``linear``.
    """
    if not may_fuse() or not is_gpu(device):
        return may_fuse() and device.type == "cpu"
    is_narrow = gram_width is not None and gram_width <= MOST_COLUMNS
    return is_narrow and is_trusted(device, "follow_paths")


def follow_paths(
    folds: Sequence[Squares], l1: Tensor, l2: Tensor, paths: Sequence[Sequence[int]],
    positive: bool, tol: float, max_iter: int,
) -> Steps[tuple[Tensor, Tensor, Tensor]]:  # fmt: skip
    """The weights (F, H, D) of least penalised error, the steps taken, and whether each converged.

    ``l1``, above zero, and ``l2`` are strengths (F, H) in the input's units. Each of ``paths``
    lists candidates, of which each starts from the one before and takes up to ``max_iter`` steps.
    """
    return _version("follow_paths", l1)(folds, l1, l2, paths, positive, tol, max_iter)


def add_rows(table: Tensor, index: Tensor, rows: Tensor) -> None:
    """Add ``rows`` (N, K) to the rows ``index`` (N,) of ``table``, alike on every run."""
    _version("add_rows", table)(table, index, rows)


def manhattan_distances(queries: Tensor, points: Tensor) -> Tensor:
    """The sum of absolute differences (Q, P) between each of ``queries`` and of ``points``."""
    suits = may_fuse() and is_gpu(points.device) and points.dtype == torch.float64
    if suits and is_trusted(points.device, "manhattan_distances"):
        return cuda.manhattan_distances(queries, points)
    return torch.cdist(queries, points, p=1)


def nearest(queries: Matrix, points: Matrix, count: int, power: int) -> tuple[Tensor, Tensor]:
    """For each query, the least ``count`` sums of ``abs(query - point) ** power``, and their rows.

    Both are (N, count), nearest first; a tie goes to the earlier row. ``power`` is 1 or 2, and
    the matrices are of one precision, both sparse or both dense.
    """
    if is_gpu(points.device):
        return plain.nearest(queries, points, count, power, manhattan_distances)
    return _version("nearest", stored(points))(queries, points, count, power)


def squared_distances(points: Matrix, centres: Tensor) -> Tensor:
    """From each of the float64 ``centres`` (C, D) to each of ``points`` (N, D), as (C, N)."""
    return _version("squared_distances", centres)(points, centres)


def reassign(
    points: Matrix, weights: Tensor, centres: Tensor, drift: Tensor, members: Membership
) -> tuple[Tensor, Tensor]:
    """Update ``members`` for ``centres`` (R, K, D) that have just moved by ``drift`` (R, K).

    A tie goes to the earlier centre. Returns, over the points that join each centre less those
    that leave it, the weighted sum of ``point - centre`` (R, K, D) and the weight (R, K).
    """
    return _version("reassign", centres)(points, weights, centres, drift, members)
