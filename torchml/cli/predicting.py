"""``torchml predict``: read new rows by the saved schema, and write their predictions."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.explaining.explanations import top_reasons
from torchml.auto.model import AutoModel, unusual_cell_counter
from torchml.base.engine import final_step
from torchml.base.serialization.model_file import load
from torchml.cli.output import files_of, model_file
from torchml.cli.writing import check_table_output, write_table
from torchml.core.errors import InputError, check_integer, check_number, printable
from torchml.core.warnings import collecting, distinct
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.frame_transformer import FrameTransformer
from torchml.preprocess.unusual_cells import UnusualCellCounter
from torchml.table.reading import KEPT, read_chunks
from torchml.table.schema import Column, first_step, fitted_schema
from torchml.table.sources import Source


@dataclass(frozen=True)
class Extras:
    """What the options add to the predictions, or change in them."""

    level: float | None  # of the intervals
    reasons: int | None  # how many for each row
    threshold: float | None
    rule: dict[str, Any]  # the arguments of ``choose_threshold``
    keep: list[str]


def run_predict(
    model_path: Path, source: Source, out: Path | None, device: str, extras: Extras
) -> None:
    if (level := extras.level) is not None:
        check_number("--interval", level, 0, 1, "()")
    model_path = model_file(model_path)
    check_table_output(out, files_of(source, model_path))
    model = load(model_path, device)
    warned: list[Warning] = []
    with collecting(warned):
        threshold = _threshold(model, extras)
    auto = model
    if extras.reasons is not None:
        check_integer("--explain", extras.reasons, 1)
        if not isinstance(model, AutoModel):
            raise InputError("--explain is for a model that 'torchml fit' or AutoModel made.")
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
    keep, count = list(dict.fromkeys(extras.keep)), 0
    optional = first.state_.optional if isinstance(first, FrameTransformer) else ()
    if exposure := isinstance(model, Predictor) and model.link.exposure:
        optional = (*optional, Column(exposure, "number"))
    chunks = read_chunks(source, fitted_schema(model), keep, optional=optional)
    if _has_lags(model):  # the earlier rows may stand anywhere in the file
        with collecting(warned):
            chunks = iter([pd.concat(chunks)])

    def predicted() -> Iterator[pd.DataFrame]:
        nonlocal count
        for chunk in chunks:
            kept = {name: chunk.pop((KEPT, name)).to_numpy() for name in keep}
            found = _predictions(model, chunk, level, threshold)
            if extras.reasons:
                found |= top_reasons(model, chunk, auto.explain(chunk), extras.reasons)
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


def _threshold(model: Any, extras: Extras) -> float | None:
    """The threshold that the options give, if they do."""
    has_rule = any(value is not None for value in extras.rule.values())
    if not has_rule and extras.threshold is None:
        return None
    if not isinstance(model, AutoModel) or len(getattr(model, "classes_", ())) != 2:
        raise InputError("A threshold is for a model of two classes that 'torchml fit' saved.")
    if not has_rule:
        return extras.threshold
    if extras.threshold is not None:
        raise InputError("Give --threshold or a rule that chooses one, not both.")
    decision = model.choose_threshold(**extras.rule)
    sys.stderr.write(printable(f"{decision.describe(model.state_.summary.positive)}\n"))
    return decision.threshold


def _has_lags(model: Any) -> bool:
    inner = [step for _, step in getattr(model, "steps", ())]
    inner += [model.best_estimator_] if hasattr(model, "best_estimator_") else []
    has_lags = isinstance(model, FeatureBuilder) and model.state_.lags is not None
    return has_lags or any(map(_has_lags, inner))


def _predictions(
    model: Any, rows: pd.DataFrame, level: float | None, threshold: float | None
) -> dict[str, np.ndarray]:
    ends = None if level is None else model.predict_interval(rows, level)
    if (classes := getattr(model, "classes_", None)) is not None:
        probabilities = model.predict_proba(rows)
        prediction = classes[probabilities.argmax(1)]
        if threshold is not None:
            prediction = model.predict(rows, threshold=threshold)
        elif getattr(model, "threshold_", None) is not None:
            prediction = model.predict(rows)
        names = [f"probability_{label}" for label in classes.tolist()]
        return {"prediction": prediction} | dict(zip(names, probabilities.T, strict=True))
    values, found = model.predict(rows).reshape(len(rows), -1), {}
    for index, suffix in enumerate(_suffixes(model, values.shape[1])):
        found[f"prediction{suffix}"] = values[:, index]
        if ends is not None:
            lower, upper = ends.reshape(len(rows), -1, 2)[:, index].T
            found |= {f"lower{suffix}": lower, f"upper{suffix}": upper}
    return found


def _suffixes(model: Any, count: int) -> list[str]:
    """What tells a model's outputs apart: their targets or quantiles, or else their numbers."""
    if count == 1:
        return [""]
    last = final_step(getattr(model, "best_estimator_", model))
    names = model.link.targets if isinstance(model, Predictor) else last.state_.target_names
    if np.ndim(quantiles := getattr(last, "quantile", 0.5)):
        names = quantiles
    return [
        f"_{name}"
        for name in (names if names is not None and len(names) == count else range(count))
    ]
