"""A regressor of rates, whose predictions grow with each row's exposure."""

from typing import Any

from torchml.base.data.exposure import read_exposure
from torchml.base.estimators.model import Regressor
from torchml.base.estimators.table import as_output
from torchml.core.tensors import to_tensor


class ExposureRegressor(Regressor):
    """A regressor whose ``fit`` takes ``exposure``, which its rows then hold.

    ``_predict`` and its ``FittedBatch`` give rates. ``Batch.as_rates`` has the targets to fit.
    """

    _batches_exposure = True

    def predict(self, X: Any, exposure: Any = None) -> Any:
        """The predicted value of each row, over its exposure.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """
        if exposure is None:
            return super().predict(X)
        self._check_exposure()
        rates = self._apply(self._predict, X)
        exposed = to_tensor(read_exposure(exposure, len(rates)), rates.device)
        return as_output((rates * exposed[:, None]).squeeze(1), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R² of the predictions for ``X``; its mean, over several targets.

        Parameters
        ----------
        exposure : float or array-like of shape (n_samples,), default=None
            The time or size over which each row is counted. None means 1.
        """
        return self._r2(y, self.predict(X, exposure), sample_weight)
