"""The parts of a final model: each member's encoder, model and weight."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from torchml.auto.ensemble.blend import Blend
from torchml.auto.ensemble.predictor import Predictor
from torchml.base.data.device_table import DeviceTable
from torchml.base.engine import predict_rows
from torchml.core.devices import CPU
from torchml.core.tensors import to_tensor
from torchml.linear.estimators.fitted import LinearState
from torchml.linear.estimators.polynomial import PolynomialRegression
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.frame_transformer import FrameTransformer

# A column's number between two characters of private use, which no level or word holds.
_TAG, _TAGGED = "\uf8f0{}\uf8f1", re.compile("\uf8f0(\\d+)\uf8f1")


@dataclass(frozen=True)
class Member:
    """One of the models whose weighted mean is the prediction. It reads the prepared table."""

    name: str
    weight: float
    steps: list[Any]  # any encoders, and then the model

    @property
    def model(self) -> Any:
        return self.steps[-1]

    @property
    def encoder(self) -> TableEncoder | None:
        """The encoder, if it is ours and the only step before the model."""
        is_plain = len(self.steps) == 2 and isinstance(self.steps[0], TableEncoder)
        return self.steps[0] if is_plain else None

    @property
    def is_linear(self) -> bool:
        """Whether its model has a coefficient for each of the encoder's features."""
        state = getattr(self.model, "state_", None)
        if self.encoder is None or not isinstance(state, LinearState):
            return False
        return not isinstance(self.model, PolynomialRegression)

    def features(self, table: DeviceTable) -> Any:
        """What the model reads."""
        rows: Any = table
        for step in self.steps[:-1]:
            rows = step.transform(rows)
        return rows.values if isinstance(rows, DeviceTable) and rows.schema is None else rows

    def outputs(self, table: DeviceTable, classes: np.ndarray | None) -> Tensor:
        """Its values or probabilities (N, K), on the CPU."""
        found = predict_rows(self.model, self.features(table), classes)
        return to_tensor(found, CPU)

    def feature_sources(self) -> list[list[int]]:
        """For each of the encoder's features, the columns it is made from; none if unknown."""
        assert self.encoder is not None
        tags = map(_TAG.format, range(self.encoder.n_features_in_))
        names = self.encoder.get_feature_names_out(list(tags))
        return [sorted(set(map(int, _TAGGED.findall(name)))) for name in names]


def members_of(predictor: Predictor, winner: str) -> list[Member]:
    """The members of an ensemble, or else the one model, which is called ``winner``."""
    if not isinstance(blend := predictor[-1], Blend):
        steps = [step for _, step in predictor.steps if not isinstance(step, FrameTransformer)]
        return [Member(winner, 1.0, steps)]
    parts = zip(blend.estimators, blend.weights, blend.estimators_, strict=True)
    return [Member(name, weight, [s for _, s in own.steps]) for (name, _), weight, own in parts]
