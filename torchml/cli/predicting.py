"""``torchml predict``: read new rows by the saved schema, and write their predictions."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchml.auto.model import AutoModel, unusual_cell_counter
from torchml.base.serialization.model_file import load
from torchml.cli.output import files_of, model_file
from torchml.cli.writing import check_table_output, write_table
from torchml.core.errors import InputError, check_number, printable
from torchml.core.warnings import collecting, distinct
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.frame_transformer import FrameTransformer
from torchml.preprocess.unusual_cells import UnusualCellCounter
from torchml.table.reading import KEPT, read_chunks
from torchml.table.schema import first_step, fitted_schema
from torchml.table.sources import Source


def run_predict(
    model_path: Path, source: Source, out: Path | None, device: str, level: float | None,
    keep: list[str],
) -> None:  # fmt: skip
    if level is not None:
        check_number("--interval", level, 0, 1, "()")
    model_path = model_file(model_path)
    check_table_output(out, files_of(source, model_path))
    model = load(model_path, device)
    unusual = UnusualCellCounter(model)
    if isinstance(model, AutoModel) and hasattr(model, "best_estimator_"):
        # Its own ``predict`` would warn of each chunk's cells anew.
        unusual, model = unusual_cell_counter(model), model.best_estimator_
    first = first_step(model)
    if not hasattr(model, "predict") or not hasattr(first, "n_features_in_"):
        raise InputError(f"{model_path} holds no fitted model that can predict.")
    if level is not None and not hasattr(model, "predict_interval"):
        raise InputError(
            f"{model_path} holds a {type(model).__name__}, which gives no intervals. They come "
            "from a regression that 'torchml fit' saved, or from a ConformalRegressor."
        )
    warned: list[Warning] = []
    keep, count = list(dict.fromkeys(keep)), 0
    optional = first.state_.optional if isinstance(first, FrameTransformer) else ()
    chunks = read_chunks(source, fitted_schema(model), keep, optional=optional)
    if _has_lags(model):  # the earlier rows may stand anywhere in the file
        with collecting(warned):
            chunks = iter([pd.concat(chunks)])

    def predicted() -> Iterator[pd.DataFrame]:
        nonlocal count
        for chunk in chunks:
            kept = {name: chunk.pop((KEPT, name)).to_numpy() for name in keep}
            found = _predictions(model, chunk, level)
            for name in (name for name in kept if name in found):
                raise InputError(f"--keep: The output has a column {name!r} of its own.")
            unusual.update(chunk)
            yield pd.DataFrame(kept | found)
            count += len(chunk)

    with collecting(warned):
        write_table(predicted(), out)
    for warning in map(str, [*distinct(warned), *unusual.found]):
        sys.stderr.write(printable(f"Warning: {warning}\n"))
    if out:
        sys.stderr.write(printable(f"Wrote {count:,} predictions to {out}.\n"))


def _has_lags(model: Any) -> bool:
    inner = [step for _, step in getattr(model, "steps", ())]
    inner += [model.best_estimator_] if hasattr(model, "best_estimator_") else []
    has_lags = isinstance(model, FeatureBuilder) and model.state_.lags is not None
    return has_lags or any(map(_has_lags, inner))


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
        return {f"prediction_{index}": column for index, column in enumerate(prediction.T)}
    bounds = {} if ends is None else {"lower": ends[:, 0], "upper": ends[:, 1]}
    return {"prediction": prediction} | bounds
