"""``torchml fit``: read the file, run the workflow, write and show the result."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from shutil import which

import pandas as pd

from torchml.auto.model import AutoModel
from torchml.base.modelfile import to_bytes
from torchml.cli.loading import Roles, load_table
from torchml.cli.output import json_bytes, open_log, show
from torchml.cli.predicting import MODEL_FILE, read_like
from torchml.cli.progress import prepare_kernels, shown_progress
from torchml.core.errors import InputError, printable
from torchml.core.files import check_writable, write_atomically
from torchml.report.terminal import summary_view
from torchml.table.schema import Schema


def run_fit(
    model: AutoModel,
    source: Path | str,
    test_file: Path | None,
    roles: Roles,
    out: Path,
    as_json: bool,
) -> None:
    """``source`` is a file, or the name of an example."""
    log = open_log()
    model.set_params(encoders=roles.encoders)._check_options()
    model_path, summary_path = out / MODEL_FILE, out / "summary.json"
    check_writable(
        [model_path, summary_path], [p for p in (source, test_file) if isinstance(p, Path)]
    )
    if test_file and isinstance(source, Path) and test_file.resolve() == source.resolve():
        raise InputError("--test-file names the training file, whose score would mean nothing.")
    loaded = load_table(source, roles, "regression" if model.log_target else model.task, log)
    frame, roles, files, rows_path = loaded.frame, loaded.roles, {}, Path(source)
    if isinstance(source, str):
        rows_path = out / "example.csv"
        files[rows_path] = frame.to_csv(index=False).encode()
    model.set_params(task=loaded.task, categorical=roles.categorical, encoders=roles.encoders)
    y, weights, groups, times = roles.columns(frame)
    test_data = _read_test_file(test_file, frame, roles) if test_file else None
    prepare_kernels(log, model.device)
    with shown_progress(log) as progress:
        model.fit(
            roles.features(frame),
            y,
            weights,
            groups=groups,
            time=times,
            test_data=test_data,
            progress=progress,
        )
    model.summary_["warnings"][:0] = loaded.notes
    summary = model.summary_ | {"source": loaded.origin}
    write_atomically({model_path: to_bytes(model), summary_path: json_bytes(summary), **files})
    page = show(summary, summary_view(summary), as_json, log)
    closing = f"Saved {model_path} and {summary_path.name}. To predict rows:\n"
    command = _command("predict", str(model_path), str(test_file or rows_path))
    page.print(printable(f"{closing}  {command}"), soft_wrap=True)


def _read_test_file(path: Path, frame: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, ...]:
    features = list(roles.features(frame).columns)
    wanted = [name for name in (roles.target, roles.weight) if name]
    categorical = [features.index(name) for name in (*roles.categorical, *roles.encoders)]
    test = read_like(path, Schema.learn(frame[features + wanted], categorical))
    return test[features], *(test[name] for name in wanted)


def _command(*arguments: str) -> str:
    """The command as this user can type it, even with no environment activated."""
    program = ["torchml"] if which("torchml") else [sys.executable, "-m", "torchml"]
    words = [word.removeprefix(f"{Path.cwd()}{os.sep}") for word in program] + list(arguments)
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
