"""Temperature scaling: one number that makes a blend's probabilities as sure as they should be."""

import torch
from torch import Tensor

_NEWTON_STEPS = 6
_SHARPNESS = 1 / 3, 3  # the range of one over the temperature
_MOST_OUTPUTS = 400_000
# With less, the probabilities are all even or all sure, at any temperature.
_LEAST_CURVATURE = 1e-12


def best_temperature(probabilities: Tensor, truth: Tensor, weights: Tensor) -> float:
    """The temperature with the least log loss for ``probabilities`` (..., K) of held-out rows.

    It is shrunk to 1 by its standard error, and is 1 within that.
    """
    rows = probabilities.flatten(0, -2)
    truth, weights = truth.flatten().long()[:, None], weights.flatten()
    # No temperature helps a row whose class was given no chance.
    kept = ((weights > 0) & (rows.gather(1, truth)[:, 0] > 0)).nonzero()[:, 0]
    kept = kept[:: 1 + len(kept) * rows.shape[1] // _MOST_OUTPUTS]
    logs, shares = rows[kept].clamp(min=1e-300).log(), weights[kept] / weights[kept].sum()
    right, sharpness = logs.gather(1, truth[kept])[:, 0], 1.0
    for _ in range(_NEWTON_STEPS):
        scaled = torch.softmax(sharpness * logs, 1)
        mean = (scaled * logs).sum(1)
        slopes = shares * (mean - right)
        curvature = float(shares @ (scaled * (logs - mean[:, None]).square()).sum(1))
        if not curvature > _LEAST_CURVATURE:
            return 1.0
        step = min(float(slopes.sum()) / curvature, sharpness / 2)
        sharpness = min(max(sharpness - step, _SHARPNESS[0]), _SHARPNESS[1])
    variance, change = float(slopes.square().sum()) / curvature**2, sharpness - 1
    if change**2 <= variance:
        return 1.0
    return round(1 / (1 + change - variance / change), 3)
