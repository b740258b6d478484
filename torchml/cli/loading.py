"""Reading the table that a command learns from, and finding the columns that its options name."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rich.console import Console

from torchml.auto.data.task import infer_task
from torchml.core.errors import InputError, printable
from torchml.core.warnings import DataWarning, collecting, warn
from torchml.table.cells import Cells
from torchml.table.column_names import locate
from torchml.table.examples import load_example
from torchml.table.inference.notation import Notation
from torchml.table.inference.numbers import is_missing
from torchml.table.matching import by_number, layout_of
from torchml.table.parsing import parse_cells
from torchml.table.reading import blank_columns, read_all_cells
from torchml.table.schema import KINDS, LAYOUT, Column
from torchml.table.sources import Reading, Source


@dataclass(frozen=True)
class Roles:
    """The columns that the options name."""

    target: str | None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    encoders: dict[str, str] = field(default_factory=dict)
    exposure: str | None = None
    more_targets: list[str] = field(default_factory=list)

    @property
    def targets(self) -> list[str]:
        return [*filter(None, [self.target]), *self.more_targets]

    @property
    def unread(self) -> set[str]:
        """The dropped columns that have no other role."""
        return set(self.drop) - {self.group, self.time, self.weight, self.exposure}

    def among(self, names: list[str]) -> "Roles":
        """The same roles, spelt as the table spells them."""
        find = partial(_find, names=names)
        single = {k: find(k, v) for k, v in vars(self).items() if isinstance(v, str)}
        drop = [find("drop", name) for name in self.drop]
        categorical = [find("categorical", name) for name in self.categorical]
        encoders = {find("encoder", name): encoder for name, encoder in self.encoders.items()}
        several = {"drop": drop, "categorical": categorical, "encoder": list(encoders)}
        more = [find("target", name) for name in self.more_targets]
        if len(targets := {single.get("target"), *more}) <= len(more):
            raise InputError("--target names a column twice.")
        for option, name in [*single.items(), *((k, v) for k in several for v in several[k])]:
            if option != "target" and name in targets:
                raise InputError(f"Column {name!r} is the target, so it cannot be in --{option}.")
        unused = {single.get("group"), single.get("weight"), single.get("exposure"), *drop}
        for name in (name for name in [*categorical, *encoders] if name in unused):
            raise InputError(
                f"Column {name!r} is in --group, --weight, --exposure or --drop, so it is no "
                "feature and cannot be in --categorical or --encoder."
            )
        lists = {"drop": drop, "categorical": categorical, "more_targets": more}
        return replace(self, **single, **lists, encoders=encoders)  # type: ignore[arg-type]

    def columns(self, frame: pd.DataFrame) -> list[Any]:
        """The target or targets, the weights, the groups and the times."""
        y = self.targets if self.more_targets else self.target
        return [frame.get(name) for name in (y, self.weight, self.group, self.time)]

    def features(self, frame: pd.DataFrame) -> pd.DataFrame:
        unused = {*self.targets, self.group, self.weight, self.exposure, *self.drop}
        if unused.issuperset(frame.columns):
            raise InputError("No columns are left to predict the target from.")
        return frame[[name for name in frame.columns if name not in unused]]


@dataclass(frozen=True)
class LoadedTable:
    """A table that a command has read, and what reading it warned of."""

    frame: pd.DataFrame
    roles: Roles
    task: str | None
    origin: str
    warnings: list[Warning]


def load_table(
    source: Source | str,
    roles: Roles,
    task: str | None,
    log: Console,
    kinds: dict[str, str] | None = None,
    keep_dropped: bool = False,
) -> LoadedTable:
    """Read ``source``, a file or the name of an example. ``kinds`` fixes those of some columns."""
    found: list[Warning] = []
    if isinstance(source, Source):
        try:
            with collecting(found):
                frame, roles = _read(Reading(source), roles, task, kinds or {}, keep_dropped)
        except InputError as error:
            # A missing header or the wrong sheet is often the cause.
            raise InputError(" ".join(map(str, [error, *found]))) from None
        origin = str(source)
    else:
        example = load_example(source)
        frame, origin = example.frame, f"the {source} example ({example.origin})"
        if roles.target is None:
            roles, task = replace(roles, target=example.target), task or example.task
        roles = roles.among(list(frame.columns))
    announce(log, len(frame), roles.features(frame).shape[1], origin)
    return LoadedTable(frame, roles, task, origin, found)


def announce(log: Console, rows: int, width: int, origin: str) -> None:
    features = f"{width:,} feature{'s' * (width > 1)}"
    log.print(printable(f"Read {rows:,} rows and {features} from {origin}."))


def _read(
    reading: Reading, roles: Roles, task: str | None, kinds: dict[str, str], keep_dropped: bool
) -> tuple[pd.DataFrame, Roles]:
    cells = read_all_cells(reading)
    layout, spare = layout_of(cells), blank_columns(cells)
    names = [name for name in cells.columns if name not in spare]
    roles = roles.among(names)
    kinds = {_find("config", name, names): kind for name, kind in kinds.items()}
    unread = set() if keep_dropped else roles.unread
    coded = {*roles.categorical, *roles.encoders} - kinds.keys()
    written = cells.only([*coded, *filter(None, [roles.target])])
    has_row_labels = names[0] in cells.unnamed and not cells.is_headless
    cells = cells.only(name for name in names if name not in unread)
    known = {name: Column(name, kind) for name, kind in kinds.items()}
    frame = parse_cells(cells, known, Notation(), reading)
    if roles.target is not None and roles.target not in kinds:
        frame[roles.target] = _as_written(frame[roles.target], written, task)
    for name in coded:
        if frame[name].dtype.kind in "if" and _merges_codes(frame[name], written):
            as_codes = {name: Column(name, "category")}
            frame[name] = parse_cells(written.only([name]), as_codes, Notation(), reading)[name]
    if has_row_labels and names[0] not in {*roles.drop, *kinds}:
        roles = without_row_numbers(frame, roles)
    frame.attrs |= {KINDS: kinds, LAYOUT: (tuple(layout), roles.target)}
    return frame, roles


def _find(option: str, name: str, names: list[str]) -> str:
    try:
        return names[locate([by_number(name, names)], names)[0]]
    except InputError as error:
        raise InputError(f"--{option}: {error}") from None


def _text(values: pd.Series, cells: Cells) -> pd.Series:
    return pd.Series(np.asarray(cells.text(values.name)), values.index)


def _merges_codes(numbers: pd.Series, cells: Cells) -> bool:
    """Whether codes could be equal only as numbers: very long ones, or 250.1 and 250.10."""
    text, broken = _text(numbers, cells), numbers % 1 > 0
    return numbers.abs().max() >= 2**53 or text[broken].nunique() > numbers[broken].nunique()


def _as_written(target: pd.Series, cells: Cells, task: str | None) -> pd.Series:
    """A target of classes with the labels that the file has: 1, not 1.0, and 10%, not 10."""
    if target.dtype.kind not in "iuf" or target.isna().all():
        return target
    if (task or infer_task(target.dropna())) != "classification":
        return target
    text = _text(target, cells)
    text = text.mask(text.map(is_missing) if task else target.isna())
    return target.astype("Int64") if text.dropna().str.fullmatch(r"-?\d+(\.0+)?").all() else text


def without_row_numbers(frame: pd.DataFrame, roles: Roles) -> Roles:
    """The ``roles`` with the first column, which has no name, dropped if it numbers the rows."""
    first = frame.iloc[:, 0]
    used = (*roles.targets, roles.time, roles.exposure, *roles.categorical, *roles.encoders)
    if first.name in used or first.dtype.kind != "i" or not first.is_unique:
        return roles
    warn("The first column has no name and numbers the rows, so it was left out.", DataWarning)
    return replace(roles, drop=[*roles.drop, first.name])
