"""Scoring the tuned families, and their blend, by every metric."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from torchml.auto.data.experiment import Setting
from torchml.auto.ensemble.blend import ENSEMBLE, best_shares, error_products
from torchml.auto.ensemble.noise import Noise
from torchml.auto.ensemble.thresholds import decided
from torchml.auto.search.families import BASELINE
from torchml.auto.search.trials import Tuned
from torchml.base.problem import Problem
from torchml.core.devices import CPU
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.core.warnings import warn


@dataclass(frozen=True)
class Standing:
    """A row of the leaderboard. Its scores, by S metrics, are signed so that greater is better."""

    model: str
    params: dict[str, Any]
    shares: dict[str, float]  # of the families that make its predictions
    outputs: Tensor  # (F, N, K) out of fold
    # By the first metric, on the folds where it is defined:
    pieces: np.ndarray  # (F, P) the mean of a fold's pieces is its score
    shuffled: np.ndarray  # (F,) of its predictions, dealt to the rows at random
    cv: np.ndarray  # (S,)
    cv_std: np.ndarray  # (S,)
    train: np.ndarray  # (S,)
    test: np.ndarray  # (S,)
    threshold: float | None
    seconds: float

    @property
    def folds(self) -> np.ndarray:
        return self.pieces.mean(1)


class Judge:
    """Whatever is tuned on out-of-fold predictions is scored, on each fold, as tuned without it."""

    def __init__(self, setting: Setting, baseline: Tuned) -> None:
        self._setting, splits = setting, setting.placed.splits
        parts = zip(*(_truth(setting.placed, rows) for _, rows in splits), strict=True)
        self._truth, self._weights = map(stack_padded, parts)
        # (F + 1, F) each fold may learn from the folds that it trained on, which forward in time
        # are the earlier ones. The saved model, last, learns from all.
        firsts = [rows[0] for _, rows in splits]
        seen = [np.isin(firsts, rows) for rows, _ in splits]
        self._uses = np.stack([*seen, np.ones(len(splits), bool)])
        # (S, F) a metric may be undefined on some folds, whatever is predicted.
        self._counts = ~np.isnan(self._scores(baseline.folds, None, self._truth, self._weights))
        self._noise = Noise(setting, self._truth, self._weights, baseline.folds, self._counts[0])

    def family(self, name: str, params: dict[str, Any], tuned: Tuned) -> Standing:
        params = {key.removeprefix("model__"): value for key, value in params.items()}
        standing = self._standing(name, {name: 1.0}, tuned.folds, tuned.train, tuned.test)
        return replace(standing, params=params, seconds=tuned.seconds)

    def ensemble(self, tuned: dict[str, Tuned], standings: dict[str, Standing]) -> Standing | None:
        """The blend of the families, if there are at least two."""
        start = time.perf_counter()
        names = [name for name in tuned if name != BASELINE]
        if len(names) < 2:
            return None
        products = np.stack(
            [
                error_products([tuned[name].folds[fold] for name in names], truth, weights)
                for fold, (truth, weights) in enumerate(
                    zip(self._truth, self._weights, strict=True)
                )
            ]
        )
        sound = np.flatnonzero(np.isfinite(products.sum(0).diagonal()))
        if len(sound) < 2:
            return None
        names, products = [names[place] for place in sound], products[:, sound][:, :, sound]
        even = np.full(len(names), 1 / len(names))
        chosen = [best_shares(products[own].sum(0)) if own.any() else even for own in self._uses]
        last = sorted(zip(names, chosen[-1].tolist(), strict=True), key=lambda pair: -pair[1])
        shares = {name: share for name, share in last if share}
        if len(shares) == 1:  # it is that family, and must not outscore it by the luck of the folds
            seconds = time.perf_counter() - start
            return replace(standings[last[0][0]], model=ENSEMBLE, params=shares, seconds=seconds)
        by_fold = to_tensor(np.stack(chosen[:-1]).T[..., None, None], CPU)
        folds: Any = sum(own * tuned[name].folds for name, own in zip(names, by_fold, strict=True))
        train: Any = sum(share * tuned[name].train for name, share in shares.items())
        test: Any = sum(share * tuned[name].test for name, share in shares.items())
        standing = self._standing(ENSEMBLE, shares, folds, train, test)
        return replace(standing, params=shares, seconds=time.perf_counter() - start)

    def out_of_fold(self, standing: Standing) -> tuple[Tensor, Tensor, Tensor]:
        """The truth (N,), predictions (N, K) and weights (N,), on the scale that was learned."""
        is_row = self._weights > 0
        return self._truth[is_row], standing.outputs[is_row], self._weights[is_row]

    def _standing(
        self, name: str, shares: dict[str, float], folds: Tensor, train: Tensor, test: Tensor
    ) -> Standing:
        """The scores of some predictions, with no ``params`` or ``seconds`` yet."""
        setting, by_fold, last = self._setting, None, None
        if setting.thresholds:
            chosen = setting.thresholds.choose(self._truth, folds, self._weights, self._uses)
            by_fold, last = to_tensor(chosen[:-1, None], CPU), float(chosen[-1])
        tested = np.full(len(setting.metrics), np.nan)
        if setting.test:
            tested = self._scores(test, last, *_truth(setting.test, slice(None)))
        trained = self._scores(train, last, *_truth(setting.placed, setting.train))
        scores = self._scores(folds, by_fold, self._truth, self._weights)
        with np.errstate(all="ignore"):
            cv = scores.sum(1, where=self._counts) / self._counts.sum(1)
            squares = np.square(scores - cv[:, None]).sum(1, where=self._counts)
            spread = np.sqrt(squares / self._counts.sum(1))
        read = folds if by_fold is None else decided(folds, setting.positive, by_fold)
        return Standing(
            model=name,
            params={},
            shares=shares,
            outputs=folds,
            pieces=scores[0, self._counts[0], None] + self._noise.offsets(read),
            shuffled=self._noise.shuffled(read),
            cv=cv,
            cv_std=spread,
            train=trained,
            test=tested,
            threshold=last,
            seconds=0,
        )

    def _scores(self, output: Tensor, threshold: Any, truth: Tensor, weights: Tensor) -> np.ndarray:
        setting = self._setting
        labels = output if threshold is None else decided(output, setting.positive, threshold)
        scores = np.full((len(setting.scorers), *truth.shape[:-1]), np.nan)
        for place, metric in enumerate(setting.scorers):
            try:
                read = labels if metric.reads == "class" else output
                scores[place] = to_numpy(metric(truth, read, weights))
            except Exception as error:  # a user's function that only reports must not end the run
                if not place:
                    raise
                warn(f"The metric {metric.name} failed: {error}")
        return scores


def _truth(problem: Problem, rows: np.ndarray | slice) -> tuple[Tensor, Tensor]:
    assert problem.target is not None
    values = problem.target.values[rows]
    weights = np.ones(len(values)) if problem.weights is None else problem.weights[rows]
    return to_tensor(values, CPU), to_tensor(weights, CPU)
