"""What another library's estimator needs to take part: its table, and a classifier's methods."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from torchml.base.data.device_table import DeviceTable
from torchml.base.engine import Dataset, Split
from torchml.core.devices import DeviceLike
from torchml.core.records import storable
from torchml.core.sparse import Matrix
from torchml.core.tensors import to_numpy
from torchml.preprocess.encoders.base import Encoder, TrainingData
from torchml.table.schema import UNSEEN, Column


@storable
class FrameReader(Encoder):
    """Reads columns as they were at fit, and gives them in pandas or NumPy, in the same order.

    Parameters
    ----------
    form : {"cells", "codes", "array"}, default="cells"
        "cells" gives a data frame, in which categories keep their values, unseen ones too. "codes"
        gives one of numbers: a code for each level, and seconds for dates. "array" leaves out the
        names as well. A matrix always stays an array.
    categorical : list of int, default=None
        Columns of numbers that are categories.
    device : str or torch.device, default="auto"
        Where the table is read.
    """

    def __init__(
        self, form: str = "cells", categorical: list[int] | None = None, device: DeviceLike = "auto"
    ) -> None:
        self._keep(locals())

    form: str
    categorical: list[int] | None

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        exposure: Any = None,
    ) -> Any:
        """Learn the columns of ``X``, and give its rows."""
        return self.fit(X).transform(X)

    def transform(self, X: Any) -> Any:
        """Give the rows ``X``."""
        self._check_fitted()
        cells = self._read_cells(X)
        values = np.array(to_numpy(cells.values))  # a copy, which the next step may change
        codes = values[:, cells.categories]
        values[:, cells.categories] = np.where(codes == UNSEEN, np.nan, codes)
        if cells.schema is None or self.form == "array":
            return values
        frame = pd.DataFrame(
            {
                column.name: _decoded(column, own) if self.form == "cells" else own
                for column, own in zip(cells.columns, values.T, strict=True)
            }
        )
        return frame if cells.schema.named else frame.set_axis(range(frame.shape[1]), axis=1)

    def _check_options(self) -> None:
        """Only the workflow sets them."""

    def _as_categories(self, table: Any) -> list[int]:
        return self.categorical or []

    def _column_overrides(self, table: DeviceTable, has_target: bool) -> dict[int, Column]:
        texts = table.categories if self.form == "cells" else []
        return {index: Column(table.columns[index].name, "text") for index in texts}

    def _learn(self, data: TrainingData) -> None:
        """The columns are all that there is to learn."""

    def _encode(self, cells: DeviceTable) -> Matrix:
        return cells.values

    def _output_names(self, names: list[str]) -> list[str]:
        return names


def _decoded(column: Column, values: np.ndarray) -> Any:
    if column.kind == "date":
        return pd.to_datetime(values, unit="s")
    if column.kind != "category":
        return values
    return pd.Series(column.labels()).reindex(np.nan_to_num(values, nan=-1).astype(int)).to_numpy()


class _Adapter(BaseEstimator):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a copy of the estimator."""
        given = Dataset(X, y, weights=sample_weight)
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(X, y, **given.fit_arguments(self.estimator_, Split()))
        if isinstance(self, ClassifierMixin):
            self.classes_ = getattr(self.estimator_, "classes_", np.unique(np.asarray(y)))
        return self

    def predict(self, X: Any) -> Any:
        """The estimator's predictions."""
        return self.estimator_.predict(X)


class AsRegressor(RegressorMixin, _Adapter):
    """An estimator without scikit-learn's tags, as a regressor."""


class AsClassifier(ClassifierMixin, _Adapter):
    """An estimator without scikit-learn's tags, or without probabilities, as a classifier."""

    def predict_proba(self, X: Any) -> Any:
        """Its own probabilities, or else its ``decision_function`` taken as logits."""
        if hasattr(self.estimator_, "predict_proba"):
            return self.estimator_.predict_proba(X)
        scores = np.asarray(self.estimator_.decision_function(X))
        return softmax(scores if scores.ndim == 2 else np.outer(scores, [0, 1]), axis=1)
