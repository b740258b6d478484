"""Metrics of a generative model's samples, seen through a network."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from torchml.core.devices import device_of
from torchml.core.errors import InputError, check_integer
from torchml.core.tensors import product, to_tensor
from torchml.metrics.formulas.pointwise import mean
from torchml.metrics.validation import are_distributions, as_float_tensor, as_result, row_weights


def inception_score(
    samples: Any,
    *,
    network: torch.nn.Module | None = None,
    splits: int = 1,
    return_std: bool = False,
    batch_size: int = 64,
    sample_weight: Any = None,
) -> Any:
    """``exp(mean(KL(p(class | image) || p(class))))``, from 1 to the number of classes (best).

    Use it to see whether samples are each recognisable and together varied. It never looks at
    real images. Published figures use 10 splits, and the logits without bias of the TensorFlow
    Inception network of 2015-12-05; scores from any other network do not compare with them.

    Parameters
    ----------
    samples : array-like of shape (..., images, K), or images
        Class probabilities, or images for ``network``: an array or tensor, a list, a torch dataset
        or a loader of batches.
    network : torch.nn.Module, default=None
        Maps a batch of images, which it must resize and scale itself, to logits or probabilities.
        It runs on its own device, in evaluation mode.
    splits : int, default=1
        Score this many consecutive parts, and return their mean. Shuffle sorted samples first.
    return_std : bool, default=False
        Also return the standard deviation of the parts.
    batch_size : int, default=64
        How many images ``network`` gets at a time.
    sample_weight : array-like of shape (images,), default=None
        The weight of each image.

    Returns
    -------
    score : float, ndarray or Tensor
        One value for each set of samples; with ``return_std``, the pair of mean and deviation.

    Examples
    --------
    >>> round(inception_score([[1, 0, 0], [0, 1, 0], [0, 0, 1]]), 4)
    3.0
    """
    rows = _read("samples", samples, network, batch_size, device_of(samples))
    if not are_distributions(rows):
        if network is None:
            raise InputError(
                "Rows of samples must be probabilities that add up to 1. Apply softmax to logits, "
                "or pass network for images."
            )
        rows = rows.softmax(-1)
    count = rows.shape[-2]
    check_integer("splits", splits, 1, count)
    weights, scores = row_weights(sample_weight, rows.movedim(-2, 0)), []
    for split in range(splits):
        part = slice(split * count // splits, (split + 1) * count // splits)
        probabilities, part_weights = rows[..., part, :], weights[part]
        if not part_weights.any():
            raise InputError(f"Every weight in split {split} is zero.")
        overall = mean(probabilities.mT, part_weights)
        certainty = mean(torch.xlogy(probabilities, probabilities).sum(-1), part_weights)
        scores.append((certainty - torch.xlogy(overall, overall).sum(-1)).exp())
    each = torch.stack(scores)
    score = as_result(each.mean(0), samples)
    return (score, as_result(each.std(0, correction=0), samples)) if return_std else score


def frechet_inception_distance(
    real: Any, generated: Any, *, network: torch.nn.Module | None = None, batch_size: int = 64
) -> Any:
    """``|m1 - m2|² + trace(C1 + C2 - 2 sqrt(C1 C2))`` of the features' means and covariances.

    It runs from 0 (best) upwards. Use it to see how near generated images are to real ones, in
    quality and variety. Fewer images give a larger distance, so compare at equal numbers.
    Published figures use the 2,048 pooled features of the TensorFlow Inception network of
    2015-12-05; distances from any other network do not compare with them.

    Parameters
    ----------
    real : array-like of shape (images, D), or images
        The features of the real images, or the images themselves for ``network``.
    generated : array-like of shape (..., images, D), or images
        The same for the generated images. Leading axes of features are a batch.
    network : torch.nn.Module, default=None
        Maps a batch of images to features. It runs on its own device, in evaluation mode.
    batch_size : int, default=64
        How many images ``network`` gets at a time.

    Returns
    -------
    distance : float, ndarray or Tensor
        One value for each set of generated images.

    Examples
    --------
    >>> round(frechet_inception_distance([[0], [1], [2]], [[3], [4], [5]]), 4)
    9.0
    """
    first = _read("real", real, network, batch_size, device_of(generated, real))
    second = _read("generated", generated, network, batch_size, first.device)
    if first.ndim != 2 or first.shape[1] != second.shape[-1]:
        raise InputError(
            f"real must be (images, features) with the features of generated, but they are "
            f"{tuple(first.shape)} and {tuple(second.shape)}. For images, pass network."
        )
    if min(len(first), second.shape[-2]) < 2:
        raise InputError("A covariance needs two or more images, in real and in generated.")
    left, right = _covariance_root(first), _covariance_root(second)
    # With C = R'R, the trace of sqrt(C1 C2) is the sum of the singular values of R2 R1'.
    shared = torch.linalg.svdvals(product(right, left.mT)).sum(-1)
    spread = left.square().sum() + right.square().sum((-2, -1)) - 2 * shared
    shift = (first.mean(-2) - second.mean(-2)).square().sum(-1)
    return as_result((shift + spread).clamp(min=0), real, generated)


def _covariance_root(features: Tensor) -> Tensor:
    """A matrix R, of no more rows than columns, for which R'R is the covariance."""
    count, width = features.shape[-2:]
    root = (features - features.mean(-2, keepdim=True)).div_((count - 1) ** 0.5)
    if count <= width:
        return root
    variances, directions = torch.linalg.eigh(root.mT @ root)
    return variances.clamp(min=0).sqrt()[..., None] * directions.mT


def _read(name: str, given: Any, network: Any, batch_size: int, device: torch.device) -> Tensor:
    if network is not None:
        given = _outputs(name, given, network, batch_size)
        device = device_of(given)
    rows = as_float_tensor(name, given, device)
    if rows.ndim < 2 or not rows.numel():
        raise InputError(f"{name} must have a row for each image, not shape {tuple(rows.shape)}.")
    if len(unknown := (~rows.isfinite()).nonzero()):
        raise InputError(f"Image {int(unknown[0, -2])} of {name} gives NaN or infinity.")
    return rows


def _outputs(name: str, images: Any, network: Any, batch_size: int) -> Tensor:
    if not isinstance(network, torch.nn.Module):
        raise InputError(f"network must be a torch.nn.Module, not a {type(network).__name__}.")
    check_integer("batch_size", batch_size, 1)
    state = chain(network.parameters(), network.buffers())
    like = next((tensor for tensor in state if tensor.is_floating_point()), None)
    modes, outputs = {module: module.training for module in network.modules()}, []
    network.eval()
    try:
        for batch in _batches(name, images, batch_size):
            if like is not None:
                batch = batch.to(like.device, like.dtype if batch.is_floating_point() else None)
            with torch.no_grad():
                output = network(batch.clone())  # its first layer may work in place
            if isinstance(output, list | tuple) and len(output) == 1:
                output = output[0]
            if not isinstance(output, Tensor) or output.shape[:1] != batch.shape[:1]:
                raise InputError("network must return one tensor, with a row for each image.")
            outputs.append(output.reshape(len(batch), -1))
    finally:
        for module, mode in modes.items():
            module.training = mode
    if not outputs:
        raise InputError(f"{name} holds no images.")
    return torch.cat(outputs)


def _batches(name: str, images: Any, size: int) -> Iterator[Tensor]:
    def tensor(values: Any) -> Tensor:
        return values if isinstance(values, Tensor) else to_tensor(values, device_of())

    if isinstance(images, Dataset):
        images = DataLoader(images, size, generator=torch.Generator())  # or it draws from torch's
    if isinstance(images, Tensor | np.ndarray | list | tuple):
        for start in range(0, len(images), size):
            chunk = images[start : start + size]
            yield (
                torch.stack([*map(tensor, chunk)])
                if isinstance(chunk, list | tuple)
                else tensor(chunk)
            )
    elif isinstance(images, Iterable) and not isinstance(images, str):
        for batch in images:  # a loader may give (images, labels)
            yield tensor(batch[0] if isinstance(batch, list | tuple) else batch)
    else:
        raise InputError(f"{name} must be an array, a list, a dataset or a loader of images.")
