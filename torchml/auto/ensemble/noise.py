"""How much of a fold's score is luck."""

import math

import numpy as np
import torch
from torch import Tensor

from torchml.auto.data.experiment import Experiment
from torchml.base.engine import score_batch
from torchml.core.devices import CPU
from torchml.core.errors import InputError
from torchml.core.random import draw
from torchml.core.tensors import stack_padded, to_numpy, to_tensor

_LEAST_PIECES = 10  # in all folds together: a t-test on fewer can confirm little
_SHUFFLES = 5


class ScoreNoise:
    """Measures the noise in the deciding score of outputs (F, N, K), on the ``counted`` folds."""

    def __init__(
        self, experiment: Experiment, baseline: Tensor, counted: np.ndarray, truth: Tensor,
        weights: Tensor, exposure: Tensor | None = None,
    ) -> None:  # fmt: skip
        self._metric, self._truth, self._weights = experiment.fold_scorers[0], truth, weights
        self._exposure = exposure
        self._counted, self._held_out = counted, [fold.test for fold in experiment.folds]
        self._without = self._each_piece_left_out(
            experiment, math.ceil(_LEAST_PIECES / counted.sum())
        )
        if any(np.isnan(self._score(baseline, own)).any() for own in self._without):
            self._without = []

    def offsets(self, output: Tensor) -> np.ndarray:
        """How far each piece (F, P) lies from its fold's score, by the jackknife."""
        if not self._without:
            return np.zeros((self._counted.sum(), 1))
        scores = np.stack([self._score(output, own) for own in self._without], 1)
        with np.errstate(invalid="ignore"):
            return np.nan_to_num((len(self._without) - 1) * (scores.mean(1)[:, None] - scores))

    def shuffled(self, output: Tensor) -> np.ndarray:
        """The score (F,) of the same predictions for random rows; NaN where luck gains nothing.

        By precision, its average or a mean F1, such guesses beat a baseline that never varies.
        """
        if self._metric.reads not in ("class", "rank") or self._metric.name.startswith("roc_auc"):
            return np.full(self._counted.sum(), np.nan)
        scores = []
        for seed in range(_SHUFFLES):
            orders = [draw(seed, rows).argsort(kind="stable") for rows in self._held_out]
            shuffled = [
                own[to_tensor(order, CPU)] for own, order in zip(output, orders, strict=True)
            ]
            scores.append(self._score(stack_padded(shuffled), self._weights))
        return np.mean(scores, axis=0)

    def _score(self, output: Tensor, weights: Tensor) -> np.ndarray:
        try:
            scores = score_batch(self._metric, self._truth, output, weights, self._exposure)
            return to_numpy(scores)[self._counted]
        except Exception:  # a user's function that scores whole folds may refuse less
            return np.full(self._counted.sum(), np.nan)

    def _each_piece_left_out(self, experiment: Experiment, count: int) -> list[Tensor]:
        """The weights (F, N) without each piece; none unless every fold can be cut so."""
        try:
            cuts = [experiment.splitter.pieces(rows, count) for rows in self._held_out if count > 1]
        except InputError:  # too few groups or times
            return []
        if not all(len(piece) for cut in cuts for piece in cut):
            return []
        kept = (
            [
                to_tensor(~np.isin(rows, piece), CPU, torch.float64)
                for rows, piece in zip(self._held_out, pieces, strict=True)
            ]
            for pieces in zip(*cuts, strict=True)
        )
        return [self._weights * stack_padded(own) for own in kept]
