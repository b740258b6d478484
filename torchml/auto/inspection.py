"""What a fitted ``AutoModel`` can say of itself."""

from typing import Any

import pandas as pd

from torchml.auto.explaining.members import members_of
from torchml.auto.explaining.vectors import level_vectors, nearest_levels
from torchml.base.estimators.state import state_of


class Inspection:
    """The methods that explain a model, find where it is weak, and check it on new rows."""

    def vectors(self, column: str) -> pd.DataFrame:
        """The vector that the model learned for each level of a column, indexed by level.

        They come from an embedder, such as ``encoders={"store": "neural"}``, or from the family
        ``net``. In an ensemble, the heaviest member that has vectors gives them.

        Parameters
        ----------
        column : str
            The name of a column of categories.
        """
        state = state_of(self)
        return level_vectors(members_of(state.predictor, state.summary.winner), column)

    def nearest(self, column: str, level: Any, n: int = 10) -> pd.Series:
        """The other levels most like ``level``, with the cosine between their ``vectors``.

        Parameters
        ----------
        column : str
            The name of a column that has vectors.
        level : str or number
            A level that it held at fit.
        n : int, default=10
            How many levels to return.
        """
        return nearest_levels(self.vectors(column), level, n)
