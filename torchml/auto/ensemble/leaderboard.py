"""Scoring the tuned families, and their ensemble, by every metric."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from torchml.auto.data.experiment import Experiment
from torchml.auto.ensemble.blend import tempered, weighted_sum
from torchml.auto.ensemble.noise import ScoreNoise
from torchml.auto.ensemble.temperature import best_temperature
from torchml.auto.link import Link
from torchml.auto.search.greedy import GreedySelector
from torchml.auto.search.thresholds import ThresholdTuner
from torchml.auto.search.trials import Key, TrialStore
from torchml.base.engine import Dataset, score_batch
from torchml.core.devices import CPU
from torchml.core.tensors import stack_padded, to_numpy, to_tensor
from torchml.core.warnings import ScoreWarning, warn

ENSEMBLE = "ensemble"


@dataclass(frozen=True)
class Predictions:
    """All that a model outputs on the way to its row of the leaderboard."""

    folds: Tensor  # (F, N, K) for each fold's held-out rows, padded with zeros
    train: Tensor  # (N, K) from a fit on all the training rows
    test: Tensor  # (N, K) likewise; N may be 0


@dataclass(frozen=True)
class Mixture:
    """How a model's predictions come from those of candidates."""

    weights: dict[Key, float]  # from the largest down
    temperature: float = 1.0  # of its probabilities

    def of(self, outputs: Mapping[Key, Tensor]) -> Tensor:
        blend = weighted_sum(self.weights.values(), (outputs[key] for key in self.weights))
        return tempered(blend, self.temperature)

    def names(self) -> dict[str, Key]:
        """The members by the name of their family, with a number after the first of each."""
        named, counts = {}, Counter[str]()
        for key in self.weights:
            counts[key.family] += 1
            named[key.family + f" #{counts[key.family]}" * (counts[key.family] > 1)] = key
        return named

    def by_family(self) -> dict[str, float]:
        """The total weight of each family."""
        totals: dict[str, float] = {}
        for key, weight in self.weights.items():
            totals[key.family] = totals.get(key.family, 0) + weight
        return {name: round(total, 2) for name, total in totals.items()}


@dataclass(frozen=True)
class ScoredModel:
    """A family's best candidate, or the ensemble. Its S scores are signed: greater is better."""

    model: str
    params: dict[str, Any]
    mixture: Mixture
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

    truth: Tensor  # (N,), or (N, K) for several targets
    outputs: Tensor  # (N, K)
    weights: Tensor  # (N,)


def _vectors(dataset: Dataset) -> list[Tensor]:
    """The target, the weights and any exposure."""
    exposure = dataset.exposure_on(CPU)
    return [*dataset.vectors(CPU), *([] if exposure is None else [exposure])]


class Scorer:
    """Scores predictions. What is tuned out of fold is scored on each fold as tuned without it."""

    def __init__(self, experiment: Experiment, baseline: Tensor) -> None:
        """``baseline`` (F, N, K) has the baseline's predictions for the folds."""
        self._experiment, folds = experiment, experiment.folds
        self._thresholds, vectors = ThresholdTuner.of(experiment), _vectors(experiment.dataset)
        held_out = [to_tensor(fold.test, CPU) for fold in folds]
        self._folds = [stack_padded([vector[rows] for rows in held_out]) for vector in vectors]
        self._truth, self._weights = self._folds[:2]
        self._train = [vector[to_tensor(experiment.train, CPU)] for vector in vectors]
        # (F + 1, F) each fold may learn from the folds that it trained on, which forward in time
        # are the earlier ones. The saved model, last, learns from all.
        firsts = [fold.test[0] for fold in folds]
        seen = [np.isin(firsts, fold.train) for fold in folds]
        self._fold_sets = np.stack([*seen, np.ones(len(folds), bool)])
        # (S, F) a metric may be undefined on some folds, whatever is predicted.
        scores = self._scores(baseline, experiment.task.link, *self._folds)
        self._is_defined = ~np.isnan(scores)
        self._noise = ScoreNoise(experiment, baseline, self._is_defined[0], *self._folds)

    def score(
        self, name: str, predictions: Predictions, mixture: Mixture, params: dict[str, Any],
        seconds: float,
    ) -> ScoredModel:  # fmt: skip
        """The scores of a model's ``predictions``, with a threshold if one is needed."""
        experiment = self._experiment
        link = by_fold = experiment.task.link
        if (chosen := self._choose_thresholds(predictions.folds)) is not None:
            by_fold = replace(link, threshold=to_tensor(chosen[:-1, None], CPU))
            link = replace(link, threshold=float(chosen[-1]))
        tested = np.full(len(experiment.metrics), np.nan)
        if experiment.test:
            tested = self._scores(predictions.test, link, *_vectors(experiment.test))
        trained = self._scores(predictions.train, link, *self._train)
        scores = self._scores(predictions.folds, by_fold, *self._folds)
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
            mixture=mixture,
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

    def _choose_thresholds(self, outputs: Tensor) -> np.ndarray | None:
        """One for each fold, and the saved model's last: by the user's rule, or for the metric."""
        given = self._truth, outputs, self._weights, self._fold_sets
        if rule := self._experiment.options.rule:
            return rule.choose(*given, self._experiment.task.link.positive)
        return self._thresholds.choose(*given) if self._thresholds else None

    def by_fold(self, trials: TrialStore, name: str) -> list[Key]:
        """For each fold, the entry of a family's portfolio that is best on the other folds.

        An entry is the best candidate of one search space.
        """
        search, entries = trials[name].search, dict[object, Key]()
        for key in trials.finished(name):
            entries.setdefault(search.set_of(key.candidate), key)
        first, counted = min(entries.values()), self._fold_sets[:-1] & trials.is_scored
        others = [np.flatnonzero(own).tolist() for own in counted]
        return [trials.ranked(entries.values(), own)[0] if own else first for own in others]

    def ensemble(
        self, outputs: Mapping[Key, Sequence[Tensor]], alone: Mapping[Key, Sequence[Key]] = {}
    ) -> tuple[Mixture, Tensor] | None:
        """The best blend of candidates with these ``outputs`` by fold, and its own (F, N, K).

        There is none unless two families predict finite values. A blend of one candidate that is
        in ``alone`` is scored by the candidates that it gives for each fold.
        """
        keys = [key for key, own in outputs.items() if all(part.isfinite().all() for part in own)]
        if len({key.family for key in keys}) < 2 - (self._experiment.options.select == ENSEMBLE):
            return None
        selector = GreedySelector(self._experiment, self._experiment.most_members)
        folds, counted = range(len(self._truth)), self._fold_sets & self._is_defined[0]
        weights = selector.weights([outputs[key] for key in keys], folds, counted)
        picks = alone.get(keys[weights[-1].argmax()], ()) if weights[-1].max() == 1 else ()
        if picks and set(picks) <= set(keys):  # it must not outscore itself by the folds' luck
            weights[:-1] = np.eye(len(keys))[list(map(keys.index, picks))]
        padded = {keys[i]: stack_padded(outputs[keys[i]]) for i in np.flatnonzero(weights.any(0))}
        mixtures = []
        for own, chosen_on in zip(weights, self._fold_sets, strict=True):
            order = np.argsort(-own, kind="stable")[: np.count_nonzero(own)]
            mixture = Mixture({keys[index]: float(own[index]) for index in order})
            if self._experiment.class_count and chosen_on.any():
                at = to_tensor(np.flatnonzero(chosen_on), CPU)
                given = mixture.of(padded)[at], self._truth[at], self._weights[at]
                mixture = replace(mixture, temperature=best_temperature(*given))
            mixtures.append(mixture)
        by_fold = [mixtures[fold].of({k: own[fold] for k, own in padded.items()}) for fold in folds]
        return mixtures[-1], stack_padded(by_fold)

    def out_of_fold(self, scored: ScoredModel) -> HeldOut:
        """The predictions of every fold for the rows that it held out."""
        is_row = self._weights > 0
        return HeldOut(self._truth[is_row], scored.predictions.folds[is_row], self._weights[is_row])

    def _scores(
        self,
        outputs: Tensor,
        link: Link,
        truth: Tensor,
        weights: Tensor,
        exposure: Tensor | None = None,
    ) -> np.ndarray:
        """The scores (S,) of outputs (N, K), or those (S, F) of the folds' outputs (F, N, K)."""
        experiment, labels = self._experiment, link.decide(outputs)
        scorers = experiment.fold_scorers if weights.ndim > 1 else experiment.scorers
        scores = np.full((len(scorers), *weights.shape[:-1]), np.nan)
        for index, metric in enumerate(scorers):
            try:
                read = labels if metric.reads == "class" else outputs
                scores[index] = to_numpy(score_batch(metric, truth, read, weights, exposure))
            except Exception as error:  # a user's function that only reports must not end the run
                if not index:
                    raise
                warn(f"The metric {metric.name} failed: {error}", ScoreWarning)
        return scores
