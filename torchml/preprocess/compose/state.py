"""What a ``TableEncoder`` has learned."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from torchml.base.estimators.state import State, fitted_state
from torchml.preprocess.compose.blocks import Block
from torchml.preprocess.encoders.numbering import SlotOutputs
from torchml.preprocess.encoders.numeric import (
    numeric_names,
)
from torchml.preprocess.generation.features import ClippedScaling, GeneratedFeature


@fitted_state
class TableEncoderState(State):
    """The encoder of each column, and then the parts of the output in their order."""

    encoders: dict[str, str]  # by the name of the column
    is_one_hot: bool = False
    # Of the numbers and date parts, if they are standardised.
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    flagged: Sequence[int] = ()  # the columns that have a flag for missing values
    blocks: Sequence[Block] = ()
    features: Sequence[GeneratedFeature] = ()
    feature_scaling: ClippedScaling | None = None  # if they are standardised
    outputs: Sequence[np.ndarray] = ()  # for each native column, the output of each slot or -1

    @property
    def generated(self) -> list[str]:
        return self.generated_names([column.name for column in self.columns])

    def generated_names(self, names: list[str]) -> list[str]:
        """The names of the generated features, given the ``names`` of all input columns."""
        numbers = numeric_names(self, names)
        return [feature.name(numbers, names) for feature in self.features]

    @cached_property
    def native(self) -> SlotOutputs:
        """The ``outputs`` of all native columns together."""
        indices = self.encoded_by("native")
        if self.is_one_hot:
            return SlotOutputs.side_by_side(indices, self.outputs)
        return SlotOutputs.of(indices, [np.where(own < 0, np.nan, own) for own in self.outputs])

    def encoded_by(self, name: str) -> list[int]:
        """The indices of the columns that were given the encoder ``name``."""
        return [
            i for i, column in enumerate(self.columns) if self.encoders.get(column.name) == name
        ]
