"""The workflow as an estimator."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from time import monotonic
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from torchml.auto.choosing import check_names, check_roles, role_names, untuned, with_selected
from torchml.auto.data.experiment import design_experiment
from torchml.auto.data.metrics import Metrics
from torchml.auto.data.options import Options
from torchml.auto.data.table import labeled_table
from torchml.auto.decisions import Decision, DecisionRule, ThresholdCounts
from torchml.auto.diagnostics.evidence import Evidence, gather_evidence
from torchml.auto.diagnostics.leaks import find_leaks
from torchml.auto.diagnostics.summarizing import summarize
from torchml.auto.diagnostics.verdict import give_verdict
from torchml.auto.distributed.experiment import with_shares
from torchml.auto.ensemble.blend import Blend
from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.ensemble.selection import select_winner
from torchml.auto.inspection import Inspection
from torchml.auto.search.checkpoints import check_writable
from torchml.auto.search.custom import (
    Models,
    check_savable,
    read_families,
    saved_models,
)
from torchml.auto.search.planning import plan_searches
from torchml.auto.search.tuning import tune
from torchml.auto.summary import Summary
from torchml.base.estimators.state import Estimator, State, fitted_state, state_of
from torchml.core.devices import DeviceLike, choosing
from torchml.core.errors import InputError
from torchml.core.progress import Progress, portion, silent
from torchml.core.random import RandomState
from torchml.core.settings import plain_pipelines
from torchml.core.warnings import collecting, reissue
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.compose.encoder_choice import Encoders
from torchml.preprocess.encoders.embedder import Columns
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.unusual_cells import UnusualCellCounter
from torchml.table.records import few_records

_SHARE_OF_SEARCH, _SHARE_OF_LAST_FITS = 0.65, 0.3  # of the progress
_NO_THRESHOLDS = (
    "Thresholds are for two classes. If this model has two, it is too old: fit it again."
)


@fitted_state
class AutoState(State):
    """The predictor has the columns and the classes."""

    predictor: Predictor
    summary: Summary
    evidence: Evidence | None  # None in a model that was saved without it
    thresholds: ThresholdCounts | None = None  # for two classes

    def is_sound(self) -> bool:
        return isinstance(self.predictor, Predictor) and isinstance(self.summary, Summary)


class AutoModel(Inspection, Estimator):
    """From a raw table to a tuned, honestly scored model.

    ``fit`` sets a test set aside, races a portfolio of candidates by cross-validation on the rest,
    blends them into an ensemble, picks the winner by its cross-validated score, scores each family
    on the test set, and then refits the winner on all rows.

    Whatever is doubtful in the data or the scores is given as a warning, and is kept in the summary
    and the report.

    Parameters
    ----------
    task : {"regression", "classification"}, default=None
        By default, text and up to ten distinct whole numbers are classes, unless an option such
        as a deviance or an exposure needs numbers.
    metric : str, callable or list of them, default=None
        A name such as mae or f1, ``f(y_true, y_pred)``, or a scorer from ``make_scorer``. Of
        several, the first decides. By default r2, roc_auc for two classes and log_loss for more;
        with an exposure, poisson_deviance for counts and tweedie_deviance for amounts.
    models : list, dict or "all", default=None
        The families to tune, such as ridge, boosting or knn; ``torchml fit --help`` lists them. By
        default those of ``effort``; with a deviance or an exposure, those with a log link. In a
        dict, a family's name takes None or a dict of options for its model, and any other name
        takes an estimator of your own or ``(estimator, grid)``.
    folds : int, default=None
        The number of cross-validation folds: by default 5, or 10 under 500 training rows, and
        for the effort "quick" 3 or 5. There are fewer if the metric needs larger ones.
    test_size : float, default=0.2
        The share of rows to set aside. With 0 there are no test scores.
    random_state : int, RandomState or None, default=0
        Seeds the splits, the encoders and the models.
    device : str or torch.device, default="auto"
        Where to compute. "auto" takes a GPU for a table that is large enough to gain from one.
        Several GPUs, as in "cuda:0,cuda:1", share the folds.
    effort : {"quick", "standard", "best"}, default="standard"
        How many candidates to try, and how many the ensemble may hold.
    log_target : bool, default=False
        Learn the target's logarithm (of 1 + y, if y can be 0). Scores and predictions stay on
        the target's own scale.
    positive : label, default=None
        Which of two classes is the event. By default the second, in sorted order.
        A function with a ``pos_label`` parameter is given it.
    categorical : list of str or int, default=None
        Columns of numbers that are categories, such as IDs.
    encoders : dict, default=None
        The encoder for some columns, as ``TableEncoder`` takes it. The rest go by their kind.
    goal : float, default=None
        The summary says whether the winner's test score is at least this good.
    select : str, default="cv"
        The score that picks the winner: "cv", or "test", which flatters the winner's test score.
        A family's name, or "ensemble", makes that the winner.
    time_limit : float, default=None
        After about this many seconds, ``fit`` returns with the best model so far. Unless the effort
        is "quick", time that is left over goes to further candidates.
    clean : bool or TableCleaner, default=True
        By default a data frame's categories get one spelling each, and its IDs and constant
        columns are dropped. A ``TableCleaner`` can do more, such as leave rows out.
    features : FeatureBuilder, default=None
        Features to build from a data frame.
    horizon : int, default=None
        Forecast up to so many steps of ``time`` ahead, from the target's own past. The folds score
        such forecasts, and the baseline repeats the last season.
    costs : (float, float), default=None
        For two classes, what a miss and a false alarm cost. The threshold is the one that costs
        least out of fold.
    min_precision : float, default=None
        Or take the lowest threshold with at least this precision out of fold.
    min_recall : float, default=None
        Or take the highest threshold with at least this recall out of fold.

    Attributes
    ----------
    leaderboard_ : DataFrame
        The best candidate of each family, the ensemble and the baseline, best first.
    best_estimator_ : Pipeline
        The winner, fitted on all rows, after the steps that clean and build. It predicts what this
        model does: on the target's own scale, and by the threshold.
    summary_ : dict
        What ``torchml fit --json`` prints, with the verdict and the warnings.
    oof_predictions_ : DataFrame
        For each input row, the winner's prediction by a fit that never saw it, with the ``fold``
        that held it out or whether it was a ``test`` row. Rows that were left out have none.
    weak_segments_ : DataFrame
        The levels and ranges in which those predictions err more than elsewhere, beyond chance.
    gains_ : DataFrame
        Their gain and lift for each tenth of the rows, from the highest predictions down.
    coefficients_ : DataFrame
        Those of a linear winner or of its heaviest linear member, by term, in the input's units.
    background_ : DataFrame
        The made-up rows, like the training rows, that ``explain`` compares a row with.
    threshold_ : float or None
        The probability from which ``predict`` gives the positive class, if the metric or a rule
        such as ``costs`` needs one.
    thresholds_ : DataFrame
        For two classes, the share of rows flagged, the precision and the recall at each threshold,
        out of fold.
    target_names_ : list of str
        If there are several targets, the one in each column of the predictions.
    classes_ : ndarray of shape (n_classes,)
        The labels, if the task is classification.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the table had names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = AutoModel(models=["ridge"]).fit(*load_diabetes(return_X_y=True))
    >>> list(model.leaderboard_["model"])
    ['ridge', 'baseline']
    """

    state_: AutoState

    def __init__(
        self,
        task: str | None = None,
        metric: Metrics = None,
        models: Models = None,
        folds: int | None = None,
        test_size: float = 0.2,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
        *,
        effort: str = "standard",
        log_target: bool = False,
        positive: Any = None,
        categorical: Columns = None,
        encoders: Encoders = None,
        goal: float | None = None,
        select: str = "cv",
        time_limit: float | None = None,
        clean: bool | TableCleaner = True,
        features: FeatureBuilder | None = None,
        horizon: int | None = None,
        costs: tuple[float, float] | None = None,
        min_precision: float | None = None,
        min_recall: float | None = None,
    ) -> None:
        self._keep(locals())

    @plain_pipelines()
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        exposure: Any = None,
        test_data: Sequence[Any] | None = None,
        progress: Progress = silent,
        checkpoint_dir: str | PathLike[str] | None = None,
        start_time: float | None = None,
        input_warnings: Iterable[Warning] = (),
        chunks: Iterable[Sequence[Any]] | None = None,
    ) -> Self:
        """Run the workflow. Rows with no target or no weight are left out, with a warning.

        Copies of a row stay on one side of every split. A ``y`` of several columns is several
        numeric targets.

        Parameters
        ----------
        groups : array-like of shape (n_samples,), default=None
            Keeps each group on one side of every split. In a forecast, each group is a series.
        time : array-like of shape (n_samples,), default=None
            Dates or numbers, by which every split trains on the past and tests on what follows.
        exposure : array-like of shape (n_samples,), default=None
            Each row's time at risk, or the like. The models learn a rate, and predict it times the
            exposure.
        test_data : tuple, default=None
            ``(X, y)``, ``(X, y, sample_weight)`` or ``(X, y, sample_weight, exposure)``: the test
            set, in place of a share of the rows.
        progress : callable, default=silent
            Called now and then with the share of the work that is done.
        checkpoint_dir : str or path, default=None
            A folder that keeps the trials as they end. A later fit with the same data and
            options reads them instead of fitting again. The files stay until they are deleted.
        start_time : float, default=None
            The ``time.monotonic()`` from which ``time_limit`` counts. By default, now.
        input_warnings : list of Warning, default=()
            Warnings that reading the table gave, to keep in the summary and the report.
        chunks : iterable of tuples, default=None
            For a table that is too large to hold, or is shared under ``torchrun``: this process's
            rows, as ``(X, y, sample_weight, groups, time)`` in pandas, indexed by their number in
            the table. The models learn from them all, and ``X`` is a sample of the table that is
            indexed likewise, sorted, and the same in every process. No checkpoints are kept.
        """
        started = monotonic() if start_time is None else start_time
        options = Options.of(self)
        check_names(self.models, self.select)
        if checkpoint_dir is not None:
            check_writable(checkpoint_dir)
        # A table in chunks is larger than its sample.
        passes = options.passes if chunks is None else math.inf
        with collecting() as warnings, choosing(self.device, X, passes) as device:
            table = labeled_table(X, y, sample_weight, groups, time, exposure)
            experiment = design_experiment(table, test_data, options)
            if chunks is not None:
                experiment, checkpoint_dir = with_shares(experiment, chunks), None
            families = read_families(self.models, experiment.level, experiment.power)
            families = with_selected(families, self.select)
            searches = plan_searches(experiment, families)
            leaks = find_leaks(experiment)
            deadline, searching = options.deadline(started), portion(progress, 0, _SHARE_OF_SEARCH)
            trials = tune(experiment, searches, deadline, checkpoint_dir, searching)
            refitting = portion(progress, _SHARE_OF_SEARCH, _SHARE_OF_LAST_FITS)
            selection = select_winner(experiment, trials, refitting, deadline)
            evidence = gather_evidence(experiment, trials, selection, deadline, X)
            verdict = give_verdict(experiment, selection.leaderboard, leaks)
        given = [*input_warnings, *warnings]
        summary = summarize(experiment, trials, selection, verdict, given, device)
        roles = role_names(sample_weight=sample_weight, groups=groups, time=time)
        self.state_ = AutoState(
            predictor=selection.predictor,
            summary=replace(summary, roles=roles),
            evidence=evidence,
            thresholds=selection.counts,
        )
        progress(1)
        reissue(warnings)
        return self

    def choose(
        self, name: str, X: Any, y: Any, sample_weight: Any = None, **arguments: Any
    ) -> Self:
        """A new model of another row of the leaderboard, fitted with its settings and not tuned.

        It is cross-validated and tested once more, for its own threshold, intervals and report.
        This model stays as it is. Give what ``fit`` was given, or newer rows.

        Parameters
        ----------
        name : str
            A model on the leaderboard, such as "ridge".
        **arguments : dict
            Those of ``fit``, such as ``groups`` or ``time``.
        """
        check_roles(state_of(self).summary, sample_weight=sample_weight, **arguments)
        return untuned(self, name).fit(X, y, sample_weight, **arguments)

    def choose_threshold(
        self, *, costs: tuple[float, float] | None = None, min_precision: float | None = None,
        min_recall: float | None = None,
    ) -> Decision:  # fmt: skip
        """The threshold that a rule picks out of fold, with its precision, recall and cost there.

        The model stays as it is: give the result's ``threshold`` to ``predict``.

        Parameters
        ----------
        costs : (float, float), default=None
            What a miss and a false alarm cost.
        min_precision : float, default=None
            The least share of the flagged rows that are positive.
        min_recall : float, default=None
            The least share of the positive rows that are flagged.
        """
        if (rule := DecisionRule.of(costs, min_precision, min_recall)) is None:
            raise InputError("Give costs, min_precision or min_recall.")
        if (counts := state_of(self).thresholds) is None:
            raise InputError(_NO_THRESHOLDS)
        return rule.decide_or_warn(counts)

    def _task(self) -> str | None:
        return self.state_.summary.task if self.__sklearn_is_fitted__() else self.task

    def _classifies(self) -> bool:
        return self._task() != "regression"

    def _checked(self, predict: Callable[..., Any], X: Any, *arguments: Any) -> Any:
        """What ``predict`` gives, with a warning of any cells in ``X`` that make it doubtful."""
        X = few_records(X)
        prediction = predict(X, *arguments)
        unusual = unusual_cell_counter(self)
        unusual.update(X)
        unusual.warn()
        return prediction

    def predict(self, X: Any, exposure: Any = None, *, threshold: float | None = None) -> Any:
        """The winner's prediction for each row, with a column for each of several targets.

        Unseen categories, numbers far outside the training range, and columns that have gone
        missing get a ``DataWarning``.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            For a model that was fitted with one. By default, the column of ``X`` with its name.
        threshold : float, default=None
            For two classes, the probability from which a row is positive, in place of the model's.
        """
        return self._checked(self.best_estimator_.predict, X, exposure, threshold)

    def predict_interval(self, X: Any, level: float = 0.9, exposure: Any = None) -> Any:
        """The lower and upper end (N, 2) of an interval for each row; (N, K, 2) for K targets.

        They are wider for rows like those on which the winner erred more out of fold, and never
        go below zero if no target did.

        Parameters
        ----------
        level : float, default=0.9
            The share of new rows that they hold: on average, not for each kind of row.
        exposure : float or array-like of shape (n_samples,), default=None
            As for ``predict``.
        """
        return self._checked(self.best_estimator_.predict_interval, X, level, exposure)

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        return self._checked(self.best_estimator_.predict_proba, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """Accuracy or R², as for any scikit-learn estimator.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            As for ``predict``.
        """
        return self._checked(self.best_estimator_.score, X, y, sample_weight, exposure)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__() or self.state_.evidence is None:
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.report()._repr_html_()}

    def _saved_params(self) -> dict[str, Any]:
        def by_name(metric: Any) -> Any:
            return getattr(metric, "__name__", "custom") if callable(metric) else metric

        given = self.metric
        metric = list(map(by_name, given)) if isinstance(given, list | tuple) else by_name(given)
        if self.__sklearn_is_fitted__():
            summary = self.state_.summary
            check_savable(
                _members(self.best_estimator_, summary.winner), self.leaderboard_["model"]
            )
        return super()._saved_params() | {"metric": metric, "models": saved_models(self.models)}

    @property
    def best_estimator_(self) -> Predictor:
        return state_of(self).predictor

    @property
    def summary_(self) -> dict[str, Any]:
        state = state_of(self)
        return state.summary.as_dict() | (state.evidence.as_dict() if state.evidence else {})

    @property
    def leaderboard_(self) -> pd.DataFrame:
        return state_of(self).summary.leaderboard_frame()

    @property
    def threshold_(self) -> float | None:
        return self.best_estimator_.threshold_

    @property
    def thresholds_(self) -> pd.DataFrame:
        if (counts := state_of(self).thresholds) is None:
            raise AttributeError(_NO_THRESHOLDS)
        return counts.frame()

    @property
    def target_names_(self) -> list[str]:
        if (names := self.best_estimator_.link.targets) is None:
            raise AttributeError("This model has one target.")
        return list(names)

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:  # type: ignore[override]
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        if self._task() == "classification":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif self._task() == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _members(predictor: Predictor, winner: str) -> dict[str, Any]:
    """The estimators that make the predictions, by name."""
    last = predictor[-1]
    return dict(last.estimators) if isinstance(last, Blend) else {winner: last}


def unusual_cell_counter(model: AutoModel) -> UnusualCellCounter:
    """A counter of the cells that make ``model`` doubtful, which knows the columns that matter."""
    columns = model.state_.evidence.columns if model.state_.evidence else None
    importances = (
        dict(zip(columns.names, columns.importances.mean(1), strict=True)) if columns else {}
    )
    return UnusualCellCounter(model.best_estimator_, importances)
