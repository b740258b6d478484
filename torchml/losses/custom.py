"""A user's own loss, written in torch and differentiated by autograd."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from torchml.core.errors import InputError
from torchml.core.tensors import stable_sum, weighted_mean, weighted_quantile
from torchml.losses.base import Loss

_MAX_DOUBLINGS = 100  # which span every scale that a target may have
_BASELINE_REFINEMENTS = 30  # the baseline is found once, so it can afford many digits


class CustomLoss(Loss):
    """The loss that ``function(raw, y)`` gives for each row, with derivatives by autograd.

    ``default`` is the loss that it replaces, whose link and outputs it keeps. ``raw`` is
    (N,), or (N, K) for many classes, whose ``y`` is then int64.
    """

    needs_line_search = True
    is_shareable = False

    def __init__(
        self, function: Callable[[Tensor, Tensor], Tensor], default: Loss, classes: int
    ) -> None:
        self._function, self._default, self._classes = function, default, classes
        self.outputs, self.has_units = default.outputs, not classes

    def baseline(self, target: Tensor, weights: Tensor) -> Tensor:
        def total(constant: Tensor) -> float:
            return weighted_total(
                self.value(constant[:, None].expand(-1, len(target)), target), weights
            )

        def total_along(start: Tensor, direction: float, length: float) -> float:
            return total(start + direction * length)

        starts, reach = [self._default.baseline(target, weights)], 1.0
        if self.outputs > 1:
            return starts[0]
        if not self._classes:
            # The function may read ``raw`` as the target itself, or as its logarithm.
            reach = float(weighted_mean((target - starts[0]).abs(), weights)) or 1.0
            median = weighted_quantile(target, weights, 0.5)[None]
            starts += [median, starts[0].abs().clamp(min=1e-100).log(), torch.zeros_like(median)]
        start = min(starts, key=total)
        if total(start) == math.inf:
            raise InputError("The loss function gives NaN or infinity for a constant prediction.")
        for sign in (reach, -reach):
            along = partial(total_along, start, sign)
            start = start + sign * line_search(along, _BASELINE_REFINEMENTS)
        return start

    def value(self, raw: Tensor, target: Tensor) -> Tensor:
        with torch.no_grad():
            return self._call(raw, target)

    def gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self.derivatives(raw, target)[0]

    def derivatives(self, raw: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        with torch.inference_mode(False), torch.enable_grad():
            raw = raw.clone().requires_grad_()
            values = self._call(raw, target)
            if not values.requires_grad:
                raise InputError("The loss function must be differentiable: use torch ops on raw.")
            (gradient,) = torch.autograd.grad(values.sum(), raw, create_graph=True)
            hessian = torch.zeros_like(raw)
            for k in range(self.outputs if gradient.requires_grad else 0):
                (second,) = torch.autograd.grad(
                    gradient[..., k, :].sum(), raw, retain_graph=True, materialize_grads=True
                )
                hessian[..., k, :] = second[..., k, :]
        if not gradient.isfinite().all():
            raise InputError("The gradient of the loss function is NaN or infinite.")
        return gradient.detach().clone(), hessian.detach().nan_to_num_(0, 0, 0)

    def link(self, raw: Tensor) -> Tensor:
        return self._default.link(raw)

    def _call(self, raw: Tensor, target: Tensor) -> Tensor:
        if raw.ndim > 2:
            targets = target.expand(len(raw), -1)
            return torch.stack([self._call(*pair) for pair in zip(raw, targets, strict=True)])
        # Copies, because the function may write to its arguments.
        pair = (raw.T, target.long()) if self.outputs > 1 else (raw[0], target)
        values: Any = self._function(pair[0].clone(), pair[1].clone())
        if not isinstance(values, Tensor) or values.shape != target.shape:
            got = (
                f"shape {tuple(values.shape)}"
                if isinstance(values, Tensor)
                else type(values).__name__
            )
            raise InputError(
                f"The loss function must give a tensor of one value per row, not {got}."
            )
        return values.double()


def weighted_total(values: Tensor, weights: Tensor) -> float:
    """The weighted sum, or infinity if that is not finite."""
    terms = (values * weights).masked_fill_(weights == 0, 0)
    return float(stable_sum(terms)) if terms.isfinite().all() else math.inf


def line_search(objective: Callable[[float], float], refinements: int = 6) -> float:
    """The length, at any scale, that about minimises ``objective``; 0 if none lowers it."""
    at_zero, length, best = objective(0), 1.0, objective(1)
    # A flat start means a step too short to register, and a worse one a step too long.
    for _ in range(_MAX_DOUBLINGS):
        if best != at_zero:
            break
        best = objective(length := 16 * length)
    for _ in range(_MAX_DOUBLINGS // 2):
        if best <= at_zero:
            break
        best = objective(length := length / 16)
    if best >= at_zero:
        return 0.0
    for factor in (2, 0.5):
        for _ in range(_MAX_DOUBLINGS):
            if (value := objective(length * factor)) >= best:
                break
            length, best = length * factor, value
    # The minimum now lies within a factor of two, where the objective may still be infinite.
    with np.errstate(invalid="ignore", over="ignore"):
        refined = minimize_scalar(
            lambda factor: objective(length * float(factor)),
            bounds=(0.5, 2),
            options={"maxiter": refinements, "xatol": 0},
        )
    return length * float(refined.x) if refined.fun < best else length
