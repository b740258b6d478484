"""From the trials to a leaderboard, and from its winner to the final model."""

import math
from dataclasses import dataclass

import numpy as np

from torchml.auto.data.experiment import Experiment
from torchml.auto.ensemble.leaderboard import HeldOut, ScoredModel, Scorer
from torchml.auto.ensemble.predictor import Calibration, Predictor
from torchml.auto.search.families import BASELINE
from torchml.auto.search.planning import warn_of_failure
from torchml.auto.search.trials import TrialStore
from torchml.base.engine import fit_one
from torchml.core.errors import listing
from torchml.core.tensors import to_numpy
from torchml.core.warnings import DataWarning, ScoreWarning, warn
from torchml.selection.search import ranks

# Enough for any level up to 0.9999, and few enough to keep the model file small.
_MOST_QUANTILES = 10_000


@dataclass(frozen=True)
class Selection:
    """The outcome of the competition."""

    leaderboard: list[ScoredModel]  # best first
    predictor: Predictor  # the winner, fitted on all rows
    out_of_fold: HeldOut  # the winner's predictions
    encoders: dict[str, str]  # the encoder of each column, in the winner's first member

    @property
    def winner(self) -> ScoredModel:
        return self.leaderboard[0]


def select_winner(experiment: Experiment, trials: TrialStore) -> Selection:
    """Rank the families and their ensemble, and fit the best on all rows.

    A family whose last fit fails leaves the leaderboard, and the rest are ranked again.
    """
    predictions = {name: trials.predictions(name) for name in trials.tuned}
    scorer, scored, fitted = Scorer(experiment, predictions[BASELINE.name]), {}, {}
    for name, own in predictions.items():
        family, best = trials[name], trials[name].best
        scored[name] = scorer.score(name, own, family.search.params[best.candidate], family.seconds)
        if best.estimator is not None and not experiment.is_refitted:
            fitted[name] = best.estimator
    while True:
        ensemble = scorer.ensemble([own for name, own in scored.items() if name != BASELINE.name])
        leaderboard = _rank([*scored.values(), *filter(None, [ensemble])], experiment)
        winner = leaderboard[0]
        try:
            for name in (name for name in winner.weights if name not in fitted):
                search, index = trials[name].search, trials[name].best.candidate
                fitted[name] = fit_one(
                    experiment.dataset, search.candidates[index], source=search.source
                )
            break
        except Exception as error:
            if name == BASELINE.name or len(scored) == 2:
                raise
            warn_of_failure(name, error)
            del scored[name]
    experiment.dataset.cache.folds.clear()
    _warn_of_scores(experiment, leaderboard)
    if storing := [name for name in winner.weights if trials[name].search.family.stores_rows]:
        warn(
            f"The model holds its training rows and their targets, since {listing(storing)} "
            "predicts from them. Share its file only with those who may see the table.",
            DataWarning,
        )
    out_of_fold = scorer.out_of_fold(winner)
    calibration = None if experiment.class_count else _calibration(out_of_fold)
    steps, first = experiment.preprocessor.steps, fitted[next(iter(winner.weights))]
    predictor = Predictor.of(steps, fitted, winner.weights, winner.link, calibration)
    return Selection(leaderboard, predictor, out_of_fold, first["encoder"].encoders_)


def _rank(models: list[ScoredModel], experiment: Experiment) -> list[ScoredModel]:
    """``models`` from the best down. A tie goes to the earlier, which is the simpler."""
    cv = ranks(np.array([own.cv[0] for own in models]))
    test = ranks(np.array([own.test[0] for own in models]))
    return [models[i] for i in np.lexsort([cv, test * (experiment.options.select == "test")])]


def _calibration(held_out: HeldOut) -> Calibration:
    """As many quantiles of the errors' sizes as there are rows, allowing for their weights."""
    sizes = to_numpy((held_out.truth - held_out.outputs[:, 0]).abs())
    weights = to_numpy(held_out.weights / held_out.weights.max())
    count = min(_MOST_QUANTILES, int(weights.sum() ** 2 / np.square(weights).sum()))
    order = sizes.argsort()
    below = weights[order].cumsum()
    wanted = np.arange(1, count + 1) * (below[-1] / count)
    return Calibration(sizes[order[below.searchsorted(wanted).clip(max=len(sizes) - 1)]])


def _warn_of_scores(experiment: Experiment, leaderboard: list[ScoredModel]) -> None:
    metric, winner = experiment.metrics[0].name, leaderboard[0]
    broken = [own.model for own in leaderboard if not math.isfinite(own.cv[0])]
    if experiment.test and all(math.isnan(own.test[0]) for own in leaderboard):
        warn(f"The test rows are too few or too alike for {metric}.", ScoreWarning)
    elif experiment.options.select == "test":
        warn(
            "The winner was picked by its test score, which flatters that score: expect new rows "
            "to do somewhat worse.",
            ScoreWarning,
        )
    elif experiment.test and math.isnan(winner.test[0]):
        broken.insert(0, winner.model)
    if broken:
        warn(
            f"Scores of {listing(broken)} overflowed or are undefined. Look for extreme "
            f"values, or for predictions that {metric} cannot score.",
            ScoreWarning,
        )
