"""What a fitted ``AutoModel`` can say of itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from torchml.auto.data.metrics import read_metrics
from torchml.auto.diagnostics.gains import gains_frame
from torchml.auto.diagnostics.out_of_fold import OutOfFold
from torchml.auto.diagnostics.segments import segments_frame
from torchml.auto.explaining.coefficients import coefficients_of
from torchml.auto.explaining.explanations import explain_rows
from torchml.auto.explaining.members import members_of
from torchml.auto.explaining.vectors import level_vectors, nearest_levels
from torchml.auto.inputs.columns import dense_frame, input_columns
from torchml.auto.inputs.prepared import PreparedRows
from torchml.auto.monitoring.checking import OLDER_MODEL, Checker, RowTerms
from torchml.auto.monitoring.evaluation import Evaluation, Findings
from torchml.auto.monitoring.rows import read_truth, target_names
from torchml.base.estimators.state import state_of
from torchml.core.errors import InputError, check_number
from torchml.core.warnings import ScoreWarning, collecting, distinct, reissue, warn
from torchml.metrics.scoring import BY_NAME, Metric

if TYPE_CHECKING:
    from torchml.report.pages import Page


class UnavailableError(InputError, AttributeError):
    """A fitted attribute that this model lacks, for the reason that the message gives."""


class Inspection:
    """The methods that explain a model, find where it is weak, and check it on new rows."""

    metric: Any
    positive: Any

    def explain(
        self, X: Any, *, output: Any = None, exposure: Any = None, background: Any = None
    ) -> pd.DataFrame:
        """How much each column of each row moves its prediction away from the usual one.

        The frame has the index of ``X``, a column for each input column, and ``baseline``. Each row
        sums to its prediction: for two classes the positive one's probability, and for more the
        predicted one's. With several targets, each has such columns under its name.

        The contributions are Shapley values, where a column that is left out takes the cells of
        ``background_``. They describe the model, and not what a change would cause.

        Parameters
        ----------
        output : label, default=None
            The class or the target to explain, in place of the usual one.
        exposure : float or array-like of shape (n_samples,), default=None
            As for ``predict``.
        background : DataFrame or array-like, default=None
            Rows of your own to compare with. The time grows with their number: 100 are plenty.
        """
        predictor = state_of(self).predictor
        if background is None:
            usual = self._part("background", "the background that explanations start from")
            rows = PreparedRows.of_background(predictor, usual)
        else:
            rows = PreparedRows.of(predictor, dense_frame(background))
        return explain_rows(predictor, X, rows, output, exposure)

    def evaluate(
        self, X: Any, y: Any = None, by: Any = None, *, sample_weight: Any = None,
        groups: Any = None, exposure: Any = None, goal: float | None = None,
    ) -> Evaluation:  # fmt: skip
        """Check the model on new rows: for drift, and with ``y`` for its scores.

        Weights, groups and exposure come from the columns of ``X`` that had those roles at fit,
        unless they are given.

        Parameters
        ----------
        by : str, list of str or array-like of shape (n_samples,), default=None
            Columns of ``X``, or values, for each level or range of which to give the scores.
        groups : array-like of shape (n_samples,), default=None
            The intervals allow for the rows of a group erring alike.
        exposure : float or array-like of shape (n_samples,), default=None
            As for ``predict``.
        goal : float, default=None
            The summary says whether the deciding score is at least this good.
        """
        if goal is not None:
            check_number("goal", goal, -np.inf, ends="()")
        terms = RowTerms(sample_weight, groups, exposure)
        return self._check(X, y, terms, lambda checker: checker.on_new_rows(by, goal))

    def diagnose(
        self, X: Any, y: Any, by: Any = None, *, sample_weight: Any = None, groups: Any = None,
        exposure: Any = None,
    ) -> Evaluation:  # fmt: skip
        """Find where the model is weak, from ``oof_predictions_`` and the table it was fitted on.

        The model keeps neither the rows nor their targets, so give it what ``fit`` was given.

        Parameters
        ----------
        by : str, list of str or array-like of shape (n_samples,), default=None
            Columns of ``X``, or values, for each level or range of which to give the scores.
        groups : array-like of shape (n_samples,), default=None
            The intervals allow for the rows of a group erring alike.
        exposure : array-like of shape (n_samples,), default=None
            As for ``predict``.
        """
        held_out, terms = self._out_of_fold(), RowTerms(sample_weight, groups, exposure)
        return self._check(X, y, terms, lambda checker: checker.out_of_fold(held_out, by))

    def vectors(self, column: str) -> pd.DataFrame:
        """The vector that the model learned for each level of a column, indexed by level.

        They come from an embedder, such as ``encoders={"store": "neural"}``, or from the family
        ``net``. In an ensemble, the heaviest member that has vectors gives them.

        Parameters
        ----------
        column : str
            The name of a column of categories.
        """
        state = state_of(self)
        return level_vectors(members_of(state.predictor, state.summary.winner), column)

    def nearest(self, column: str, level: Any, n: int = 10) -> pd.Series:
        """The other levels most like ``level``, with the cosine between their ``vectors``.

        Parameters
        ----------
        column : str
            The name of a column that has vectors.
        level : str or number
            A level that it held at fit.
        n : int, default=10
            How many levels to return.
        """
        return nearest_levels(self.vectors(column), level, n)

    def report(
        self, *, source: str | None = None, command: str | None = None, y: Any = None
    ) -> "Page":
        """The verdict, the leaderboard and the plots as a page. It works after ``load`` too.

        A notebook shows it inline. ``save(path)`` writes it as one file, and ``figures`` has each
        plot as a Matplotlib figure.

        Parameters
        ----------
        source : str, default=None
            Where the table came from, for the page's heading.
        command : str, default=None
            What to run for the same result. By default, this model's call in Python.
        y : array-like, default=None
            The target that ``fit`` was given. The rows with the largest errors then show theirs.
        """
        from torchml.report.fit_page import fit_page

        evidence, largest = state_of(self).evidence, None
        if evidence and evidence.errors and hasattr(self, "oof_predictions_"):
            table = self.oof_predictions_ if y is None else oof_table(self, y)
            largest = table.iloc[evidence.errors.largest_errors]
        return fit_page(self, source, command, largest)

    @property
    def oof_predictions_(self) -> pd.DataFrame:
        state = state_of(self)
        classes = getattr(state.predictor, "classes_", None)
        return self._out_of_fold().frame(state.predictor.link, classes, target_names(state.summary))

    @property
    def weak_segments_(self) -> pd.DataFrame:
        return segments_frame(self._part("errors", "its weak segments").weak_segments)

    @property
    def gains_(self) -> pd.DataFrame:
        return gains_frame(self._part("errors", "its table of gains").gains)

    @property
    def background_(self) -> pd.DataFrame:
        background = self._part("background", "a background")
        return background.frame(input_columns(state_of(self).predictor))

    @property
    def coefficients_(self) -> pd.DataFrame:
        state = state_of(self)
        found = coefficients_of(state.predictor, state.summary.winner, target_names(state.summary))
        if found is None:
            raise UnavailableError(
                f"The winner, {state.summary.winner}, holds no linear model, so it has no "
                "coefficients. Call explain, or fit with models=['ridge']."
            )
        return found.table

    def _part(self, name: str, called: str) -> Any:
        """A part of the evidence, which a reader knows as ``called``."""
        evidence = state_of(self).evidence
        if (part := getattr(evidence, name, None)) is not None:
            return part
        if evidence and name in evidence.skipped:
            raise UnavailableError(f"This model lacks {called}: {evidence.skipped[name]}.")
        raise UnavailableError(OLDER_MODEL.format(called))

    def _out_of_fold(self) -> OutOfFold:
        held_out = self._part("out_of_fold", "its out-of-fold predictions")
        if held_out.outputs is None:
            raise UnavailableError(
                f"The out-of-fold predictions of {held_out.rows:,} rows were too many for the "
                "model file. Take them before saving, or from the oof.csv that 'torchml fit' wrote."
            )
        return held_out

    def _check(
        self, X: Any, y: Any, terms: RowTerms, check: Callable[[Checker], Findings]
    ) -> Evaluation:
        """What ``check`` finds in these rows, with the warnings that it gives."""
        state = state_of(self)
        parts = state.predictor, state.summary, state.evidence
        with collecting() as warnings:
            metrics = [] if y is None else self._metrics()
            found = check(Checker(*parts, metrics, dense_frame(X), y, terms))
        reissue(warnings)
        return Evaluation(replace(found, warnings=list(map(str, distinct(warnings)))))

    def _metrics(self) -> list[Metric]:
        """Those of the leaderboard, but for a user's function that a model file could not keep."""
        state, own = state_of(self), {}
        given = self.metric if isinstance(self.metric, list | tuple) else [self.metric]
        if all(callable(item) or item in BY_NAME for item in given):
            classes = getattr(state.predictor, "classes_", None)
            own = {metric.name: metric for metric in read_metrics(given, self.positive, classes)[0]}
        metrics = []
        for name in state.summary.leaderboard[0].scores:
            if name in own or name in BY_NAME:
                metrics.append(
                    own.get(name) or BY_NAME[name].with_positive(state.predictor.link.positive)
                )
            else:
                warn(
                    f"The metric {name} was a function, which a model file cannot keep.",
                    ScoreWarning,
                )
        return metrics


def oof_table(model: Inspection, y: Any) -> pd.DataFrame:
    """``oof_predictions_`` with each row's number, its actual value in ``y``, and its error.

    For classes the error is one minus the probability of the actual class.
    """
    state, table = state_of(model), model.oof_predictions_
    names, classes = target_names(state.summary), getattr(state.predictor, "classes_", None)
    with collecting():  # ``fit`` has warned of these rows
        given = state.predictor, state.summary, state.evidence.reference, y, table.index
        truth = read_truth(*given).reshape(len(table), -1)
    if classes is None:
        ends = [f"_{name}" * (len(names) > 1) for name in names]
        pairs = list(zip(ends, truth.T, strict=True))
        actual = {f"actual{end}": own for end, own in pairs}
        errors = {f"error{end}": own - table[f"prediction{end}"].to_numpy() for end, own in pairs}
    else:
        codes = np.nan_to_num(truth[:, 0], nan=-1).astype(np.int64)
        actual = {"actual": pd.array(classes).take(codes, allow_fill=True)}
        stated = table.iloc[:, 1 : 1 + len(classes)].to_numpy()[np.arange(len(table)), codes]
        errors = {"error": np.where(codes < 0, np.nan, 1 - stated)}
    predicted = {name: own.array for name, own in table.items()}
    roles = {name: predicted.pop(name) for name in ("fold", "test")}
    return pd.DataFrame(
        {"row": np.arange(len(table)), **roles, **actual, **predicted, **errors}, table.index
    )
