"""``torchml fit``: read the file, run the workflow, write and show the result."""

import json
import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from shutil import which
from typing import Any

import pandas as pd

from torchml.auto.choosing import untuned
from torchml.auto.data.options import Options
from torchml.auto.data.task import implied_task
from torchml.auto.inspection import oof_table
from torchml.auto.model import AutoModel
from torchml.auto.search.checkpoints import remove_checkpoints
from torchml.auto.search.custom import read_families
from torchml.base.data.inputs import holds_classes
from torchml.base.serialization.model_file import load, to_bytes
from torchml.cli.config import Preparation, SavedPreparation, inputs
from torchml.cli.loading import Roles, load_table
from torchml.cli.output import (
    MODEL_FILE,
    as_typed,
    files_of,
    json_bytes,
    model_file,
    open_log,
    own_command,
    show,
)
from torchml.cli.progress import prepare_kernels, shown_progress
from torchml.cli.sharing import LoadedShare, is_shared, is_writer, load_share, meet
from torchml.core.errors import InputError, listing, printable
from torchml.core.files import check_writable, sole_writer, write_atomically
from torchml.core.warnings import collecting
from torchml.preprocess.options import as_list
from torchml.report.spreadsheets import csv_parts
from torchml.report.terminal import summary_view
from torchml.table.reading import read_chunks
from torchml.table.schema import Schema
from torchml.table.sources import Source

_SUMMARY_FILE, _REPORT_FILE, _OOF_FILE = "summary.json", "report.html", "oof.csv"


def run_fit(
    model: AutoModel,
    source: Source | str,
    test_file: Path | None,
    roles: Roles,
    preparation: Preparation | SavedPreparation,
    out: Path,
    as_json: bool,
    started: float,
) -> None:
    """Fit ``model`` on a file or an example, and save it. Its time counts from ``started``."""
    outputs = [out / name for name in (MODEL_FILE, _SUMMARY_FILE, _REPORT_FILE, _OOF_FILE)]
    check_writable(outputs, files_of(source, test_file, preparation.config))
    if _real_files(source) & _real_files(test_file):
        raise InputError("--test-file names the training file, whose score would mean nothing.")
    with sole_writer(out / MODEL_FILE) if is_writer() else nullcontext():
        _fit_and_save(model, source, test_file, roles, preparation, out, as_json, started)


def run_choose(
    model_path: Path, name: str, source: Source, test_file: Path | None, out: Path | None,
    device: str, as_json: bool, started: float,
) -> None:  # fmt: skip
    """Fit the row ``name`` of a saved model's leaderboard on ``source``, as that model was."""
    fitted = load(model_path := model_file(model_path), device)
    if not isinstance(fitted, AutoModel) or not hasattr(fitted, "feature_names_in_"):
        raise InputError(f"{model_path} holds no model that 'torchml fit' could have saved.")
    summary, model = fitted.state_.summary, untuned(fitted, name.lower())
    columns = dict(summary.roles or {})
    if summary.target is None or "" in columns.values() or not _has_roles(fitted):
        raise InputError(
            f"{model_path} does not name the columns of its target, weights, groups and times. "
            "Use its choose method in Python."
        )
    first, *more = summary.targets or [summary.target]
    roles = Roles(
        first,
        group=columns.get("groups"),
        time=columns.get("time"),
        weight=columns.get("sample_weight"),
        categorical=as_list(model.categorical or []),
        encoders=dict(model.encoders) if isinstance(model.encoders, dict) else {},
        exposure=summary.exposure,
        more_targets=more,
    )
    out = out or Path(f"{model_path.resolve().parent.name}-{model.select}")
    check_writable([out / MODEL_FILE], [model_path])
    run_fit(model, source, test_file, roles, SavedPreparation(fitted), out, as_json, started)


def _has_roles(model: AutoModel) -> bool:
    """Whether the summary has every role that the fit had. Older models' summaries have none."""
    evidence = model.state_.evidence
    given = {"sample_weight", "groups", "time"} & set(evidence.roles if evidence else ())
    return bool(model.state_.summary.roles) or (evidence is not None and not given)


def _real_files(source: Source | Path | str | None) -> set[Path | int]:
    return {file.resolve() if isinstance(file, Path) else file for file in files_of(source)}


def _fit_and_save(
    model: AutoModel, source: Source | str, test_file: Path | None, roles: Roles,
    preparation: Preparation | SavedPreparation, out: Path, as_json: bool, started: float,
) -> None:  # fmt: skip
    log = open_log()
    log.quiet = not is_writer()
    model.set_params(models=preparation.models(model.models))
    checked = Options.of(model)
    seed, families = checked.seed, read_families(model.models, checked.effort.level)
    of_whole_table = {
        "--exposure": roles.exposure,
        "--horizon": model.horizon,
        "A second --target": roles.more_targets,
    }
    is_in_shares = is_shared(source, [] if any(of_whole_table.values()) else families)
    loader = partial(load_share, seed) if is_in_shares else load_table
    task = implied_task(checked.task, of_whole_table)
    loaded, options = preparation.load(source, roles, task, log, loader)
    frame, roles, files = loaded.frame, loaded.roles, {}
    X, rows = inputs(loaded, options["features"]), source
    if isinstance(rows, str):
        rows = Source(out / "example.csv")
        files[rows.path] = frame.to_csv(index=False).encode()
    model.set_params(
        task=loaded.task, categorical=roles.categorical, encoders=roles.encoders, **options
    )
    test_data, warnings = None, list(loaded.warnings)
    if test_file:
        rows = replace(rows, path=test_file, others=())
        with collecting(warnings):
            test_data = _read_test_file(rows, frame, list(X.columns), roles)
    classify = (
        loaded.task == "classification" if loaded.task else holds_classes(frame[roles.target])
    )
    prepare_kernels(log, model.device, families, classify)
    y, weights, groups, times = roles.columns(frame)
    chunks = None
    if isinstance(loaded, LoadedShare):
        chunks = ((own[X.columns], *roles.columns(own)) for own in loaded.chunks())
    with shown_progress(log) as progress, collecting():  # the summary has them
        model.fit(
            X,
            y,
            weights,
            groups=groups,
            time=times,
            exposure=frame.get(roles.exposure),
            test_data=test_data,
            progress=progress,
            checkpoint_dir=out,
            start_time=started,
            input_warnings=warnings,
            chunks=chunks,
        )
    meet()
    if not is_writer():
        return
    summary = model.summary_
    if resumed := summary.pop("resumed", []):
        log.print(f"Resumed an interrupted run, which had tried {listing(resumed)}.")
    summary |= {"source": loaded.origin, "resumed": resumed}
    model_path = out / MODEL_FILE
    report = model.report(source=loaded.origin, command=own_command(), y=y)
    files[out / _REPORT_FILE] = report.html.encode()
    if hasattr(model, "oof_predictions_"):
        table = oof_table(model, y)
        files[out / _OOF_FILE] = b"".join(csv_parts(table))
        largest = table.iloc[[own["row"] for own in summary.get("largest_errors", ())]]
        summary["largest_errors"] = json.loads(largest.to_json(orient="records"))
    write_atomically(
        files | {out / _SUMMARY_FILE: json_bytes(summary), model_path: to_bytes(model)}
    )
    remove_checkpoints(out)
    if out / _OOF_FILE not in files:  # an earlier model's
        (out / _OOF_FILE).unlink(missing_ok=True)
    page = show(summary, summary_view(model.state_.summary), as_json, log)
    others = [_SUMMARY_FILE, *[_OOF_FILE] * (out / _OOF_FILE in files)]
    saved = printable(f"Saved {model_path}, {', '.join(others)} and {_REPORT_FILE}.")
    command = _command("predict", _as_argument(model_path), *_arguments(rows))
    page.print(f"{saved} To predict rows:\n  {command}", soft_wrap=True)


def _read_test_file(
    source: Source, frame: pd.DataFrame, features: list[str], roles: Roles
) -> tuple[Any, ...]:
    wanted = [*roles.targets, roles.weight, roles.exposure]
    names = [name for name in frame.columns if name in {*features, *wanted}]
    categorical = [names.index(name) for name in (*roles.categorical, *roles.encoders)]
    test = pd.concat(read_chunks(source, Schema.learn(frame[names], categorical)))
    return test[features], *roles.columns(test)[:2], test.get(roles.exposure)


def _arguments(source: Source) -> list[str]:
    given = {"--sheet": source.sheet, "--encoding": source.encoding}
    words = [word for option, value in given.items() if value for word in (option, value)]
    paths = ["-"] if source.is_standard_input else map(_as_argument, [source.path, *source.others])
    return [*paths, *words, *["--no-header"] * (not source.header)]


def _as_argument(path: Path) -> str:
    """The path, spelt so that it is not taken for an option."""
    return f"{os.curdir}{os.sep}{path}" if str(path).startswith("-") else str(path)


def _command(*arguments: str) -> str:
    """The command as this user can type it, even with no environment activated."""
    program = ["torchml"] if which("torchml") else [sys.executable, "-m", "torchml"]
    words = [word.removeprefix(f"{Path.cwd()}{os.sep}") for word in program] + list(arguments)
    return as_typed(words)
