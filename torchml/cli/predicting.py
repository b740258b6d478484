"""``torchml predict``: read new rows by the saved schema, and write their predictions."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchml.base.serialization.model_file import load
from torchml.cli.output import deliver, files_of, model_file
from torchml.core.errors import InputError, check_number, printable
from torchml.core.files import check_writable
from torchml.core.vectors import place_of
from torchml.core.warnings import collecting
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.report.spreadsheets import csv_parts
from torchml.table.reading import KEPT, read_chunks
from torchml.table.schema import UNSEEN, first_step
from torchml.table.sources import Source


def run_predict(
    model_path: Path, source: Source, out: Path | None, device: str, level: float | None,
    keep: list[str],
) -> None:  # fmt: skip
    if level is not None:
        check_number("--interval", level, 0, 1, "()")
    model_path = model_file(model_path)
    check_writable([out] if out else [], files_of(source, model_path))
    model = load(model_path, device)
    first = first_step(model)
    if not hasattr(model, "predict") or not hasattr(first, "n_features_in_"):
        raise InputError(f"{model_path} holds no fitted model that can predict.")
    if level is not None and not hasattr(model, "predict_interval"):
        raise InputError(
            f"{model_path} holds a {type(model).__name__}, which gives no intervals. They come "
            "from a regression that 'torchml fit' saved, or from a ConformalRegressor."
        )
    warned: list[Warning] = []
    keep, strangers, count = list(dict.fromkeys(keep)), _Strangers(first), 0
    parts = read_chunks(source, first._schema, keep, optional=getattr(first, "_optional", ()))
    if _looks_back(model):  # the earlier rows may stand anywhere in the file
        with collecting(warned):
            parts = iter([pd.concat(parts)])

    def lines() -> Iterator[bytes]:
        nonlocal count
        for part in parts:
            kept = {name: part.pop((KEPT, name)).to_numpy() for name in keep}
            found = _predictions(model, part, level)
            for name in (name for name in kept if name in found):
                raise InputError(f"--keep: The output has a column {name!r} of its own.")
            strangers.look_in(part)
            yield from csv_parts(pd.DataFrame(kept | found), header=not count)
            count += len(part)

    with collecting(warned):
        deliver(lines(), out)
    for note in [*map(str, warned), *strangers.notes()]:
        sys.stderr.write(printable(f"Warning: {note}\n"))
    if out:
        sys.stderr.write(printable(f"Wrote {count:,} predictions to {out}.\n"))


def _looks_back(model: Any) -> bool:
    inner = [step for _, step in getattr(model, "steps", ())]
    inner += [model.best_estimator_] if hasattr(model, "best_estimator_") else []
    return getattr(model, "_lags", None) is not None or any(map(_looks_back, inner))


def _predictions(model: Any, rows: pd.DataFrame, level: float | None) -> dict[str, np.ndarray]:
    ends = None if level is None else model.predict_interval(rows, level)
    classes = getattr(model, "classes_", None)
    if classes is not None:
        probabilities = model.predict_proba(rows)
        has_threshold = getattr(model, "threshold_", None) is not None
        prediction = model.predict(rows) if has_threshold else classes[probabilities.argmax(1)]
        names = [f"probability_{label}" for label in classes.tolist()]
        return {"prediction": prediction} | dict(zip(names, probabilities.T, strict=True))
    if (prediction := model.predict(rows)).ndim > 1:
        return {f"prediction_{place}": column for place, column in enumerate(prediction.T)}
    bounds = {} if ends is None else {"lower": ends[:, 0], "upper": ends[:, 1]}
    return {"prediction": prediction} | bounds


class _Strangers:
    """Counts the cells that are unlike any at fit. They get a prediction, but a doubtful one."""

    def __init__(self, first: Any) -> None:
        self._first = first
        self._found: dict[tuple[str, str], tuple[int, str]] = {}

    def look_in(self, rows: pd.DataFrame) -> None:
        for name, how, where in self._suspects(rows):
            if where.any():
                values, row = rows[name], int(where.argmax())
                example = f"{str(values.iloc[row])[:60]!r} in {place_of(row, values)}"
                count, example = self._found.get((name, how), (0, example))
                self._found[name, how] = count + int(where.sum()), example

    def _suspects(self, rows: pd.DataFrame) -> Iterator[tuple[str, str, np.ndarray]]:
        schema = self._first._schema
        if isinstance(self._first, TableCleaner):
            yield from self._first._strangers(rows)
        elif schema and schema.named:
            for column in (column for column in schema.columns if column.kind == "category"):
                is_new = column.read(rows[column.name]) == UNSEEN
                yield column.name, "was not seen in training", is_new

    def notes(self) -> list[str]:
        return [
            f"Rows whose {name!r} {how}: {count:,}, the first {example}."
            for (name, how), (count, example) in self._found.items()
        ]
