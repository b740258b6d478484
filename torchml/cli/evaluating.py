"""``torchml evaluate``: read the file as ``predict`` does, check it, and show it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from torchml.auto.model import AutoModel
from torchml.auto.monitoring.checking import NO_REFERENCE
from torchml.auto.monitoring.evaluation import Evaluation, Findings
from torchml.auto.monitoring.rows import target_names
from torchml.base.serialization.model_file import load
from torchml.cli.output import files_of, model_file, open_log, show
from torchml.core.errors import InputError, listing, printable
from torchml.core.files import check_writable
from torchml.core.warnings import DataWarning, collecting, distinct, warn
from torchml.report.evaluation import evaluation_page, evaluation_view
from torchml.table.column_names import candidates
from torchml.table.inference.numbers import is_missing
from torchml.table.reading import KEPT, read_chunks
from torchml.table.schema import Column, first_step, fitted_schema
from torchml.table.sources import Source


@dataclass(frozen=True)
class Checks:
    """What the options ask for."""

    by: list[str]
    goal: float | None
    needs_drift: bool


def load_auto_model(path: Path, device: str) -> AutoModel:
    """The model in the file ``path``, which has to be a fitted ``AutoModel``."""
    model = load(path, device)
    if not isinstance(model, AutoModel) or not hasattr(model, "best_estimator_"):
        raise InputError(f"{path} holds no fitted AutoModel, such as 'torchml fit' saves.")
    return model


def run_evaluate(
    model_path: Path, source: Source, checks: Checks, out: Path | None, device: str, as_json: bool
) -> Findings:
    log, out = open_log(), out or Path("torchml-output", "evaluate.html")
    model_path = model_file(model_path)
    check_writable([out], files_of(source, model_path))
    model = load_auto_model(model_path, device)
    if checks.needs_drift and not getattr(model.state_.evidence, "reference", None):
        raise InputError(NO_REFERENCE)
    names = target_names(model.state_.summary)
    with collecting() as warnings:
        X = _read(model, source, checks.by)
        absent = [name for name in names if name not in X or X[name].isna().all()]
        if absent and checks.goal is not None:
            raise InputError(
                f"--goal needs the target, but {source} has no values of {listing(absent)}. To "
                "check rows without a target, use --fail-on-drift."
            )
        if 0 < len(absent) < len(names):
            warn(f"Nothing is scored, since the target {listing(absent)} is absent.", DataWarning)
        y, by = None if absent else X[names], checks.by or None
        found = model.evaluate(X, y, by, goal=checks.goal).findings
    found = replace(found, warnings=list(map(str, distinct(warnings))))
    evaluation_page(found, str(source)).save(out)
    summary = Evaluation(found).summary | {"source": str(source), "page": str(out)}
    page = show(summary, evaluation_view(found), as_json, log)
    page.print(printable(f"Saved {out}."), soft_wrap=True)
    return found


def _read(model: AutoModel, source: Source, by: list[str]) -> pd.DataFrame:
    """The model's columns and those ``by``; and any targets, weights and the like that it has."""
    state, schema = model.state_, fitted_schema(model)
    summary, reference = state.summary, state.evidence and state.evidence.reference
    kinds = dict.fromkeys((summary.roles or {}).values(), "text")
    kinds |= dict.fromkeys(
        [(summary.roles or {}).get("sample_weight", ""), summary.exposure or ""], "number"
    )
    kinds |= dict.fromkeys(
        target_names(summary), "number" if summary.task == "regression" else "text"
    )
    columns = {name: Column(name, kind) for name, kind in kinds.items() if name}
    for step in (first_step(model), reference and reference.cleaner):
        columns |= {own.name: own for own in getattr(step and step.state_, "optional", ())}
    needed = schema.names if schema else []
    optional = [own for name, own in columns.items() if name not in needed]
    keep = [name for name, at in zip(by, candidates(by, needed), strict=True) if not at]
    X = pd.concat(read_chunks(source, schema, keep, optional=optional))
    for name in keep:
        cells = X.pop((KEPT, name))
        X[name] = X[name] if name in X else _typed(cells)
    return X


def _typed(cells: pd.Series) -> pd.Series:
    """Cells that were read as text: numbers if they all are, and with their gaps as gaps."""
    cells = cells.mask(cells.isin([own for own in cells.dropna().unique() if is_missing(own)]))
    if not cells.str.match(r"0\d").any():  # such codes are names
        with suppress(ValueError):
            return pd.to_numeric(cells.astype(object))
    return cells
