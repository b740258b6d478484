"""The baseline of a forecast, which repeats the last season."""

from dataclasses import dataclass

from torch import Tensor

from torchml.base.estimators.batch import Batch, FittedBatch
from torchml.base.estimators.model import Regressor
from torchml.base.estimators.state import State, fitted_state
from torchml.core.devices import DeviceLike
from torchml.core.progress import Steps
from torchml.core.records import storable


@fitted_state
class SeasonalNaiveState(State):
    column: int
    mean: float  # for a row without a past

    def predict(self, features: Tensor) -> Tensor:
        past = features[:, self.column, None].double()
        return past.where(past.isfinite(), self.mean)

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
    device : str or torch.device, default="auto"
        Where to compute.
    """

    _takes_missing = True
    state_: SeasonalNaiveState

    def __init__(self, column: int, device: DeviceLike = "auto") -> None:
        self._keep(locals())

    column: int

    def _check_options(self) -> None:
        """``AutoModel`` alone sets them."""

    def _takes_infinity(self) -> bool:
        return True

    def _fit_bytes(self, rows: int, width: int, outputs: int) -> int:
        return 0

    def _fit_batch(self, batch: Batch) -> Steps[FittedBatch]:
        means = (float(rows.target @ rows.weights / rows.weights.sum()) for rows in batch.folds)
        yield 1.0
        return _Fitted([SeasonalNaiveState(column=self.column, mean=m) for m in means])

    def _predict(self, features: Tensor) -> Tensor:
        return self.state_.predict(features)
