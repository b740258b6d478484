"""``torchml fit``: read the file, run the workflow, write and show the result."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from shutil import which

import pandas as pd
from rich.console import Console

from torchml.auto.model import AutoModel
from torchml.auto.task import infer_task
from torchml.base.modelfile import to_bytes
from torchml.cli.predicting import MODEL_FILE, read_like
from torchml.cli.progress import prepare_kernels, shown_progress
from torchml.core.errors import InputError, printable
from torchml.core.files import check_writable, write_atomically
from torchml.report.terminal import summary_view
from torchml.table.cells import Cells, read_cells
from torchml.table.examples import load_example
from torchml.table.numbers import is_gap
from torchml.table.reading import parse_cells
from torchml.table.schema import Schema, locate


@dataclass(frozen=True)
class Roles:
    """The columns that the options name."""

    target: str | None
    group: str | None
    time: str | None
    weight: str | None
    drop: list[str]

    def among(self, names: list[str]) -> "Roles":
        """The same roles, spelt as the table spells them."""

        def find(option: str, name: str) -> str:
            try:
                return names[locate([name], names)[0]]
            except InputError as error:
                raise InputError(f"--{option}: {error}") from None

        single = {k: find(k, v) for k, v in vars(self).items() if isinstance(v, str)}
        drop = [find("drop", name) for name in self.drop]
        for option, name in [*single.items(), *(("drop", name) for name in drop)]:
            if option != "target" and name == single["target"]:
                raise InputError(f"Column {name!r} is the target, so it cannot be in --{option}.")
        return replace(self, **single, drop=drop)

    def features(self, frame: pd.DataFrame) -> pd.DataFrame:
        unused = {self.target, self.group, self.weight, *self.drop}
        if unused.issuperset(frame.columns):
            raise InputError("No columns are left to predict the target from.")
        return frame[[name for name in frame.columns if name not in unused]]


def run_fit(
    model: AutoModel,
    source: Path | str,
    test_file: Path | None,
    roles: Roles,
    out: Path,
    as_json: bool,
) -> None:
    """``source`` is a file, or the name of an example."""
    log = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    model._check_options()
    model_path, summary_path = out / MODEL_FILE, out / "summary.json"
    check_writable(
        [model_path, summary_path], [p for p in (source, test_file) if isinstance(p, Path)]
    )
    if test_file and isinstance(source, Path) and test_file.resolve() == source.resolve():
        raise InputError("--test-file names the training file, whose score would mean nothing.")
    files, notes = {}, []
    if isinstance(source, Path):
        cells, origin, rows_path = read_cells(source), str(source), source
        roles = roles.among(list(cells.columns))
        unread = set(roles.drop) - {roles.group, roles.time, roles.weight}
        frame = parse_cells(cells, skip=unread)
        frame[roles.target] = _as_written(frame[roles.target], cells, model)
        if _is_row_number(frame, roles):
            notes.append("The first column has no name and numbers the rows, so it was left out.")
            roles = replace(roles, drop=[*roles.drop, frame.columns[0]])
        del cells
    else:
        example, rows_path = load_example(source), out / "example.csv"
        frame, origin = example.frame, f"the {source} example ({example.origin})"
        if roles.target is None:
            roles, model.task = replace(roles, target=example.target), model.task or example.task
        roles = roles.among(list(frame.columns))
        files[rows_path] = frame.to_csv(index=False).encode()
    features = roles.features(frame)
    log.print(
        printable(f"Read {len(frame):,} rows and {features.shape[1]:,} features from {origin}.")
    )

    weights, groups, times = (frame.get(name) for name in (roles.weight, roles.group, roles.time))
    test_data = _read_test_file(test_file, frame, roles) if test_file else None
    prepare_kernels(log, model.device)
    with shown_progress(log) as progress:
        model.fit(
            features,
            frame[roles.target],
            weights,
            groups=groups,
            time=times,
            test_data=test_data,
            progress=progress,
        )
    model.summary_["warnings"][:0] = notes
    summary = model.summary_ | {"source": origin}
    text = json.dumps(summary, indent=2, allow_nan=False) + "\n"
    write_atomically({model_path: to_bytes(model), summary_path: text.encode(), **files})

    for warning in summary["warnings"]:
        log.print(printable(f"Warning: {warning}"), style="yellow")
    page = log if as_json else Console(markup=False, highlight=False, emoji=False)
    if as_json:
        sys.stdout.write(text)
    else:
        page.print("", summary_view(summary), "")
    closing = f"Saved {model_path} and {summary_path.name}. To predict rows:\n"
    command = _command("predict", str(model_path), str(test_file or rows_path))
    page.print(printable(f"{closing}  {command}"), soft_wrap=True)


def _as_written(target: pd.Series, cells: Cells, model: AutoModel) -> pd.Series:
    """A target of classes with the labels that the file has: 1, not 1.0, and 10%, not 10."""
    if target.dtype.kind not in "if" or model.log_target or target.isna().all():
        return target
    if (model.task or infer_task(target.dropna(), [])) != "classification":
        return target
    text = pd.Series(cells.columns[target.name][: len(target)].astype(object), target.index)
    text = text.mask(text.map(is_gap) if model.task else target.isna())
    return target.astype("Int64") if text.dropna().str.fullmatch(r"-?\d+(\.0+)?").all() else text


def _is_row_number(frame: pd.DataFrame, roles: Roles) -> bool:
    first = frame.iloc[:, 0]
    unused = first.name == "column 1" and first.name not in (roles.target, roles.time)
    return unused and first.dtype.kind == "i" and first.is_unique


def _read_test_file(path: Path, frame: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, ...]:
    features = list(roles.features(frame).columns)
    wanted = [name for name in (roles.target, roles.weight) if name]
    test = read_like(path, Schema.learn(frame[features + wanted]))
    return test[features], *(test[name] for name in wanted)


def _command(*arguments: str) -> str:
    """The command as this user can type it, even with no environment activated."""
    program = ["torchml"] if which("torchml") else [sys.executable, "-m", "torchml"]
    words = [word.removeprefix(f"{Path.cwd()}{os.sep}") for word in program] + list(arguments)
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
