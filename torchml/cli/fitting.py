"""``torchml fit``: read the file, run the workflow, write and show the result."""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from shutil import which

import pandas as pd

import torchml
from torchml.auto.model import AutoModel
from torchml.auto.search.checkpoints import Checkpoints
from torchml.base.data.cache import fingerprint
from torchml.base.data.inputs import holds_classes
from torchml.base.serialization.model_file import to_bytes
from torchml.cli.config import Steps, inputs
from torchml.cli.loading import Roles, load_table
from torchml.cli.output import (
    MODEL_FILE,
    as_typed,
    files_of,
    json_bytes,
    open_log,
    own_command,
    show,
)
from torchml.cli.progress import prepare_kernels, shown_progress
from torchml.cli.sharing import LoadedShare, is_shared, is_writer, load_share, meet
from torchml.core.devices import device_name
from torchml.core.errors import InputError, listing, printable
from torchml.core.files import check_writable, write_atomically
from torchml.core.random import resolve_seed
from torchml.core.warnings import collecting
from torchml.report.fit_page import fit_page
from torchml.report.terminal import summary_view
from torchml.table.reading import read_chunks
from torchml.table.schema import Schema
from torchml.table.sources import Source


def run_fit(
    model: AutoModel,
    source: Source | str,
    test_file: Path | None,
    roles: Roles,
    steps: Steps,
    out: Path,
    as_json: bool,
    started: float,
) -> None:
    """``source`` is a file, or the name of an example. The time limit counts from ``started``."""
    log = open_log()
    log.quiet = not is_writer()
    families = model.set_params(encoders=roles.encoders)._check_options()
    model_path, summary_path = out / MODEL_FILE, out / "summary.json"
    report_path = out / "report.html"
    check_writable(
        [model_path, summary_path, report_path], files_of(source, test_file, steps.config)
    )
    if test_file and any(test_file.resolve() == path.resolve() for path in files_of(source)):
        raise InputError("--test-file names the training file, whose score would mean nothing.")
    is_in_shares = is_shared(source, families)
    loader = partial(load_share, resolve_seed(model.random_state)) if is_in_shares else load_table
    task = "regression" if model.log_target else model.task
    loaded, options = steps.load(source, roles, task, log, loader)
    frame, roles, files = loaded.frame, loaded.roles, {}
    X, rows = inputs(loaded, options["features"]), source
    if isinstance(rows, str):
        rows = Source(out / "example.csv")
        files[rows.path] = frame.to_csv(index=False).encode()
    model.set_params(
        task=loaded.task, categorical=roles.categorical, encoders=roles.encoders, **options
    )
    test_data = None
    if test_file:
        rows = replace(rows, path=test_file)
        test_data = _read_test_file(rows, frame, list(X.columns), roles, loaded.notes)
    classify = (
        loaded.task == "classification" if loaded.task else holds_classes(frame[roles.target])
    )
    lasso = not classify and ("lasso" in families or "elastic-net" in families)
    prepare_kernels(log, model.device, lasso)
    checkpoints = Checkpoints(out, _key(model, roles, [frame, *(test_data or ())]))
    given = X, *roles.columns(frame)
    try:
        with shown_progress(log) as progress:
            if isinstance(loaded, LoadedShare):
                parts = ((own[X.columns], *roles.columns(own)) for own in loaded.parts())
                model._fit(given, test_data, progress, started, None, parts)
            else:
                model._fit(given, test_data, progress, started, checkpoints)
    except KeyboardInterrupt:
        if kept := checkpoints.resumed + checkpoints.written:
            log.print(printable(f"Kept {listing(kept)} in {out}. The same command resumes."))
        raise
    meet()
    if not is_writer():
        return
    if checkpoints.resumed:
        log.print(f"Resumed an interrupted run, which had tuned {listing(checkpoints.resumed)}.")
    model.summary_["warnings"][:0] = loaded.notes
    summary = model.summary_ | {"source": loaded.origin, "resumed": checkpoints.resumed}
    write_atomically({model_path: to_bytes(model), summary_path: json_bytes(summary), **files})
    checkpoints.remove()
    fit_page(summary, model._evidence, own_command()).save(report_path)
    page = show(summary, summary_view(summary), as_json, log)
    closing = f"Saved {model_path}, {summary_path.name} and {report_path.name}. To predict rows:\n"
    command = _command("predict", str(model_path), *_arguments(rows))
    page.print(printable(f"{closing}  {command}"), soft_wrap=True)


def _key(model: AutoModel, roles: Roles, tables: list[pd.DataFrame]) -> bytes:
    """Equal for runs of one release on the same cells with the same options."""
    options = {k: v for k, v in model.get_params().items() if k not in ("clean", "features")}
    parts = [torchml.__version__, options, device_name(model.device), roles]
    for table in map(pd.DataFrame, tables):
        cells = pd.util.hash_pandas_object(table, index=False).to_numpy()
        parts += [list(table.columns), list(map(str, table.dtypes)), cells]
    return fingerprint(*parts)


def _read_test_file(
    source: Source, frame: pd.DataFrame, features: list[str], roles: Roles, notes: list[str]
) -> tuple[pd.DataFrame, ...]:
    wanted = [name for name in (roles.target, roles.weight) if name]
    names = [name for name in frame.columns if name in {*features, *wanted}]
    categorical = [names.index(name) for name in (*roles.categorical, *roles.encoders)]
    with collecting() as found:
        test = pd.concat(read_chunks(source, Schema.learn(frame[names], categorical)))
    notes += map(str, found)
    return test[features], *(test[name] for name in wanted)


def _arguments(source: Source) -> list[str]:
    given = {"--sheet": source.sheet, "--encoding": source.encoding}
    words = [word for option, value in given.items() if value for word in (option, value)]
    return [str(source.path), *words, *["--no-header"] * (not source.header)]


def _command(*arguments: str) -> str:
    """The command as this user can type it, even with no environment activated."""
    program = ["torchml"] if which("torchml") else [sys.executable, "-m", "torchml"]
    words = [word.removeprefix(f"{Path.cwd()}{os.sep}") for word in program] + list(arguments)
    return as_typed(words)
