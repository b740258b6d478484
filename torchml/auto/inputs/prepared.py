"""Real or made-up rows after the steps that clean them and build their features."""

from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.inputs.background import Background
from torchml.auto.inputs.columns import dense_frame, input_cells, input_columns
from torchml.auto.inputs.sources import builder_state, earlier_features
from torchml.preprocess.cells import Cells, read_cells
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.features.builder import FeatureBuilderState
from torchml.table.schema import first_step


@dataclass(frozen=True)
class PreparedRows:
    """Rows as the members read them, and the cells from which their formulas can be built again."""

    frame: pd.DataFrame
    cells: Cells

    @classmethod
    def of(cls, predictor: Predictor, X: Any) -> Self:
        X = dense_frame(X)
        if not isinstance(first_step(predictor), TableCleaner):
            return cls(pd.DataFrame(input_cells(predictor, X)), {})
        frame, builder = dense_frame(predictor.prepared(X)), builder_state(predictor)
        if builder is None or not builder.formulas:
            return cls(frame, {})
        earlier = {name: frame[name] for name in earlier_features(builder)}
        return cls(frame, _cleaned(predictor, builder, X) | earlier)

    @classmethod
    def of_background(cls, predictor: Predictor, background: Background) -> Self:
        rows, builder = background.frame(input_columns(predictor)), builder_state(predictor)
        if builder is None or builder.lags is None:
            return cls.of(predictor, rows)
        earlier = {name: pd.Series(own) for name, own in background.earlier.items()}
        cells = _cleaned(predictor, builder, rows) | earlier
        return cls(pd.DataFrame(replace(builder, lags=None).apply(cells)), cells)


def _cleaned(predictor: Predictor, builder: FeatureBuilderState, X: Any) -> Cells:
    return read_cells(first_step(predictor).transform(X), builder.schema.columns)
