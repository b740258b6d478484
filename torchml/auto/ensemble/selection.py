"""From the trials to a leaderboard, and from its winner to the final model."""

import math
from dataclasses import dataclass
from time import perf_counter

import numpy as np
from sklearn.pipeline import Pipeline

from torchml.auto.data.experiment import Experiment
from torchml.auto.decisions import Decision, ThresholdCounts
from torchml.auto.ensemble.intervals import calibrate
from torchml.auto.ensemble.leaderboard import (
    ENSEMBLE,
    HeldOut,
    Mixture,
    Predictions,
    ScoredModel,
    Scorer,
)
from torchml.auto.ensemble.predictor import Calibrations, Predictor
from torchml.auto.ensemble.refits import Refits
from torchml.auto.search.families import BASELINE
from torchml.auto.search.planning import warn_of_failure
from torchml.auto.search.racing import ensemble_pool
from torchml.auto.search.trials import Key, TrialStore
from torchml.core.errors import listing
from torchml.core.progress import Progress, portion, silent
from torchml.core.tensors import stack_padded
from torchml.core.warnings import DataWarning, ScoreWarning, SearchWarning, warn
from torchml.selection.results import ranks


@dataclass(frozen=True)
class Selection:
    """The outcome of the competition."""

    leaderboard: list[ScoredModel]  # best first
    predictor: Predictor  # the winner, fitted on all rows
    out_of_fold: HeldOut  # the winner's predictions
    members: dict[Key, Pipeline]  # the winner's, fitted on all rows
    tested: dict[Key, Pipeline]  # the same, fitted on the training rows
    counts: ThresholdCounts | None = None  # for two classes
    decision: Decision | None = None  # if the user gave a rule for the threshold

    @property
    def winner(self) -> ScoredModel:
        return self.leaderboard[0]

    @property
    def encoders(self) -> dict[str, str]:
        """The encoder of each column, in the first of the winner's members that has any."""
        return next(
            filter(None, (getattr(own[0], "encoders_", {}) for own in self.members.values())), {}
        )

    @property
    def generated(self) -> list[str]:
        """The features that the winner's members have generated."""
        found = (getattr(own[0], "generated_", []) for own in self.members.values())
        return list(dict.fromkeys(name for names in found for name in names))


def select_winner(
    experiment: Experiment, trials: TrialStore, progress: Progress = silent,
    deadline: float = math.inf,
) -> Selection:  # fmt: skip
    """Rank the families and their ensemble, and fit the best on all rows.

    A candidate that fails in one of its last fits is left out, and the rest are ranked again.
    """
    baseline = stack_padded(trials.predictions(Key(BASELINE.name, 0), trials.every_fold))
    scorer, refits = Scorer(experiment, baseline), Refits(experiment, trials)
    while True:
        leaderboard = _leaderboard(experiment, trials, scorer, refits, portion(progress, 0, 0.5))
        keys = list(leaderboard[0].mixture.weights) if leaderboard else []
        if leaderboard and refits.fit_on_all(keys, portion(progress, 0.5, 0.5)):
            break
        if len(trials.tuned) == 1:
            raise next(iter(refits.errors.values()))
        progress = silent
    experiment.dataset.cache.folds.clear()
    for name, error in refits.errors.items():
        warn_of_failure(name, error, name in trials.tuned)
    _warn_of_scores(experiment, leaderboard)
    _warn_of_members(experiment, trials, keys)
    winner, members = leaderboard[0], {key: refits.on_all[key] for key in keys}
    out_of_fold = scorer.out_of_fold(winner)
    calibration: Calibrations = None
    if not experiment.class_count:
        each = calibrate(experiment, winner.predictions, deadline)
        calibration = each if experiment.task.link.targets else each[0]
    steps, tested = experiment.preprocessor.steps, {key: refits.tested[key] for key in keys}
    predictor = Predictor.of(steps, members, winner.mixture, winner.link, calibration)
    counts, decision = _thresholds(experiment, out_of_fold)
    return Selection(leaderboard, predictor, out_of_fold, members, tested, counts, decision)


def _thresholds(
    experiment: Experiment, held_out: HeldOut
) -> tuple[ThresholdCounts | None, Decision | None]:
    """For two classes, what each threshold does out of fold, and that of the user's rule."""
    if experiment.class_count != 2:
        return None, None
    given = held_out.truth, held_out.outputs, held_out.weights
    counts, rule = (
        ThresholdCounts.of(*given, experiment.task.link.positive),
        experiment.options.rule,
    )
    return counts, rule.decide_or_warn(counts) if rule else None


def _leaderboard(
    experiment: Experiment, trials: TrialStore, scorer: Scorer, refits: Refits, progress: Progress
) -> list[ScoredModel]:
    """Each family's best candidate and the ensemble, from the best down; none if a fit fails."""
    start, folds = perf_counter(), trials.every_fold
    leaders = {
        key: scorer.by_fold(trials, name) for name in trials.families if (key := trials.best(name))
    }
    pool = {key: trials.predictions(key, folds) for key in ensemble_pool(trials)}
    ensemble, seconds = scorer.ensemble(pool, leaders), perf_counter() - start
    if not refits.fit_on_training([*leaders, *(ensemble[0].weights if ensemble else ())], progress):
        return []
    models = []
    for key, picks in leaders.items():
        held_out = [trials.predictions(pick, [fold])[0] for fold, pick in enumerate(picks)]
        outputs = stack_padded(held_out), refits.train[key], refits.test[key]
        facts = Mixture({key: 1.0}), trials.params(key), trials[key.family].seconds
        models.append(scorer.score(key.family, Predictions(*outputs), *facts))
    if ensemble:
        mixture, by_fold = ensemble
        predictions = Predictions(by_fold, mixture.of(refits.train), mixture.of(refits.test))
        models.append(scorer.score(ENSEMBLE, predictions, mixture, mixture.by_family(), seconds))
    return _rank(models, experiment)


def _warn_of_members(experiment: Experiment, trials: TrialStore, keys: list[Key]) -> None:
    families = {key.family: trials[key.family].search.family for key in keys}
    if storing := [name for name, family in families.items() if family.stores_rows]:
        warn(
            f"The model holds its training rows and their targets, since {listing(storing)} "
            "predicts from them. Share its file only with those who may see the table.",
            DataWarning,
        )
    is_bound = {
        n: "monotonic_cst" in own.search.family.options for n, own in trials.families.items()
    }
    free = [name for name in families if not is_bound[name] and name != BASELINE.name]
    if free and any(is_bound.values()):
        warn(
            f"The model may not be monotonic, since {listing(free)} is part of it without the "
            "constraint. To keep that, ask only for models that have it.",
            SearchWarning,
        )
    builder = experiment.preprocessor.builder
    if any(is_bound.values()) and (builder.formulas or builder.indicators or builder.cycles):
        warn(
            "A feature that is built from a constrained column can move the prediction either way. "
            "To keep the model monotonic, constrain that feature too.",
            SearchWarning,
        )


def _rank(models: list[ScoredModel], experiment: Experiment) -> list[ScoredModel]:
    """``models`` from the best down, behind any that the user named. A tie goes to the simpler."""
    cv = ranks(np.array([own.cv[0] for own in models]))
    test = ranks(np.array([own.test[0] for own in models]))
    select = experiment.options.select
    keys = cv, test * (select == "test"), np.array([own.model != select for own in models])
    return [models[i] for i in np.lexsort(keys)]


def _warn_of_scores(experiment: Experiment, leaderboard: list[ScoredModel]) -> None:
    metric, winner = experiment.metrics[0].name, leaderboard[0]
    if (select := experiment.options.select) not in ("cv", "test", winner.model):
        warn(f"There is no {select!r} to select, so the best model was kept.", SearchWarning)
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
