"""A first look at a table."""

import os
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from torchml.base.data.inputs import as_table
from torchml.core.errors import InputError, listing
from torchml.core.sparse import Sparse
from torchml.core.tensors import to_numpy
from torchml.core.vectors import as_vector
from torchml.eda.analysis import TableAnalysis, analyze_table
from torchml.preprocess.formatting import count_of
from torchml.table.column_names import column_indices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from torchml.report.pages import Page


class Exploration:
    """What :func:`explore` found. A notebook shows it as a page.

    Attributes
    ----------
    findings : list of Finding
        The most serious first, each with ``kind``, ``column`` and ``message``.
    summary : dict
        The size, the columns and the findings, as ``torchml explore --json`` prints them.
    figures : dict of str to matplotlib.figure.Figure
        Each plot of the page, by name.
    analysis : TableAnalysis
        The counts and statistics from which the page is drawn.
    """

    def __init__(self, analysis: TableAnalysis) -> None:
        self.analysis, self.findings = analysis, analysis.findings

    @property
    def summary(self) -> dict[str, Any]:
        keys = ("name", "kind", "missing", "distinct")
        return {
            "rows": self.analysis.rows,
            "target": self.analysis.target,
            "findings": [asdict(finding) for finding in self.findings],
            "columns": [{key: getattr(p, key) for key in keys} for p in self.analysis.profiles],
        }

    @property
    def figures(self) -> "dict[str, Figure]":
        return self._page.figures

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to ``path``, as one HTML file that needs no network."""
        self._page.save(path)

    @cached_property
    def _page(self) -> "Page":
        from torchml.report.exploration import exploration_page

        return exploration_page(self.analysis, "a table")

    def _repr_html_(self) -> str:
        return self._page._repr_html_()

    def __repr__(self) -> str:
        sizes = {"row": self.analysis.rows, "column": len(self.analysis.profiles)}
        sizes["finding"] = len(self.findings)
        return f"<Exploration: {', '.join(count_of(n, thing) for thing, n in sizes.items())}>"


def explore(frame: Any, target: Any = None, *, time: Any = None) -> Exploration:
    """Summarise a table, and find what may be wrong with it.

    Parameters
    ----------
    frame : DataFrame, array-like or Tensor of shape (N, D)
        The table, which may be a pandas, Polars or Arrow frame. It is not changed.
    target : str, int or array-like of shape (N,), default=None
        The column to predict: its name, its position, or its values.
    time : str, int or array-like of shape (N,), default=None
        Dates or numbers over which to plot the target. By default, a column of dates.

    Returns
    -------
    exploration : Exploration
        Its ``findings``, ``summary`` and ``figures``. ``save`` writes its page, which a notebook
        shows.

    Examples
    --------
    >>> import pandas as pd
    >>> houses = pd.DataFrame({"built": [*range(1950, 2000), 2207], "town": "Ames"})
    >>> [(finding.kind, finding.column) for finding in explore(houses).findings]
    [('impossible', 'built'), ('constant', 'town')]
    """
    table, names = _as_frame(frame), {}
    for role, given in {"target": target, "time": time}.items():
        if given is None or pd.api.types.is_scalar(given):
            indices = column_indices(role, None if given is None else [given], table)
            names[role] = table.columns[indices[0]] if indices else None
            continue
        values = to_numpy(as_vector(role, given, len(table)))
        name = getattr(given, "name", None)
        names[role] = name if isinstance(name, str) and name else _name_for(values, role, table)
        table[names[role]] = given.array if isinstance(given, pd.Series) else values
    if names["target"] is not None and names["target"] == names["time"]:
        raise InputError(f"Column {names['time']!r} is the target, so it cannot be the time.")
    return Exploration(analyze_table(table, names["target"], names["time"]))


def _name_for(values: np.ndarray, name: str, table: pd.DataFrame) -> str:
    """``name``, with underscores after it until no column of other values has it."""
    while name in table and not table[name].equals(pd.Series(values, table.index)):
        name += "_"
    return name


def _as_frame(given: Any) -> pd.DataFrame:
    """``given`` as a new frame with distinct names of text, sharing the cells."""
    try:
        table = as_table(given.to_frame() if isinstance(given, pd.Series) else given)
    except (ValueError, TypeError) as error:
        raise InputError(
            "explore takes a table with rows and columns: a data frame, or an array of two "
            "dimensions. For a file, call read_table first."
        ) from error
    if isinstance(table, Sparse):
        raise InputError("explore takes a dense table, not sparse input.")
    if not isinstance(table, pd.DataFrame):
        return pd.DataFrame(to_numpy(table)).add_prefix("x")
    table = table.copy(deep=False)
    table.columns = pd.Index(list(map(str, table.columns)))
    if len(repeated := table.columns[table.columns.duplicated()].unique()):
        raise InputError(f"More than one column is named {listing(repeated)}. Rename them.")
    return table
