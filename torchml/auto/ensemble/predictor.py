"""The final model: from a raw table to predictions, decisions and intervals."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from torchml.auto.ensemble.blend import Blend
from torchml.auto.ensemble.intervals import Calibration
from torchml.auto.ensemble.leaderboard import Mixture
from torchml.auto.link import Link
from torchml.auto.search.trials import Key
from torchml.auto.serving import final_outputs, prepared, steps_of
from torchml.base.data.exposure import read_exposure
from torchml.base.data.inputs import as_table, read_target, row_count
from torchml.base.estimators.table import as_output
from torchml.core.errors import InputError, check_number
from torchml.core.records import storable
from torchml.core.settings import plain_pipelines
from torchml.core.tensors import to_numpy, to_tensor
from torchml.core.warnings import DataWarning, warn
from torchml.metrics import accuracy_score, r2_score
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.selection.meta_estimators import as_labels
from torchml.table.column_names import candidates
from torchml.table.records import as_frame
from torchml.table.schema import Column

Calibrations = Calibration | list[Calibration] | None


@storable
class Predictor(Pipeline):
    """A pipeline whose predictions are on the target's own scale, and follow a tuned threshold.

    Fitting it again fits the steps anew. The link and the calibration stay as they were tuned.

    Parameters
    ----------
    steps : list of (str, estimator)
        Any cleaner and feature builder; then an encoder and a model, or a ``Blend`` of such pairs.
    link : Link
        The way from the last step's output to the target.
    calibration : Calibration or list of them, optional
        The errors that intervals are made from, of the target or of each.
    """

    # Pipeline's other parameters. A model file must not set ``memory``, a cache of pickles.
    memory, verbose, transform_input = None, False, None

    def __init__(
        self, steps: list[tuple[str, Any]], link: Link, calibration: Calibrations = None
    ) -> None:
        self.steps = steps
        self.link = link
        self.calibration = calibration

    @classmethod
    def of(
        cls, preprocessing: list[tuple[str, Any]], members: Mapping[Key, Pipeline],
        mixture: Mixture, link: Link, calibration: Calibrations = None,
    ) -> Self:  # fmt: skip
        """The predictor of fitted parts. It holds those ``members`` that are in ``mixture``."""
        named = {name: members[key] for name, key in mixture.names().items()}
        if len(named) == 1 and mixture.temperature == 1:
            return cls([*preprocessing, *next(iter(named.values())).steps], link, calibration)
        blend = Blend.of(named, list(mixture.weights.values()), mixture.temperature)
        return cls([*preprocessing, ("model", blend)], link, calibration)

    @property
    def threshold_(self) -> Any:
        """The probability from which the positive class is predicted, or None."""
        return self.link.threshold

    def __getitem__(self, index: Any) -> Any:
        """A step, or some steps as a plain pipeline."""
        return Pipeline(self.steps)[index]

    @property
    def _preparing_steps(self) -> int:
        return sum(isinstance(step, TableCleaner | FeatureBuilder) for _, step in self.steps)

    def fit(self, X: Any, y: Any = None, exposure: Any = None, **params: Any) -> Self:
        """Fit the steps to ``y``, which is on its own scale."""
        count = self._preparing_steps
        if (exposure := self.exposure_of(X, exposure)) is not None:
            names = (name for name, step in self.steps if has_fit_parameter(step, "exposure"))
            params |= {f"{name}__exposure": exposure for name in names}
        if count:  # lags of the target are on its own scale
            X = self[:count].fit_transform(X, y)
        if self.link.log_shift is not None:
            target = read_target(y, row_count(X), False, several=bool(self.link.targets))
            y = self.link.forward(target.values)
        self[count:].fit(X, y, **params)
        return self

    @plain_pipelines()
    def prepared(self, X: Any) -> Any:
        """``X`` after the steps that clean it and build its features."""
        X = as_frame(X)
        return self[:count].transform(X) if (count := self._preparing_steps) else X

    def exposure_of(self, X: Any, given: Any = None) -> np.ndarray | None:
        """Each row's exposure (N,): as ``given``, or in the column that it had at fit."""
        name = self.link.exposure
        if name is None:
            if given is not None:
                raise InputError("This model was fitted without an exposure, so it takes none.")
            return None
        table = as_table(as_frame(X))
        labels = list(map(str, table.columns)) if isinstance(table, pd.DataFrame) else []
        if given is None and len(found := candidates([name], labels)[0]) == 1:
            cells = table.iloc[:, found[0]]
            given = pd.Series(Column(name, "number").read(cells), cells.index, name=name)
        elif given is None:
            warn(
                f"These rows have no exposure ({name!r}), so each prediction is for one unit.",
                DataWarning,
            )
        return read_exposure(1 if given is None else given, row_count(table))

    @plain_pipelines()
    def outputs(self, X: Any) -> Tensor:
        """What the last step gives (N, K), before the link: values, rates or probabilities.

        For a table that is prepared and on the device already, they stay there.
        """
        steps, count = steps_of(self), self._preparing_steps
        X = prepared(steps[:count], X)
        if isinstance(steps[-1], Blend):
            return steps[-1].outputs(X)
        return final_outputs(steps[count:], X, self._classes)

    @property
    def _classes(self) -> np.ndarray | None:
        """Those of a classifier. scikit-learn's tags take as long to build as a row to predict."""
        return getattr(self.steps[-1][1], "classes_", None)

    def predict(self, X: Any, exposure: Any = None, threshold: float | None = None) -> Any:
        """Each row's value on the target's own scale, for its ``exposure``; or its class."""
        link = self.link if threshold is None else self._link_with(threshold)
        outputs = self._totals(X, exposure)
        if self._classes is not None:
            return as_labels(link.decide(outputs).argmax(1), self.classes_, X)
        return as_output(link.inverse(outputs if link.targets else outputs[:, 0]), X)

    def _link_with(self, threshold: float) -> Link:
        check_number("threshold", threshold, 0, 1, "[]")
        if not is_classifier(self) or len(self.classes_) != 2:
            raise InputError("A threshold is for a model of two classes.")
        return replace(self.link, threshold=threshold)

    def _totals(self, X: Any, exposure: Any) -> Tensor:
        outputs, exposure = self.outputs(X), self.exposure_of(X, exposure)
        return (
            outputs if exposure is None else outputs * to_tensor(exposure, outputs.device)[:, None]
        )

    @available_if(lambda self: self._classes is not None or is_classifier(self))
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        return as_output(self.outputs(X), X)

    def predict_interval(self, X: Any, level: float = 0.9, exposure: Any = None) -> Any:
        """The ends (N, 2) of intervals that hold a share ``level`` of new rows; or (N, K, 2)."""
        if is_classifier(self):
            raise InputError("Intervals are for numbers, but this model predicts classes.")
        if self.calibration is None:
            raise InputError(
                "This model was saved by an older torchml, without the errors that intervals are "
                "made from. Fit it again."
            )
        each = self.calibration if isinstance(self.calibration, list) else [self.calibration]
        centres, table = self._totals(X, exposure), self.prepared(X)
        pairs = zip(each, to_numpy(centres).T, strict=True)
        margins = np.stack([own.margins(table, centre, level) for own, centre in pairs], 1)
        halves = to_tensor(margins[..., None] * [-1, 1], centres.device)
        if self.link.exposure:  # without any, nothing can be counted
            halves = halves * (centres[..., None] != 0)
        ends = self.link.inverse(centres[..., None] + halves)
        is_bounded = [own.never_negative or self.link.log_shift is not None for own in each]
        ends = ends.maximum(to_tensor(np.where(is_bounded, 0, -np.inf)[:, None], ends.device))
        return as_output(ends if self.link.targets else ends[:, 0], X)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, exposure: Any = None
    ) -> float:
        """Accuracy or R² of what ``predict`` gives."""
        metric = accuracy_score if is_classifier(self) else r2_score
        if self.link.targets and isinstance(y, pd.DataFrame) and set(self.link.targets) <= set(y):
            y = y[list(self.link.targets)]
        builder = dict(self.steps).get("features")
        if builder and (lags := builder.state_.lags) and lags.forecast:  # the past of later rows
            X = as_frame(X).assign(**{lags.forecast.target: to_numpy(y)})
        return float(metric(y, self.predict(X, exposure), sample_weight=sample_weight))
