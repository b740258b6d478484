"""Settling each column's encoder once, so that every fold has columns of the same kinds."""

from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from torchml.base.batches import Search
from torchml.base.data.device_table import DeviceTable
from torchml.base.data.inputs import take
from torchml.base.problem import Problem
from torchml.core.devices import resolve_device
from torchml.preprocess.compose.encoder_choice import choose_encoders
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.base import MOST_DENSE_COLUMNS


def settled(encoder: TableEncoder, encoding: str, problem: Problem, rows: Any) -> TableEncoder:
    """``encoder`` with the choices that it makes on ``rows``. They never depend on the target."""
    assert problem.target is not None
    encoder = clone(encoder).set_params(encoding=encoding)
    table = DeviceTable.of(take(problem.X, rows), resolve_device(encoder.device))
    chosen = choose_encoders(encoder, table)
    widths = (len(table.columns[place].levels) for place in chosen if chosen[place] == "one-hot")
    is_sparse = "words" in chosen.values() or sum(widths) > MOST_DENSE_COLUMNS
    if is_sparse:  # trees have no categorical splits on sparse rows
        chosen = {place: "one-hot" if name == "native" else name for place, name in chosen.items()}
    by_name = table.schema is not None and table.schema.named
    return encoder.set_params(
        min_frequency=1 if encoding == "ordinal" else None,
        encoders={table.columns[p].name if by_name else p: name for p, name in chosen.items()},
        target_type="multiclass" if problem.target.class_count else "continuous",
        sparse_output=is_sparse,
    )


def search_behind(encoder: TableEncoder, model: Any, grid: Any, effort: float = 1) -> Search:
    """A search of ``grid`` for ``model``, which follows ``encoder`` on its device."""
    pipeline = Pipeline([("encoder", encoder), ("model", model.set_params(device=encoder.device))])
    candidates = [{f"model__{k}": v for k, v in c.items()} for c in ParameterGrid(grid)]
    return Search(pipeline, candidates, effort)


def native_places(encoder: Any) -> list[int]:
    """The columns of classes in a settled encoder's output, which puts them last."""
    return list(range(-list(encoder.encoders.values()).count("native"), 0))


def plain_encoder(encoder: Any) -> TableEncoder:
    """A settled encoder that reads the same columns with the least work."""
    encoders = dict.fromkeys(encoder.encoders, "native")
    return clone(encoder).set_params(encoders=encoders, sparse_output=False)
