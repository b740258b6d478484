"""Small HTML tables, by which models and results show in a notebook."""

from collections.abc import Mapping
from html import escape
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from torchml.core.tensors import to_numpy

MOST_ROWS = 20
_MOST_LETTERS = 80  # in a cell


def html_tables(tables: Mapping[str, pd.DataFrame]) -> str:
    """The first rows of each table under its title. Whatever text they hold stays text."""
    return "".join(_html_table(title, table) for title, table in tables.items() if table.size)


def _html_table(title: str, table: pd.DataFrame) -> str:
    if len(table) > MOST_ROWS:
        title += f" (the first {MOST_ROWS} of {len(table):,})"
    head = "".join(f"<th>{_cell(name)}</th>" for name in ["", *table.columns])
    body = "".join(
        f"<tr><th>{_cell(label)}</th>{''.join(f'<td>{_cell(own)}</td>' for own in cells)}</tr>"
        for label, *cells in table[:MOST_ROWS].itertuples(name=None)
    )
    # The classes keep a notebook from reading dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b></p>'
        f'<table class="dataframe"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
        "</div>"
    )


def _cell(value: Any) -> str:
    text = f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
    return escape(text if len(text) <= _MOST_LETTERS else f"{text[: _MOST_LETTERS - 1]}…")


def fitted_tables(attributes: Mapping[str, Any], names: list[str]) -> dict[str, pd.DataFrame]:
    """The fitted ``attributes`` that are single values, and the weights of the columns."""
    single, by_column = dict[str, Any](), dict[str, np.ndarray]()
    for name, value in attributes.items():
        value = to_numpy(value) if isinstance(value, Tensor) else value
        if isinstance(value, Real | str):
            single[name] = value
        elif name in ("classes_", "intercept_"):
            single[name] = ", ".join(f"{v:.4g}" if name != "classes_" else str(v) for v in value)
        elif name in ("coef_", "feature_importances_") and value.shape[-1:] == (len(names),):
            rows = value.reshape(-1, len(names))[:MOST_ROWS]
            by_column |= {name + f"[{k}]" * (len(rows) > 1): own for k, own in enumerate(rows)}
    weights = pd.DataFrame(by_column, names)
    if len(weights) > MOST_ROWS and by_column:
        weights = weights.iloc[np.argsort(-weights.abs().max(axis=1).to_numpy(), kind="stable")]
    return {
        "Fitted": pd.Series(single, dtype=object).to_frame("value"),
        "By column, largest first" if len(weights) > MOST_ROWS else "By column": weights,
    }
