"""The final model: from a raw table to predictions, decisions and intervals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from torchml.auto.ensemble.blend import Blend
from torchml.auto.ensemble.leaderboard import Mixture
from torchml.auto.link import Link
from torchml.auto.search.trials import Key
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import read_target, row_count
from torchml.base.engine import predict_rows
from torchml.base.estimators.table import as_output
from torchml.core.errors import InputError
from torchml.core.records import storable
from torchml.core.settings import plain_pipelines
from torchml.core.tensors import to_float64, to_tensor
from torchml.metrics import accuracy_score, r2_score
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.selection.conformal import conformal_margin
from torchml.selection.meta_estimators import as_labels


@storable
@dataclass(frozen=True, eq=False)
class Calibration:
    """The sizes of a regression's out-of-fold errors, on the scale that it learned."""

    residuals: np.ndarray = field(repr=False)  # even quantiles, which point to no row
    weights: np.ndarray | None = field(default=None, repr=False)  # None if they count alike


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
    calibration : Calibration, optional
        The errors that intervals are made from.
    """

    # Pipeline's other parameters. A model file must not set ``memory``, a cache of pickles.
    memory, verbose, transform_input = None, False, None

    def __init__(
        self, steps: list[tuple[str, Any]], link: Link, calibration: Calibration | None = None
    ) -> None:
        self.steps = steps
        self.link = link
        self.calibration = calibration

    @classmethod
    def of(
        cls, preprocessing: list[tuple[str, Any]], members: Mapping[Key, Pipeline],
        mixture: Mixture, link: Link, calibration: Calibration | None = None,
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

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit the steps to ``y``, which is on its own scale."""
        count = sum(isinstance(step, TableCleaner | FeatureBuilder) for _, step in self.steps)
        if count:  # lags of the target are on its own scale
            X = self[:count].fit_transform(X, y)
        if self.link.log_shift is not None:
            y = self.link.forward(read_target(y, row_count(X), classify=False).values)
        self[count:].fit(X, y, **params)
        return self

    @plain_pipelines()
    def outputs(self, X: Any) -> Tensor:
        """What the last step gives (N, K), before the link: values, or probabilities.

        For a table that is prepared and on the device already, they stay there.
        """
        classes = self.classes_ if is_classifier(self) else None
        if not isinstance(X, DeviceTable):
            if classes is None:
                return to_float64(super().predict(X)).reshape(-1, 1)
            return to_float64(super().predict_proba(X))
        if not isinstance(last := self[-1], Blend):
            return _outputs_on_device(self, X, classes)
        return last.combine(_outputs_on_device(own, X, classes) for own in last.estimators_)

    def predict(self, X: Any) -> Any:
        """Each row's value on the target's own scale, or its class."""
        if is_classifier(self):
            return as_labels(self.link.decide(self.outputs(X)).argmax(1), self.classes_, X)
        return as_output(self.link.inverse(self.outputs(X)[:, 0]), X)

    @available_if(is_classifier)
    @plain_pipelines()
    def predict_proba(self, X: Any) -> Any:
        """Each row's probability of each of ``classes_``."""
        return as_output(self.outputs(X), X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Any:
        """The lower and upper end (N, 2) of intervals that hold a share ``level`` of new rows."""
        if is_classifier(self):
            raise InputError("Intervals are for numbers, but this model predicts classes.")
        if self.calibration is None:
            raise InputError(
                "This model was saved by an older torchml, without the errors that intervals are "
                "made from. Fit it again."
            )
        margin = conformal_margin(self.calibration.residuals, level, self.calibration.weights)
        centre = self.outputs(X)
        ends = self.link.inverse(torch.cat([centre - margin, centre + margin], 1))
        if self.link.log_shift is not None:  # no target is negative, though log(1 + y) may be
            ends = ends.maximum(self.link.inverse(centre).clamp(max=0))
        return as_output(ends, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy or R² of what ``predict`` gives."""
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))


def _outputs_on_device(member: Pipeline, table: DeviceTable, classes: np.ndarray | None) -> Tensor:
    *head, model = (step for _, step in member.steps)
    rows: Any = table
    for step in head:
        rows = step.transform(rows)
    # Given a tensor, a model leaves its predictions on the device.
    rows = rows.values if isinstance(rows, DeviceTable) and rows.schema is None else rows
    return to_tensor(predict_rows(model, rows, classes), table.values.device)
