"""Randomized truncated SVD of a dense or sparse matrix."""

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import slices, tile_bytes
from torchml.core.random import centred_uniform
from torchml.core.sparse import Matrix, Sparse, stored
from torchml.core.tensors import to_numpy, to_tensor

_OVERSAMPLES = 10  # further random vectors, as in scikit-learn's randomized_svd
# A squared length under this share of the greatest is rounding.
_ROUNDING = {torch.float32: 1e-13, torch.float64: 1e-15}
# With the least over this share of the greatest, one product without whitening loses nothing.
_WELL_CONDITIONED = {torch.float32: 1e-3, torch.float64: 1e-5}


def truncated_svd(matrix: Matrix, count: int, n_iter: int, key: int) -> tuple[Tensor, Tensor]:
    """At most ``count`` singular values, and their right vectors as the columns of (D, count).

    The largest entry of each vector is positive. Past the matrix's rank they are zero.
    """
    count, width = min(count, *matrix.shape), min(count + _OVERSAMPLES, *matrix.shape)
    if isinstance(matrix, Tensor) and matrix.shape[1] <= 2 * n_iter * width:
        squares, vectors = _axes(matrix)  # exact, and quicker than iterating
    else:
        transposed = matrix.transposed() if isinstance(matrix, Sparse) else matrix.T
        right = ops.multiply(transposed, _left_basis(matrix, transposed, width, n_iter, key))
        squares, rotation = _axes(right)
        vectors = right.double() @ (rotation * _inverse_roots(squares))
    squares, vectors = squares[:count], vectors[:, :count]
    # Rounded, so that entries of equal size are told apart alike on every device.
    largest = (vectors.abs() * 1e4).round().argmax(0, keepdim=True)
    return squares.sqrt(), vectors * vectors.gather(0, largest).sign() * (squares > 0)


def _axes(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The squared singular values, largest first, and the right vectors. Both are float64."""
    gram = matrix.new_zeros(matrix.shape[1], matrix.shape[1], dtype=torch.float64)
    for rows in slices(len(matrix), 8 * matrix.shape[1], tile_bytes(matrix.device)):
        tile = matrix[rows].double()
        gram.addmm_(tile.T, tile)
    squares, vectors = (part.flip(-1) for part in torch.linalg.eigh(gram.cpu()))
    squares = np.where(squares > squares[0] * _ROUNDING[matrix.dtype], to_numpy(squares), 0)
    return to_tensor(squares, matrix.device), vectors.to(matrix.device)


def _inverse_roots(squares: Tensor) -> Tensor:
    return squares.rsqrt().where(squares > 0, 0)


def _left_basis(matrix: Matrix, transposed: Matrix, width: int, n_iter: int, key: int) -> Tensor:
    """Orthonormal columns (N, width) that nearly span the largest left singular vectors."""
    dtype = stored(matrix).dtype
    block = centred_uniform(key, (min(matrix.shape), width), matrix.device).to(dtype)
    if len(block) < matrix.shape[1]:  # quicker than drawing the long side
        block = ops.multiply(transposed, block)
    is_well_conditioned = False
    for step in range(2 * n_iter + 1):
        block = ops.multiply(transposed if step % 2 else matrix, block)
        # The long side is costly to whiten, and needs it only if it is ill conditioned.
        if is_well_conditioned and len(block) > min(matrix.shape) and step < 2 * n_iter:
            continue
        squares, vectors = _axes(block)
        block = block @ (vectors * _inverse_roots(squares)).to(dtype)
        if step == 1:
            is_well_conditioned = bool(squares[-1] > squares[0] * _WELL_CONDITIONED[dtype])
    return block
