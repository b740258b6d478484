"""The workflow as an estimator."""

import math
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from torchml.auto.data.experiment import set_up
from torchml.auto.data.metrics import Metrics
from torchml.auto.data.preprocessing import Preparation, check_steps
from torchml.auto.data.table import read_sample
from torchml.auto.data.task import LogScale, check_task
from torchml.auto.diagnostics.leaks import find_leaks
from torchml.auto.distributed.experiment import widened
from torchml.auto.ensemble.selection import crown
from torchml.auto.ensemble.thresholds import decided
from torchml.auto.failures import planned_despite_failures
from torchml.auto.notes import noting_warnings
from torchml.auto.search.checkpoints import Checkpoints
from torchml.auto.search.planning import plan_families, read_models
from torchml.auto.search.tuning import Tuner
from torchml.auto.summary import summarise
from torchml.base.batches import Search
from torchml.base.estimators.table import as_output
from torchml.core.devices import DeviceLike, resolve_device
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.progress import Progress, portion, silent
from torchml.core.random import RandomState, resolve_seed
from torchml.core.tensors import to_float64
from torchml.metrics import accuracy_score, r2_score
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.compose.encoder_choice import (
    Encoders,
    check_encoder_options,
    forced_categories,
)
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.embedder import Columns
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.selection.conformal import conformal_margin
from torchml.selection.wrapping import as_labels
from torchml.table.foreign import as_pandas

if TYPE_CHECKING:
    from torchml.report.pages import Page

# What the search gets of a time limit that starting up has already spent.
_GRACE_SECONDS = 2


class AutoModel(BaseEstimator):
    """From a raw table to a tuned, honestly scored model.

    ``fit`` sets a test set aside, tunes each family by cross-validation on the rest, blends the
    families into an ensemble, picks the winner by its cross-validated score, scores all on the
    test set, and then refits the winner on all rows.

    Parameters
    ----------
    task : "regression" or "classification", optional
        By default, text and up to ten distinct whole numbers are classes.
    metric : str, function or a list of them, optional
        A name such as mae or f1, ``f(y_true, y_pred)``, or a scorer from ``make_scorer``. Of
        several, the first decides. By default r2, roc_auc for two classes and log_loss for more.
    models : list of str, optional
        Some of linear, lasso, ridge, elastic-net, forest and boosting, which are the default, and
        of poisson, ordinal, polynomial, stepwise, bayesian, tree, mlp and knn; or "all".
    folds : int
    test_size : float
        The share of rows to set aside. With 0 there are no test scores.
    log_target : bool
        Learn the target's logarithm (of 1 + y, if y can be 0). Scores and predictions stay on
        the target's own scale.
    positive : optional
        Which of two classes is the event. By default the second, in sorted order.
        A function with a ``pos_label`` parameter is given it.
    categorical : list of names or positions, optional
        Columns of numbers that are categories, such as IDs.
    encoders : dict, optional
        The encoder for some columns, by ``TableEncoder``'s names. The rest go by their kind.
    goal : float, optional
        The summary says whether the winner's test score is at least this good.
    select : "cv" or "test"
        The score that picks the winner. "test" flatters the winner's test score.
    time_limit : float, optional
        After about this many seconds, ``fit`` returns with the best model so far.
    clean : bool or TableCleaner
        By default a data frame's classes get one spelling each, and its IDs and constant columns
        are dropped. A ``TableCleaner`` can do more, such as leave rows out.
    features : FeatureBuilder, optional
        Features to build from a data frame.

    Attributes
    ----------
    leaderboard_ : DataFrame
        The best candidate of each family, the ensemble and the baseline, best first.
    best_estimator_ : Pipeline
        The winner, fitted on all rows, after the steps that clean and build.
    summary_ : dict
        What ``torchml fit --json`` prints, with the verdict and the warnings.
    threshold_ : float or None
        The probability from which ``predict`` gives the positive class, if the metric needs one.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = AutoModel(models=["ridge"]).fit(*load_diabetes(return_X_y=True))
    >>> list(model.leaderboard_["model"])
    ['ridge', 'baseline']
    """

    def __init__(
        self,
        task: str | None = None,
        metric: Metrics = None,
        models: Sequence[str] | None = None,
        folds: int = 10,
        test_size: float = 0.2,
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
        *,
        log_target: bool = False,
        positive: Any = None,
        categorical: Columns = None,
        encoders: Encoders = None,
        goal: float | None = None,
        select: str = "cv",
        time_limit: float | None = None,
        clean: bool | TableCleaner = True,
        features: FeatureBuilder | None = None,
    ) -> None:
        self.task = task
        self.metric = metric
        self.models = models
        self.folds = folds
        self.test_size = test_size
        self.random_state = random_state
        self.device = device
        self.log_target = log_target
        self.positive = positive
        self.categorical = categorical
        self.encoders = encoders
        self.goal = goal
        self.select = select
        self.time_limit = time_limit
        self.clean = clean
        self.features = features

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        test_data: Sequence[Any] | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Run the workflow. Rows with no target are left out, with a note in the summary.

        ``groups`` keeps each group on one side of every split, and ``time`` makes every split
        forward in time. ``test_data``, ``(X, y)`` or ``(X, y, sample_weight)``, is the test set in
        place of a share of the rows. ``progress`` is called with the share of the work done.
        """
        given = X, as_pandas(y), sample_weight, groups, time
        return self._fit(given, test_data, progress, monotonic(), None)

    def _fit(
        self, given: Sequence[Any], test_data: Sequence[Any] | None, progress: Progress,
        started: float, checkpoints: Checkpoints | None,
        parts: Iterable[Sequence[Any]] | None = None,
    ) -> Self:  # fmt: skip
        """``given`` is X, y, weights, groups and times. The time limit counts from ``started``.

        With ``parts``, which are this process's share of a table, it is that table's pilot sample.
        """
        names, seed = self._check_options(), resolve_seed(self.random_state)
        notes: list[str] = []
        preparation = Preparation(self.clean, self.features, self._encoder(seed), notes)
        setting = set_up(self, read_sample(notes, *given), test_data, preparation, seed, notes)
        if parts is not None:
            setting = widened(setting, preparation, parts, notes)
        encoder, extent = preparation.encoder, setting.extent
        posed, placed, train = setting.posed, setting.placed, setting.train
        given_test = None if test_data is None else setting.test
        limit = self.time_limit or math.inf

        def plan(some: list[str], notes: list[str]) -> dict[str, Search]:
            return plan_families(
                some, posed, placed, train, given_test, encoder, notes, limit, extent
            )

        searches = planned_despite_failures(plan, names, notes)
        leaks = find_leaks(setting, forced_categories(encoder, posed.sample.X))
        deadline = max(started + limit, monotonic() + min(limit, _GRACE_SECONDS))
        tuner = Tuner(setting, searches, deadline, checkpoints)
        tuned = tuner.run(portion(progress, 0, 0.96), notes)
        whole = setting.problem.placed(encoder, lasting=True)
        with noting_warnings(notes):
            by_test = self.select == "test"
            outcome = crown(setting, searches, tuned, whole, by_test, notes, deadline)

        self.summary_, self.leaderboard_ = summarise(self, setting, outcome, leaks, notes)
        self.summary_ |= {"unfinished": tuner.unfinished, "cleaning": preparation.log}
        self.best_estimator_ = Pipeline([*preparation.steps, *outcome.winner.steps])
        self.threshold_ = outcome.standings[0].threshold
        self._log_shift = posed.scale.shift if posed.scale else None
        self._positive_place, self._calibration = setting.positive, outcome.calibration
        self._evidence = outcome.evidence
        progress(1)
        return self

    def _check_options(self) -> list[str]:
        check_task(self.task, self.log_target)
        check_integer("folds", self.folds, 2)
        check_number("test_size", self.test_size, 0, 1)
        check_choice("select", self.select, ("cv", "test"))
        if self.goal is not None:
            check_number("goal", self.goal, -math.inf, ends="()")
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, 0, ends="()")
        check_steps(self.clean, self.features)
        resolve_device(self.device)
        check_encoder_options(self._encoder(0))
        return read_models(self.models)

    def _encoder(self, seed: int) -> TableEncoder:
        return TableEncoder(
            categorical=self.categorical,
            encoders=self.encoders,
            random_state=seed,
            device=self.device,
        )

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def _task(self) -> str | None:
        return self.summary_["task"] if hasattr(self, "summary_") else self.task

    def _classifies(self) -> bool:
        return self._task() != "regression"

    def predict(self, X: Any) -> Any:
        """The winner's prediction for each row."""
        threshold = getattr(self, "threshold_", None)  # an older model file has none
        if threshold is not None:
            labels = decided(to_float64(self.predict_proba(X)), self._positive_place, threshold)
            return as_labels(labels.argmax(1), self.classes_, X)
        prediction = self._best().predict(X)
        if self._log_shift is not None:
            return as_output(LogScale(self._log_shift).back(to_float64(prediction)), X)
        if not isinstance(X, Tensor) or isinstance(prediction, Tensor):
            return prediction
        if self._classifies():  # fitted on a frame, so the tensor became one
            return as_labels(
                torch.as_tensor(self.classes_.searchsorted(prediction)), self.classes_, X
            )
        return as_output(to_float64(prediction), X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """The lower and upper end (N, 2) of intervals that hold a share ``level`` of new rows.

        They come from the winner's out-of-fold errors. All have one width or, with
        ``log_target``, one ratio. The share holds on average, not for each kind of row.
        """
        winner = self._best()
        if self._classifies():
            raise InputError("Intervals are for numbers, but this model predicts classes.")
        if not hasattr(self, "_calibration"):
            raise InputError(
                "This model was saved by an older torchml, without the errors that intervals are "
                "made from. Fit it again."
            )
        assert self._calibration is not None
        margin = conformal_margin(self._calibration[0], level, self._calibration[1])
        centre = to_float64(winner.predict(X))
        ends = torch.stack([centre - margin, centre + margin], 1)
        if self._log_shift is not None:
            scale = LogScale(self._log_shift)
            # No target is negative, though log(1 + y) lets a prediction be.
            ends = scale.back(ends).maximum(scale.back(centre).clamp(max=0)[:, None])
        return as_output(ends, X)

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        found = self._best().predict_proba(X)
        return as_output(to_float64(found), X) if isinstance(X, Tensor) else found

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy or R², as for any scikit-learn estimator."""
        metric = accuracy_score if self._classifies() else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def report(self) -> "Page":
        """The verdict, the leaderboard and the plots as a page. It works after ``load`` too.

        A notebook shows it inline. ``save(path)`` writes it as one file, and ``figures`` has each
        plot as a Matplotlib figure.
        """
        from torchml.report.fit_page import model_page

        self._best()
        return model_page(self)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "_evidence"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.report()._repr_html_()}

    @property
    def classes_(self) -> np.ndarray:
        return self._best().classes_

    @property
    def n_features_in_(self) -> int:
        return self._best().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._best().feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        if self._task() == "classification":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif self._task() == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
