"""The largest singular vectors of a dense or sparse matrix, from a random start."""

import numpy as np
import torch
from torch import Tensor

from torchml import ops
from torchml.core.devices import slices, tile_bytes
from torchml.core.random import centred_uniform
from torchml.core.sparse import Matrix, Sparse, stored
from torchml.core.tensors import to_numpy, to_tensor

_SPARE_VECTORS = 10
# A squared length under this share of the greatest is rounding.
_ROUNDING = {torch.float32: 1e-13, torch.float64: 1e-15}
_MILD = {torch.float32: 1e-3, torch.float64: 1e-5}


def truncated_svd(matrix: Matrix, count: int, passes: int, key: int) -> tuple[Tensor, Tensor]:
    """At most ``count`` singular values, and their right vectors as the columns of (D, count).

    The largest entry of each vector is positive. Past the matrix's rank they are zero.
    """
    count, width = min(count, *matrix.shape), min(count + _SPARE_VECTORS, *matrix.shape)
    if isinstance(matrix, Tensor) and matrix.shape[1] <= 2 * passes * width:
        squares, vectors = _axes(matrix)  # exact, and quicker than the passes
    else:
        turned = matrix.transposed() if isinstance(matrix, Sparse) else matrix.T
        right = ops.multiply(turned, _left_basis(matrix, turned, width, passes, key))
        squares, turn = _axes(right)
        vectors = right.double() @ (turn * _inverse_roots(squares))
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
    squares, vectors = (own.flip(-1) for own in torch.linalg.eigh(gram.cpu()))
    squares = np.where(squares > squares[0] * _ROUNDING[matrix.dtype], to_numpy(squares), 0)
    return to_tensor(squares, matrix.device), vectors.to(matrix.device)


def _inverse_roots(squares: Tensor) -> Tensor:
    return squares.rsqrt().where(squares > 0, 0)


def _left_basis(matrix: Matrix, turned: Matrix, width: int, passes: int, key: int) -> Tensor:
    """Orthonormal columns (N, width) that nearly span the largest left singular vectors."""
    dtype = stored(matrix).dtype
    block = centred_uniform(key, (min(matrix.shape), width), matrix.device).to(dtype)
    if len(block) < matrix.shape[1]:  # quicker than drawing the long side
        block = ops.multiply(turned, block)
    is_mild = False
    for step in range(2 * passes + 1):
        block = ops.multiply(turned if step % 2 else matrix, block)
        # The long side is dear to whiten, and needs it only if the singular values lie far apart.
        if is_mild and len(block) > min(matrix.shape) and step < 2 * passes:
            continue
        squares, vectors = _axes(block)
        block = block @ (vectors * _inverse_roots(squares)).to(dtype)
        if step == 1:
            is_mild = bool(squares[-1] > squares[0] * _MILD[dtype])
    return block
