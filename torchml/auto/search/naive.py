"""The baseline of a forecast, which repeats the last season."""

import math
from dataclasses import dataclass

from torch import Tensor

from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.model import Regressor
from torchml.base.estimators.state import State, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.progress import Steps
from torchml.core.records import storable

_LEAST_SHARE = 0.1  # of the mean, where a prediction has to be above zero


@fitted_state
class SeasonalNaiveState(State):
    column: int
    mean: float  # for a row without a past
    least: float

    def predict(self, features: Tensor) -> Tensor:
        past = features[:, self.column, None].double()
        return past.where(past.isfinite(), self.mean).clamp(min=self.least)

    def is_sound(self) -> bool:
        return isinstance(self.column, int) and 0 <= self.column < self.n_features_in


@dataclass(frozen=True)
class _Fitted(FittedBatch):
    states: list[SeasonalNaiveState]  # by fold

    def predict(self, fold: int, features: Tensor) -> Tensor:
        return self.states[fold].predict(features)[None]

    def state(self, fold: int, candidate: int) -> State:
        return self.states[fold]


@storable
class SeasonalNaive(Regressor):
    """Predicts the target of one season earlier, which a column holds.

    Parameters
    ----------
    column : int
        The index of that column.
    positive : bool, default=False
        Whether to stay above zero, as a deviance needs.
    device : str or torch.device, default="auto"
        Where to compute.
    """

    _takes_missing = True
    state_: SeasonalNaiveState

    def __init__(self, column: int, positive: bool = False, device: DeviceLike = "auto") -> None:
        self._keep(locals())

    column: int
    positive: bool

    def _check_options(self) -> None:
        """``AutoModel`` alone sets them."""

    def _takes_infinity(self) -> bool:
        return True

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return 0

    def _fit_batch(self, batch: Batch) -> Steps[FittedBatch]:
        means = (float(rows.target @ rows.weights / rows.weights.sum()) for rows in batch.folds)
        yield 1.0
        return _Fitted(list(map(self._state, means)))

    def _state(self, mean: float) -> SeasonalNaiveState:
        least = _LEAST_SHARE * mean if self.positive else -math.inf
        return SeasonalNaiveState(column=self.column, mean=mean, least=least)

    def _predict(self, features: Tensor) -> Tensor:
        return self.state_.predict(features)
