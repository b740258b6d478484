"""``torchml predict``: read new rows by the saved schema, and write their predictions."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from torchml.base.modelfile import load
from torchml.core.errors import InputError, check_number, printable
from torchml.core.files import check_writable, write_atomically
from torchml.core.vectors import place_of
from torchml.report.predictions import predictions_csv
from torchml.table.cells import read_cells
from torchml.table.reading import match_columns, parse_cells
from torchml.table.schema import UNSEEN, Schema, first_step

MODEL_FILE = "model.safetensors"
_ROWS_AT_ONCE = 50_000


def run_predict(
    model_path: Path, file: Path, out: Path | None, device: str, level: float | None
) -> None:
    if level is not None:
        check_number("--interval", level, 0, 1, "()")
    if model_path.is_dir():
        model_path /= MODEL_FILE
    if out:
        check_writable([out], [model_path, file])
    model = load(model_path, device)
    first = first_step(model)
    if not hasattr(model, "predict") or not hasattr(first, "n_features_in_"):
        raise InputError(f"{model_path} holds no fitted model that can predict.")
    if level is not None and not hasattr(model, "predict_interval"):
        raise InputError(
            f"{model_path} holds a {type(model).__name__}, which gives no intervals. They come "
            "from a regression that 'torchml fit' saved, or from a ConformalRegressor."
        )
    frame = read_like(file, first._schema)
    _warn_of_new_values(frame, first._schema)
    parts = [
        _predictions(model, frame.iloc[start : start + _ROWS_AT_ONCE], level, header=not start)
        for start in range(0, len(frame), _ROWS_AT_ONCE)
    ]
    if out:
        write_atomically({out: b"".join(parts)})
        sys.stderr.write(f"Wrote {len(frame):,} predictions to {out}.\n")
    else:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.flush()


def _predictions(model: Any, rows: pd.DataFrame, level: float | None, header: bool) -> bytes:
    ends = None if level is None else model.predict_interval(rows, level)
    classes = getattr(model, "classes_", None)
    if classes is None:
        return predictions_csv(model.predict(rows), None, None, header, ends).encode()
    probabilities, has_threshold = (
        model.predict_proba(rows),
        getattr(model, "threshold_", None) is not None,
    )
    prediction = model.predict(rows) if has_threshold else classes[probabilities.argmax(1)]
    return predictions_csv(prediction, classes, probabilities, header).encode()


def _warn_of_new_values(frame: pd.DataFrame, schema: Schema | None) -> None:
    """A misspelt category gets a prediction too, but not the one that was meant."""
    for column in schema.columns if schema and schema.named else ():
        if (
            column.kind == "category"
            and (is_new := column.read(frame[column.name]) == UNSEEN).any()
        ):
            values, first = frame[column.name], int(is_new.argmax())
            warning = (
                f"Warning: Rows whose {column.name!r} was not seen in training: {is_new.sum():,}, "
                f"the first {str(values.iloc[first])[:60]!r} in {place_of(first, values)}.\n"
            )
            sys.stderr.write(printable(warning))


def read_like(path: Path, schema: Schema | None) -> pd.DataFrame:
    """The columns of ``schema`` from a file, under its names and with its kinds."""
    cells = read_cells(path)
    if cells.empty_lines:
        first = f"{len(cells.empty_lines):,}, the first in line {cells.empty_lines[0]}"
        sys.stderr.write(f"Warning: Skipped rows in which every cell is empty: {first}.\n")
    try:
        if schema is None or not schema.named:
            return parse_cells(cells)
        known = match_columns(cells, schema)
        frame = parse_cells(cells, known, skip=cells.columns.keys() - known.keys())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return frame[list(known)].set_axis(schema.names, axis=1)
