"""Taking columns from any table, and adding some, in a form that any estimator can read."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor

from torchml.base.estimators.table import as_output, table_for
from torchml.core.tensors import to_numpy
from torchml.table.schema import first_step


def plain_table(X: Any, estimator: Any = None) -> Any:
    """``X`` as a frame, a tensor, an array or a SciPy matrix of rows, as ``estimator`` sees it."""
    table = table_for(first_step(estimator), X)
    return X.tocsr() if scipy.sparse.issparse(X) else X if isinstance(X, Tensor) else table


def with_columns_first(values: Tensor, names: list[str], table: Any) -> Any:
    """``values`` (N, K), followed by the columns of ``table``."""
    if isinstance(table, Tensor):
        first = as_output(values, table)
        if table.layout != torch.strided:
            first, table = first.to_sparse_coo(), table.to_sparse_coo()
        return torch.cat([first, table.to(first.dtype)], dim=1)
    if isinstance(table, pd.DataFrame):
        joined = table.rename(columns=str)
        for index, (name, column) in enumerate(zip(names, to_numpy(values).T, strict=True)):
            while name in joined.columns:
                name += "_"
            joined.insert(index, name, column)
        return joined
    if scipy.sparse.issparse(table):
        return scipy.sparse.hstack([scipy.sparse.csr_matrix(to_numpy(values)), table], "csr")
    return np.hstack([to_numpy(values), table])
