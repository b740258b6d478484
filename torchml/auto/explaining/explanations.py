"""Contributions as a user sees them: a frame, each row's top reasons, and their summary."""

from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd
import torch

from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.explaining.methods import Limits
from torchml.auto.explaining.shapley import Explainer
from torchml.auto.inputs.background import Background
from torchml.auto.inputs.columns import dense_frame, input_cells, input_columns
from torchml.auto.inputs.prepared import PreparedRows
from torchml.core.errors import InputError, check_integer, listing
from torchml.core.tensors import to_numpy
from torchml.core.warnings import collecting
from torchml.table.schema import UNSEEN, Column, first_step

BASELINE = "baseline"
_SUMMARY_SECONDS = 10  # a model that predicts more slowly goes without a summary
_SUMMARY_LEAVES = 30_000  # with more, walks are quicker than the exact method


def explain_rows(
    predictor: Predictor, X: Any, background: PreparedRows, output: Any, exposure: Any
) -> pd.DataFrame:
    """The frame that ``AutoModel.explain`` describes."""
    X = dense_frame(X)
    explainer = Explainer(predictor, PreparedRows.of(predictor, X), background, Limits())
    outputs = _outputs(predictor, explainer, output, len(X))
    parts = explainer.contributions(outputs), explainer.baselines()[outputs, None]
    values = to_numpy(torch.cat(parts, 2))
    if (exposure := predictor.exposure_of(X, exposure)) is not None:
        values = values * exposure[:, None, None]
    state = first_step(predictor).state_
    given = getattr(state, "names", None) or [column.name for column in state.columns]
    names = pd.Index(dict.fromkeys([*given, *explainer.players]))
    every = np.zeros((*values.shape[:2], len(names) + 1))
    every[..., [*names.get_indexer(explainer.players), -1]] = values
    labels = [*(f"{own} (column)" if own == BASELINE else own for own in names), BASELINE]
    if outputs.shape[1] == 1:
        return pd.DataFrame(every[:, 0], X.index, labels)
    columns = pd.MultiIndex.from_product([predictor.link.targets, labels], names=["target", None])
    return pd.DataFrame(every.reshape(len(X), -1), X.index, columns)


def _outputs(predictor: Predictor, explainer: Explainer, asked: Any, rows: int) -> torch.Tensor:
    """The indices (N, C) of the outputs to explain for each row."""
    classes, targets = getattr(predictor, "classes_", None), predictor.link.targets or ()
    if asked is not None:
        known = list(targets) if classes is None else classes.tolist()
        if (index := Column.of_levels("", known).code(asked)) == UNSEEN:
            choices = f"one of {listing(known)}" if known else "for classes or several targets"
            raise InputError(f"output is {choices}, so it cannot be {asked!r}.")
        return torch.full((rows, 1), int(index))
    if classes is None:
        return torch.arange(len(targets) or 1).expand(rows, -1)
    if len(classes) == 2:
        return torch.full((rows, 1), predictor.link.positive)
    return explainer.predictions().argmax(1, keepdim=True)


def top_reasons(
    predictor: Predictor, X: Any, explained: pd.DataFrame, count: int
) -> dict[str, Any]:
    """Columns with each row's ``count`` largest contributions, their columns and their cells."""
    check_integer("--explain", count, 1)
    if isinstance(explained.columns, pd.MultiIndex):
        return {
            f"{name}_{target}": values
            for target in explained.columns.unique(0)
            for name, values in top_reasons(predictor, X, explained[target], count).items()
        }
    cells, names = input_cells(predictor, X), explained.columns[:-1]
    cells = {own.name: cells[own.name] for own in input_columns(predictor)}
    cells |= {f"{BASELINE} (column)": cells[BASELINE]} if BASELINE in cells else {}
    past = set(names) - set(cells)
    read = [name for name in names if name in cells or explained[name].any()]
    values, found = explained[read].to_numpy(), {}
    order = np.argsort(-np.abs(values), axis=1, kind="stable")
    for place, columns in enumerate(order.T[:count], 1):
        texts = np.full(len(values), None, object)
        for index in np.unique(columns).tolist():
            rows, name = np.flatnonzero(columns == index), read[index]
            texts[rows] = "(earlier values)" if name in past else _as_text(cells[name].iloc[rows])
        found[f"reason_{place}"] = pd.array(np.array(read, object)[columns], "string")
        found[f"reason_{place}_value"] = pd.array(texts, "string")
        found[f"reason_{place}_contribution"] = values[np.arange(len(values)), columns]
    return found


def _as_text(cells: pd.Series) -> list[str | None]:
    texts = (f"{own:.15g}" if isinstance(own, float) else str(own) for own in cells.tolist())
    pairs = zip(texts, cells.isna(), strict=True)
    return [None if is_missing else own.removesuffix(" 00:00:00") for own, is_missing in pairs]


@dataclass(frozen=True)
class ContributionSummary:
    """The contributions in the background's own rows, from the column with the largest down."""

    names: list[str]
    contributions: np.ndarray  # (B, C, P) to each row's C outputs
    shares: np.ndarray  # (P,) of the sizes of all contributions


def summarize_contributions(
    predictor: Predictor, background: Background | None
) -> ContributionSummary | None:
    """None without a background, or if the model predicts too slowly."""
    if background is None:
        return None
    try:
        with collecting():
            rows = PreparedRows.of_background(predictor, background)
            explainer = Explainer(
                predictor, rows, rows, Limits(monotonic() + _SUMMARY_SECONDS, _SUMMARY_LEAVES)
            )
            outputs = _outputs(predictor, explainer, None, len(rows.frame))
            found = to_numpy(explainer.contributions(outputs, most_enumerated=0))
    except Exception:  # a user's estimator may refuse a made-up row, which must not cost a report
        return None
    sizes = np.abs(found).mean(0)
    shares = (sizes / sizes.sum(1, keepdims=True).clip(1e-300)).mean(0)
    order = np.argsort(-shares, kind="stable")
    return ContributionSummary(
        [explainer.players[i] for i in order], found[..., order], shares[order]
    )
