"""Training one perceptron on all its rows at once, by L-BFGS."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from torchml.core.tensors import to_numpy, to_tensor
from torchml.losses import default_loss
from torchml.neural.early_stopping import History
from torchml.neural.network import Network
from torchml.neural.training import differentiating
from torchml.neural.training_data import TrainingData


@differentiating()
def minimise(
    data: TrainingData, start: Sequence[Tensor], activation: str, penalty: float,
    limits: dict[str, float],
) -> tuple[list[Tensor], History]:  # fmt: skip
    """The layers and biases (1, ·, ·) that SciPy reaches from ``start`` within its ``limits``."""
    rows, depth, sizes = data.rows, len(start) // 2, [part.numel() for part in start]
    features = torch.zeros(len(rows), rows.width, dtype=torch.float64, device=rows.target.device)
    data.fill(torch.arange(len(rows), device=features.device), features)
    shares, loss = rows.weights / rows.weights.sum(), default_loss(rows.class_count)

    def parts_of(flat: Tensor) -> list[Tensor]:
        return [
            own.view(1, *like.shape) for own, like in zip(flat.split(sizes), start, strict=True)
        ]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        flat = to_tensor(point.copy(), features.device).requires_grad_()
        parts = parts_of(flat)
        network = Network([], parts[:depth], parts[depth:], activation)
        raw = network.through_layers(features[None])[0].T
        if rows.class_count:
            losses, slopes = (own(raw.detach(), rows.target) for own in (loss.value, loss.gradient))
        else:
            slopes = raw.detach() - data.target.T
            losses = slopes.square().sum(0) / 2
        (gradient,) = torch.autograd.grad(raw, flat, slopes * shares)
        weights = flat.detach()[: sum(sizes[:depth])]
        gradient[: len(weights)] += penalty * weights
        return float(losses @ shares + penalty / 2 * weights @ weights), to_numpy(gradient)

    history, first = History(), to_numpy(torch.cat([part.flatten() for part in start]).double())

    def record(intermediate_result: scipy.optimize.OptimizeResult) -> None:
        history.losses.append(float(intermediate_result.fun))

    found = scipy.optimize.minimize(
        objective, first, method="L-BFGS-B", jac=True, callback=record, options=limits
    )
    history.losses = history.losses or [float(found.fun)]
    return parts_of(to_tensor(found.x, features.device)), history
