"""``torchml predict``: read new rows by the saved schema, and write their predictions."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from torchml.base.modelfile import load
from torchml.core.errors import InputError
from torchml.core.files import check_writable, write_atomically
from torchml.report.predictions import predictions_csv
from torchml.table.cells import read_cells
from torchml.table.reading import parse_cells
from torchml.table.schema import Schema, locate

MODEL_FILE = "model.safetensors"
_ROWS_AT_ONCE = 50_000


def run_predict(model_path: Path, file: Path, out: Path | None, device: str) -> None:
    if model_path.is_dir():
        model_path /= MODEL_FILE
    if out:
        check_writable([out], [model_path, file])
    model = load(model_path, device)
    first = _first_step(model)
    if not hasattr(model, "predict") or not hasattr(first, "n_features_in_"):
        raise InputError(f"{model_path} holds no fitted model that can predict.")
    schema = first._schema
    frame = read_like(file, schema) if schema and schema.named else parse_cells(read_cells(file))
    parts = []
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        rows = frame.iloc[start : start + _ROWS_AT_ONCE]
        classes = getattr(model, "classes_", None)
        probabilities = None if classes is None else model.predict_proba(rows)
        prediction = model.predict(rows) if classes is None else classes[probabilities.argmax(1)]  # type: ignore[union-attr]
        parts.append(predictions_csv(prediction, classes, probabilities, header=not start).encode())
    if out:
        write_atomically({out: b"".join(parts)})
        sys.stderr.write(f"Wrote {len(frame):,} predictions to {out}.\n")
    else:
        sys.stdout.buffer.writelines(parts)
        sys.stdout.flush()


def read_like(path: Path, schema: Schema) -> pd.DataFrame:
    """The columns of ``schema`` from a file, under its names and with its kinds."""
    cells = read_cells(path)
    try:
        texts = list(cells.columns.values())
        found = (texts[place] for place in locate(schema.names, cells.columns))
        cells = replace(cells, columns=dict(zip(schema.names, found, strict=True)))
        return parse_cells(cells, {column.name: column for column in schema.columns})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _first_step(model: Any) -> Any:
    """The estimator that reads the table."""
    if isinstance(model, Pipeline):
        return _first_step(next(step for _, step in model.steps if hasattr(step, "fit")))
    return _first_step(model.best_estimator_) if hasattr(model, "best_estimator_") else model
