"""The ``fit`` of a model that splits its training rows for itself."""

from typing import Any, Self

from torchml.base.estimators.model import Model


class GroupedModel(Model):
    """A model whose own splits follow ``Rows.inner_groups``."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to the table ``X`` and the target ``y``. Rows of weight zero are left out.

        Parameters
        ----------
        groups : array-like of shape (n_samples,), default=None
            Each row's group, which any split within the fit keeps whole. Without it, the copies
            of a row stay together.
        """
        self._fitting(
            lambda: self._fit_rows(self._training_rows(X, y, sample_weight, groups), X), X
        )
        return self
