"""Cleaning the table and building its features, before the search and for every later row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from torchml.auto.data.table import LabeledTable, labeled_table
from torchml.base.data.inputs import take
from torchml.core.errors import InputError, listing
from torchml.core.tensors import to_numpy
from torchml.core.warnings import DataWarning, ScoreWarning, warn
from torchml.preprocess.cells import Cells
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.cleaning.row_filters import rows_meeting
from torchml.preprocess.compose.recipes import reads_text
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.log import LogEntry
from torchml.preprocess.options import as_list, by_column, resolve_names
from torchml.table.column_names import column_indices
from torchml.table.schema import with_inferred_kinds

_LEAST_SHARE_WITH_PAST = 0.6  # of the rows; with fewer, short series are the rule


class Preprocessor:
    """Fits a cleaner and then a feature builder, and keeps the encoder's options in step with them.

    ``clean`` and then ``build`` fit the steps. A table without named columns has none.
    """

    def __init__(
        self, clean: bool | TableCleaner, features: FeatureBuilder | None, encoder: TableEncoder,
        horizon: int | None = None,
    ) -> None:  # fmt: skip
        self._is_declared = bool(features is not None or isinstance(clean, TableCleaner) or horizon)
        self.cleaner = (
            TableCleaner(as_written=not clean) if isinstance(clean, bool) else clone(clean)
        )
        self.builder = FeatureBuilder() if features is None else clone(features)
        self.builder.drop_useless &= clean is not False
        self.builder.horizon = horizon or self.builder.horizon
        self.encoder = clone(encoder)
        self.steps: list[tuple[str, Any]] = []  # what new rows go through
        self.log: list[LogEntry] = []
        self._inputs: list[str] = []
        self._whole: tuple[LabeledTable, np.ndarray] | None = None  # with the rows that are kept
        self._more_targets: dict[str, str] = {}  # the name of each among the cleaned columns

    def clean(self, table: LabeledTable) -> LabeledTable:
        """The table with cleaned cells, and without the rows that are ruled out."""
        X = table.X
        if not isinstance(X, pd.DataFrame) or not all(isinstance(name, str) for name in X.columns):
            if self._is_declared:
                raise InputError(
                    "Cleaning, features and forecasts need a data frame with named columns."
                )
            return table
        if self.builder.horizon:
            table = self._as_series(table)
        cells = self._fit_cleaner(X, table.y, getattr(table.time, "name", None), table.more_targets)
        if self.builder.time is not None and table.time is None:
            table = replace(table, time=cells[resolve_names("time", self.builder.time, cells)[0]])
        cleaned = self._kept_rows(table, cells, self.cleaner.kept_rows_)
        if self._target in self.cleaner.state_.category_maps and cleaned.y.nunique() == 1:
            self._check_spellings(table.y, cells)
        return cleaned

    def _as_series(self, table: LabeledTable) -> LabeledTable:
        """``table`` for a forecast, whose times are a column and whose groups are its series."""
        builder = self.builder
        if table.time is not None and builder.time is None:
            builder.time = _column_of(table.X, table.time, "time")
        if table.groups is not None and builder.series is None:
            builder.series = _column_of(table.X, table.groups, "groups")
        return replace(table, groups=None)

    def _check_spellings(self, y: pd.Series, cells: Cells) -> None:
        """Say so if the target is left with one class because its spellings were merged."""
        spellings = y[self.cleaner.kept_rows_ & cells[self._target].notna().to_numpy()].unique()
        if len(spellings) > 1 and self._target not in by_column("merge", self.cleaner.merge, cells):
            raise InputError(
                f"Cleaning took the target's classes {listing(sorted(spellings, key=str))} for "
                "spellings of one, so there is nothing to learn. If they differ, pass --no-clean "
                "(clean=False in Python)."
            )

    def _fit_cleaner(
        self, X: pd.DataFrame, y: pd.Series | None, time: Any, more: pd.DataFrame | None = None
    ) -> Cells:
        """The cleaned columns of ``X`` and ``y``, with every row. ``time`` may name a column."""
        self._inputs = list(X.columns)
        self._target = _free_name(getattr(y, "name", None), X.columns)
        kinds = self._resolve_columns(X)
        if y is not None:
            X = self._with_target(X, y.array)
            kinds |= {} if y.infer_objects().dtype.kind in "biuf" else {self._target: "category"}
        for name, values in () if more is None else more.items():
            self._more_targets[name] = _free_name(name, X.columns)
            X = _with_column(X, self._more_targets[name], values.array)
        if self.builder.looks_back and self.builder.time is None:
            self.builder.time = time
        self.cleaner.kinds = kinds | by_column("kinds", self.cleaner.kinds, X.columns)
        cells = self.cleaner.fit_columns(X)
        self.log += self.cleaner.state_.log
        return cells

    def _resolve_columns(self, X: pd.DataFrame) -> dict[str, str]:
        """Name the encoder's columns, whose positions may change. Returns their kinds."""

        def name_of(option: str, column: Any) -> str:
            try:
                return X.columns[column_indices(option, [column], X)[0]]
            except InputError:
                if isinstance(column, str) and self._is_declared:
                    return column  # perhaps one that is yet to be built
                raise

        given, encoder = self.cleaner.kinds, self.encoder
        given = given if isinstance(given, Mapping) else {}
        declared = {name_of("kinds", name): kind for name, kind in given.items()}
        declared = {name: kind for name, kind in declared.items() if name in X}
        plain = () if encoder.categorical is None else as_list(encoder.categorical)
        categories = [name_of("categorical", column) for column in plain]
        categories += [name for name, kind in declared.items() if kind == "category"]
        own = {}
        if isinstance(encoder.encoders, Mapping | None):
            own = {name: "text" for name, kind in declared.items() if kind == "text"}
            own |= {name_of("encoders", k): v for k, v in (encoder.encoders or {}).items()}
            encoder.encoders = own
        encoder.categorical = categories
        kinds = dict.fromkeys(categories, "category")
        kinds |= {name: "text" if reads_text(own[name]) else "category" for name in own}
        kinds = {name: kind for name, kind in kinds.items() if name in X}
        dropped = resolve_names("drop", self.builder.drop, X.columns)
        wanted = [name for name in [*kinds, *declared] if name not in dropped]
        self.builder.keep = [*resolve_names("keep", self.builder.keep, X.columns), *wanted]
        return kinds

    def dropped(self, table: LabeledTable) -> list[str]:
        """The columns of the cleaned table that the builder was told to drop."""
        return resolve_names("drop", self.builder.drop, table.X.columns) if self._inputs else []

    def without_first_season(self, table: LabeledTable) -> LabeledTable:
        """The cleaned table of a forecast, without the rows that serve only as the others' past.

        Their lags would be guesses, and a few such rows can ruin a linear model.
        """
        builder = clone(self.builder).fit(table.X, table.y.rename(self._target))
        cells = builder.read_columns(self._with_target(table.X, table.y.array))
        has_past = builder.state_.lags.has_past(cells)
        if has_past.mean() < _LEAST_SHARE_WITH_PAST:
            return table
        count, self._whole = int((~has_past).sum()), (table, np.flatnonzero(has_past))
        message = f"The first {count:,} rows serve only as the past of the others."
        self.log.append(LogEntry("drop rows", str(builder.time), count, message))
        return table.take(self._whole[1])

    def build(
        self, table: LabeledTable, train: np.ndarray, periods: Sequence[np.ndarray] = ()
    ) -> LabeledTable:
        """The cleaned table with its features. Only the rows ``train`` say what is sparse.

        ``periods`` has the rows of each period that a forecast is scored on.
        """
        if not self._inputs:
            return table
        whole, rows = self._whole or (table, np.arange(len(table)))
        periods = [rows[own] for own in periods if len(own)]
        built = self._fit_builder(whole.X, whole.y, rows[train], periods)
        self._warn_of_steps()
        return replace(table, X=with_inferred_kinds(built.iloc[rows] if self._whole else built))

    def prepare(
        self, X: pd.DataFrame, y: pd.Series | None, time: str | None
    ) -> tuple[pd.DataFrame, pd.Series | None]:
        """Fit both steps on all rows, and return the features and the target, if there is one."""
        cells = self._fit_cleaner(X, y, time)
        kept = self.cleaner.kept_rows_
        if y is not None:
            y = self._cleaned_target(y, cells)
            if missing := (kept & y.isna()).sum():
                warn(f"Left out rows with no target: {missing:,}.", DataWarning)
            kept = kept & y.notna().to_numpy()
            y = y[kept]
        if not kept.any():
            raise InputError("No row has a target.")
        rows = pd.DataFrame({name: cells[name] for name in X.columns})[kept]
        return self._fit_builder(rows, y, slice(None)), y

    def _warn_of_steps(self) -> None:
        for entry in self.log:
            if entry.step in ("typo", "doubt"):
                warn(entry.message, DataWarning)
        if any(entry.step == "drop outliers" for entry in self.log):
            warn("The scores say nothing of rows like the outliers left out.", ScoreWarning)
        if (
            (lags := self.builder.state_.lags)
            and not lags.forecast
            and self._target in lags.sources
        ):
            warn(
                "The scores are for one step ahead: each row knew the true targets before it. To "
                "look further ahead, give a horizon.",
                ScoreWarning,
            )

    def _fit_builder(
        self, X: pd.DataFrame, y: pd.Series | None, counted: Any, periods: Sequence[np.ndarray] = ()
    ) -> pd.DataFrame:
        builder, encoder = self.builder, self.encoder
        y = None if y is None else y.rename(self._target)
        built = pd.DataFrame(builder.fit_columns(X, y, counted, periods))
        self.log += builder.state_.log
        gone = set(self._inputs) - set(built.columns)
        encoder.categorical = [name for name in as_list(encoder.categorical) if name not in gone]
        if isinstance(encoder.encoders, Mapping):
            encoder.encoders = {k: v for k, v in encoder.encoders.items() if k not in gone}
        cleaner = self._restricted_cleaner([column.name for column in builder.state_.optional])
        self.steps = [
            ("cleaner", cleaner),
            *[("features", builder)] * (not builder.state_.is_identity),
        ]
        return built

    def _restricted_cleaner(self, optional: list[str]) -> TableCleaner:
        """The cleaner, reading only the columns that the builder needs and ``optional``."""
        cleaner = self.cleaner.restricted(self._inputs, self.builder.state_.schema.names, optional)
        # A later fit of the pipeline has no column for the target.
        targets = {self._target, *self._more_targets.values()}
        cleaner.kinds = {k: v for k, v in (cleaner.kinds or {}).items() if k not in targets}
        return cleaner

    def test_rows(self, table: LabeledTable) -> LabeledTable:
        """Rows that are only scored. Irrelevant ones go, but duplicates and outliers stay."""
        if not self._inputs:
            return table
        cells, kept = self._clean_rows(table)
        if not kept.all():
            warn(f"Left out test rows that are not to be kept: {(~kept).sum():,}.", DataWarning)
        table = self._kept_rows(table, cells, kept, "test rows")
        if (lags := self.builder.state_.lags) and lags.forecast:
            lags.check_later(self.builder.read_columns(table.X))
        return self._with_features(table)

    def further_rows(self, table: LabeledTable) -> LabeledTable | None:
        """More rows of the table that was cleaned, if any of them are to be kept."""
        cells, kept = self._clean_rows(table, is_chunk=True)
        kept = kept & cells[self._target].notna().to_numpy()
        return self._with_features(self._kept_rows(table, cells, kept)) if kept.any() else None

    def _clean_rows(self, table: LabeledTable, is_chunk: bool = False) -> tuple[Cells, np.ndarray]:
        """The cleaned columns of further rows, and which rows meet the conditions to keep."""
        needed = self.builder.state_.schema.names
        cleaner = self._restricted_cleaner(
            [n for n in self.cleaner.state_.schema.names if n not in needed]
        )
        X = table.X
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            X = self._with_target(X, np.nan)  # or a feature of a like name is taken for it
        cells = cleaner.read_columns(X)
        cells[self._target] = pd.Series(table.y.array, cells[needed[0]].index, name=self._target)
        for name, column in self._more_targets.items():
            if table.more_targets is not None and name in table.more_targets:
                cells[column] = table.more_targets[name].set_axis(cells[self._target].index)
        cells = cleaner.state_.apply(cells)
        return cells, rows_meeting(pd.DataFrame(cells), cleaner.keep_rows, allow_none=is_chunk)

    def _with_target(self, X: pd.DataFrame, values: Any) -> pd.DataFrame:
        return _with_column(X, self._target, values)

    def _with_features(self, table: LabeledTable) -> LabeledTable:
        rows = self._with_target(table.X, table.y.array)
        return replace(table, X=self.builder.transform(rows))

    def _kept_rows(
        self, given: LabeledTable, cells: Cells, kept: np.ndarray, called: str = "rows"
    ) -> LabeledTable:
        targets = {self._target, *self._more_targets.values()}
        X = pd.DataFrame({name: values for name, values in cells.items() if name not in targets})
        y: Any = self._cleaned_target(given.y, cells)
        if given.more_targets is not None:
            more = given.more_targets.items()
            y = y.to_frame().assign(
                **{k: cells.get(self._more_targets.get(k, ""), v).array for k, v in more}
            )
        if kept.all() and y is given.y:
            return replace(given, X=X)
        rows = np.flatnonzero(kept)
        return labeled_table(
            *(take(part, rows) for part in (X, y, *given.row_terms)), called=called
        )

    def _cleaned_target(self, y: pd.Series, cells: Cells) -> pd.Series:
        """``y`` as the cleaned ``cells`` have it. Ordered classes stay classes."""
        cleaned = pd.Series(cells[self._target].array, y.index, name=y.name)
        category_map = self.cleaner.state_.category_maps.get(self._target)
        if category_map is None:
            return cleaned if self._target in self.cleaner.state_.placeholders else y
        is_numeric = y.dtype.kind in "iuf" and category_map.column.numeric
        if category_map.is_ordered:
            levels = category_map.column.labels() if is_numeric else list(category_map.levels)
            codes = cleaned.fillna(-1).to_numpy(np.int64)
            return pd.Series(pd.Categorical.from_codes(codes, levels, True), y.index, name=y.name)
        if cleaned.astype(object).equals(y.astype(object)):
            return y
        return pd.to_numeric(cleaned.astype(object)) if is_numeric else cleaned


def _with_column(X: pd.DataFrame, name: str, values: Any) -> pd.DataFrame:
    # ``assign`` would warn of a frame whose columns the user added one at a time.
    column = pd.DataFrame({name: values}, index=X.index)
    joined = pd.concat([X.drop(columns=name, errors="ignore"), column], axis=1)
    joined.attrs = X.attrs
    return joined


def _column_of(X: pd.DataFrame, values: Any, role: str) -> str:
    """The name of the column of ``X`` that holds ``values``."""
    if (name := getattr(values, "name", None)) in X.columns:
        return str(name)
    for name in X.columns:
        if np.array_equal(X[name].to_numpy(), to_numpy(values)):
            return str(name)
    raise InputError(
        f"A forecast reads the {role} of new rows from their table, so {role} must be one of the "
        "columns of X."
    )


def _free_name(name: Any, taken: pd.Index) -> str:
    name = name if isinstance(name, str) else "target"
    while name in taken:
        name += "_"
    return name
