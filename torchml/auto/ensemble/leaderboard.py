"""Scoring the tuned families, and their ensemble, by every metric."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from torchml.auto.data.experiment import Experiment
from torchml.auto.ensemble.blend import weighted_sum
from torchml.auto.ensemble.noise import ScoreNoise
from torchml.auto.ensemble.weights import best_weights, error_products
from torchml.auto.link import Link
from torchml.auto.search.thresholds import ThresholdTuner
from torchml.auto.search.trials import Predictions
from torchml.core.devices import CPU
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.core.warnings import ScoreWarning, warn

ENSEMBLE = "ensemble"


@dataclass(frozen=True)
class ScoredModel:
    """A family's best candidate, or the ensemble. Its S scores are signed: greater is better."""

    model: str
    params: dict[str, Any]
    weights: dict[str, float]  # of the families that make its predictions
    link: Link  # with its threshold
    predictions: Predictions
    # By the first metric, on the folds where it is defined:
    pieces: np.ndarray  # (F, P) the mean of a fold's pieces is its score
    shuffled: np.ndarray  # (F,) of its predictions, given to the rows at random
    cv: np.ndarray  # (S,)
    cv_std: np.ndarray  # (S,)
    train: np.ndarray  # (S,)
    test: np.ndarray  # (S,)
    seconds: float

    @property
    def folds(self) -> np.ndarray:
        """The first metric's score on each fold."""
        return self.pieces.mean(1)


@dataclass(frozen=True)
class HeldOut:
    """A model's outputs for rows that it was not fitted on, on the scale that it learned."""

    truth: Tensor  # (N,)
    outputs: Tensor  # (N, K)
    weights: Tensor  # (N,)


class Scorer:
    """Scores predictions. What is tuned out of fold is scored on each fold as tuned without it."""

    def __init__(self, experiment: Experiment, baseline: Predictions) -> None:
        self._experiment, folds = experiment, experiment.folds
        self._thresholds, vectors = ThresholdTuner.of(experiment), experiment.dataset.vectors(CPU)
        held_out = [to_tensor(fold.test, CPU) for fold in folds]
        self._truth, self._weights = (
            stack_padded([vector[rows] for rows in held_out]) for vector in vectors
        )
        self._train = [vector[to_tensor(experiment.train, CPU)] for vector in vectors]
        # (F + 1, F) each fold may learn from the folds that it trained on, which forward in time
        # are the earlier ones. The saved model, last, learns from all.
        firsts = [fold.test[0] for fold in folds]
        seen = [np.isin(firsts, fold.train) for fold in folds]
        self._fold_sets = np.stack([*seen, np.ones(len(folds), bool)])
        # (S, F) a metric may be undefined on some folds, whatever is predicted.
        scores = self._scores(baseline.folds, experiment.task.link, self._truth, self._weights)
        self._is_defined = ~np.isnan(scores)
        self._noise = ScoreNoise(
            experiment, self._truth, self._weights, baseline.folds, self._is_defined[0]
        )

    def score(
        self, name: str, predictions: Predictions, params: dict[str, Any], seconds: float
    ) -> ScoredModel:
        """The scores of one family's ``predictions``, with a threshold if the metric needs one."""
        experiment = self._experiment
        link = by_fold = experiment.task.link
        if self._thresholds:
            given = self._truth, predictions.folds, self._weights, self._fold_sets
            chosen = self._thresholds.choose(*given)
            by_fold = replace(link, threshold=to_tensor(chosen[:-1, None], CPU))
            link = replace(link, threshold=float(chosen[-1]))
        tested = np.full(len(experiment.metrics), np.nan)
        if experiment.test:
            tested = self._scores(predictions.test, link, *experiment.test.vectors(CPU))
        trained = self._scores(predictions.train, link, *self._train)
        scores = self._scores(predictions.folds, by_fold, self._truth, self._weights)
        with np.errstate(all="ignore"):
            counts = self._is_defined.sum(1)
            cv = scores.sum(1, where=self._is_defined) / counts
            spread = np.sqrt(
                np.square(scores - cv[:, None]).sum(1, where=self._is_defined) / counts
            )
        decided = by_fold.decide(predictions.folds)
        return ScoredModel(
            model=name,
            params=params,
            weights={name: 1.0},
            link=link,
            predictions=predictions,
            pieces=scores[0, self._is_defined[0], None] + self._noise.offsets(decided),
            shuffled=self._noise.shuffled(decided),
            cv=cv,
            cv_std=spread,
            train=trained,
            test=tested,
            seconds=seconds,
        )

    def ensemble(self, members: list[ScoredModel]) -> ScoredModel | None:
        """The best blend of ``members``, if at least two of them predict finite values."""
        start = time.perf_counter()
        if len(members) < 2:
            return None
        products = np.stack(
            [
                error_products([own.predictions.folds[fold] for own in members], *vectors)
                for fold, vectors in enumerate(zip(self._truth, self._weights, strict=True))
            ]
        )
        finite = np.flatnonzero(np.isfinite(products.sum(0).diagonal()))
        if len(finite) < 2:
            return None
        members, products = [members[i] for i in finite], products[:, finite][:, :, finite]
        even = np.full(len(members), 1 / len(members))
        *by_fold, final = (
            best_weights(products[folds].sum(0)) if folds.any() else even
            for folds in self._fold_sets
        )
        order = np.argsort(-final, kind="stable")[: np.count_nonzero(final)]
        weights = {members[index].model: float(final[index]) for index in order}
        scored = members[order[0]]  # alone, it must not outscore itself by the luck of the folds
        if len(weights) > 1:
            fold_weights = to_tensor(np.stack(by_fold).T[..., None, None], CPU)
            used = [members[index].predictions for index in order]
            blended = Predictions(
                weighted_sum(fold_weights, (own.predictions.folds for own in members)),
                weighted_sum(weights.values(), (own.train for own in used)),
                weighted_sum(weights.values(), (own.test for own in used)),
            )
            scored = self.score(ENSEMBLE, blended, weights, 0)
        seconds = time.perf_counter() - start
        return replace(scored, model=ENSEMBLE, params=weights, weights=weights, seconds=seconds)

    def out_of_fold(self, scored: ScoredModel) -> HeldOut:
        """The predictions of every fold for the rows that it held out."""
        is_row = self._weights > 0
        return HeldOut(self._truth[is_row], scored.predictions.folds[is_row], self._weights[is_row])

    def _scores(self, outputs: Tensor, link: Link, truth: Tensor, weights: Tensor) -> np.ndarray:
        """The scores (S,) of outputs (N, K), or those (S, F) of the folds' outputs (F, N, K)."""
        experiment, labels = self._experiment, link.decide(outputs)
        scorers = experiment.fold_scorers if truth.ndim > 1 else experiment.scorers
        scores = np.full((len(scorers), *truth.shape[:-1]), np.nan)
        for index, metric in enumerate(scorers):
            try:
                read = labels if metric.reads == "class" else outputs
                scores[index] = to_numpy(metric(truth, read, weights))
            except Exception as error:  # a user's function that only reports must not end the run
                if not index:
                    raise
                warn(f"The metric {metric.name} failed: {error}", ScoreWarning)
        return scores
