"""The weights of an ensemble: those whose mean of the members has the least squared error."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from torchml.core.tensors import to_numpy

_LEAST_WEIGHT = 0.03  # a smaller one is not worth a model's size and time


def error_products(outputs: Sequence[Tensor], truth: Tensor, weights: Tensor) -> np.ndarray:
    """The weighted products (M, M) of the errors of M ``outputs``, each (N, K)."""
    classes = outputs[0].shape[1]
    wanted = truth[:, None]
    if classes > 1:
        wanted = (wanted == torch.arange(classes, device=truth.device)).double()
    errors = torch.stack(list(outputs)).sub_(wanted).mul_(weights.sqrt()[:, None]).flatten(1)
    return to_numpy(errors @ errors.T)


def best_weights(products: np.ndarray) -> np.ndarray:
    """The weights (M,), in hundredths that add up to 1, whose blend has the least squared error."""
    weights = _on_simplex(products)
    kept = weights >= min(_LEAST_WEIGHT, weights.max())
    weights[~kept], weights[kept] = 0, _on_simplex(products[np.ix_(kept, kept)])
    hundredths = (100 * weights).round()
    hundredths[hundredths.argmax()] += 100 - hundredths.sum()
    return hundredths / 100


def _on_simplex(products: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(products.diagonal())
    if sizes.min() == 0:
        return np.eye(len(sizes))[sizes.argmin()]
    # Each error is scaled to one, or a wild member would drown the differences among the rest.
    values, vectors = np.linalg.eigh(products / sizes / sizes[:, None])
    # The error is homogeneous in the weights, so a penalty on their sum only shrinks the answer.
    rows = np.vstack([np.sqrt(values.clip(0))[:, None] * vectors.T, sizes.min() / sizes])
    weights = nnls(rows, np.eye(len(rows))[-1], maxiter=100 * len(rows))[0] / sizes
    return weights / weights.sum()
