"""For two classes, the probability from which the positive one is predicted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from torchml.core.devices import CPU
from torchml.core.tensors import to_numpy, to_tensor
from torchml.metrics.formulas.confusion import class_sums
from torchml.metrics.scoring import Metric
from torchml.metrics.user_function import UserFunction

# Even in log odds, so that rare events are served too. At 0 every row is positive.
_FINE = np.r_[0, (1 / (1 + np.exp(np.linspace(9, -9, 361)))).round(6)]
# A candidate is judged on this many neighbouring thresholds: a narrow peak moves with each refit.
_NEAR = 7
# A user's function is called once for each threshold, fold and candidate.
_FOR_FUNCTIONS = np.r_[0, _FINE[1::5]]
_FOR_THEIR_CANDIDATES = 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9


def needs_threshold(metric: Metric, classes: int) -> bool:
    """Whether ``metric`` trades misses against false alarms, at a rate other than accuracy's.

    One that ignores either, as recall and precision do, would be won by an absurd threshold.
    """
    is_accuracy = metric.name.startswith("accuracy") or metric.name.endswith("_micro")
    if classes != 2 or metric.reads != "class" or is_accuracy:
        return False
    truth = to_tensor([0.0, 0, 1, 1], CPU)
    guesses = to_tensor(np.eye(2)[[[0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 1]]], CPU)
    right, *wrong = metric(truth, guesses, torch.ones_like(truth)).tolist()
    return right > max(wrong)


def decided(output: Tensor, positive: int, threshold: Tensor | float) -> Tensor:
    """Probabilities (..., N, 2) as certainties."""
    is_second = (output[..., positive] >= threshold) == bool(positive)
    return torch.stack([~is_second, is_second], -1).double()


@dataclass(frozen=True)
class Thresholds:
    metric: Metric
    positive: int

    def for_candidates(self) -> Metric:
        """The metric at each fold's best threshold. That flatters, so it is never reported."""
        grid, near = (np.array(_FOR_THEIR_CANDIDATES), 1) if self._is_users else (_FINE, _NEAR)

        def formula(truth: Tensor, output: Tensor, weights: Tensor) -> Tensor:
            return self._scores(grid, truth, output, weights).unfold(-1, near, 1).mean(-1).amax(-1)

        return Metric(self.metric.name, self.metric.scorer, 1, formula, "probabilities")

    def choose(
        self, truth: Tensor, output: Tensor, weights: Tensor, uses: np.ndarray
    ) -> np.ndarray:
        """From ``output`` (F, N, 2), the best threshold on each set of folds in ``uses`` (C, F)."""
        grid = _FOR_FUNCTIONS if self._is_users else _FINE
        scores = to_numpy(self._scores(grid, truth, output, weights))
        order = np.abs(grid - 0.5).argsort(kind="stable")  # a tie goes to the nearest to a half
        totals = np.stack([scores[folds].sum(0) for folds in uses])
        return grid[order[np.nan_to_num(totals[:, order], nan=-np.inf).argmax(1)]]

    @property
    def _is_users(self) -> bool:
        return isinstance(self.metric.formula, UserFunction)

    def _scores(self, grid: np.ndarray, truth: Tensor, output: Tensor, weights: Tensor) -> Tensor:
        """The signed score (..., T) at each threshold."""
        device = output.device
        passed = torch.searchsorted(
            to_tensor(grid, device), output[..., self.positive].contiguous(), right=True
        )
        if self._is_users:
            changes = np.bincount(to_numpy(passed).ravel(), minlength=len(grid)) > 0
            scores: list[Tensor] = []
            for place, threshold in enumerate(grid.tolist()):
                if changes[place] or not place:
                    score = self.metric(truth, decided(output, self.positive, threshold), weights)
                scores.append(score)
            return torch.stack(scores, -1)
        # Our metrics see only the confusion matrix, so four weighted rows stand for all.
        sums = class_sums(2 * passed + truth, weights, 2 * len(grid) + 2)
        below = sums.unflatten(-1, (-1, 2)).cumsum(-2)
        cells = torch.cat([below, below[..., -1:, :] - below], -1)[..., :-1, :]
        guesses = np.eye(2)[np.repeat([1 - self.positive, self.positive], 2)]
        return self.metric(to_tensor([0.0, 1, 0, 1], device), to_tensor(guesses, device), cells)
