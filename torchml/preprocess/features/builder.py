"""Building the features that a user declares, and dropping the columns that are of no use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.core.errors import InputError, check_choice, check_integer, check_number, listing
from torchml.core.vectors import as_vector
from torchml.preprocess.cleaning.identifiers import is_constant, is_identifier
from torchml.preprocess.features.lags import Lags, Step, step_name
from torchml.preprocess.features.periods import CYCLES, DATE_PARTS, Period
from torchml.preprocess.features.pooling import Pool
from torchml.preprocess.formulas import Parser, Term, columns_in, evaluate
from torchml.preprocess.frames import (
    Cells,
    FrameStep,
    as_list,
    by_column,
    cells_of,
    resolve_names,
    without_levels,
)
from torchml.table.schema import Column, Schema

_LONGEST_LAG = 100_000


class FeatureBuilder(FrameStep):
    """Adds the features that are declared to a table, and drops IDs and constant columns.

    Formulas and conditions are parsed, never run. They take columns (in backticks if they have
    spaces or signs), numbers, quoted text, ``+ - * /``, comparisons, ``in [a, b]``,
    ``is missing``, ``and``, ``or`` and ``not``. Dates count in days. A result that is unknown or
    infinite is missing. Each may use the features that come before it in this list.

    Parameters
    ----------
    dates : dict, optional
        For some date columns, parts among year, quarter, month, day, dayofyear, weekday,
        weekend, hour and minute.
    cycles : dict, optional
        A sine and a cosine: for a column of numbers its period, such as 24; for dates some of
        "year", "week" and "day".
    lags, rolling : dict, optional
        For some columns, or for ``y`` by its name: their values so many times back; their means
        over so many earlier times. New rows get them from the history that ``fit`` keeps, and
        from the earlier rows that come with them.
    time, series : str, optional
        The column that orders the rows for lags, and one that tells several series apart.
    formulas : dict, optional
        New columns, such as ``{"age": "sold - built"}``.
    indicators : dict, optional
        New columns of 0 and 1, such as ``{"family": "beds >= 3 and baths >= 2"}``.
    pool : True, list of names or dict, optional
        The columns whose classes under ``min_rows`` become "Other", as unseen ones do. A dict
        gives a column its own number of rows, or new classes with lists of their members.
    min_rows : int
    drop, keep : list of names, optional
        Columns to drop, once features have been built from them; columns never to drop.
    drop_useless : bool
        Drop IDs, row numbers and constant columns.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"area": [50, 90], "rooms": [2, 4], "roof": ["tile", "slate"]})
    >>> FeatureBuilder(
    ...     formulas={"room size": "area / rooms"},
    ...     indicators={"roomy": "`room size` > 23 and roof == 'tile'"},
    ...     drop=["roof"],
    ... ).fit_transform(frame)
       area  rooms  room size  roomy
    0    50      2       25.0    1.0
    1    90      4       22.5    0.0
    """

    def __init__(
        self,
        *,
        dates: Mapping[str, Sequence[str]] | None = None,
        cycles: Mapping[str, float | Sequence[str | float]] | None = None,
        lags: Mapping[str, int | Sequence[int]] | None = None,
        rolling: Mapping[str, int | Sequence[int]] | None = None,
        time: str | None = None,
        series: str | None = None,
        formulas: Mapping[str, str] | None = None,
        indicators: Mapping[str, str] | None = None,
        pool: Mapping[str, Any] | Collection[str] | bool | None = None,
        min_rows: int = 50,
        drop: Collection[str] | None = None,
        keep: Collection[str] | None = None,
        drop_useless: bool = True,
    ) -> None:
        self.dates = dates
        self.cycles = cycles
        self.lags = lags
        self.rolling = rolling
        self.time = time
        self.series = series
        self.formulas = formulas
        self.indicators = indicators
        self.pool = pool
        self.min_rows = min_rows
        self.drop = drop
        self.keep = keep
        self.drop_useless = drop_useless

    def fit(self, X: Any, y: Any = None) -> Self:
        """``y`` is used for its own lags alone."""
        self._fit(X, y)
        return self

    def transform(self, X: Any) -> Any:
        """The columns that were kept, and then the new ones."""
        return self._finished(self._built(self._cells(X)), X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self._finished(self._built(self._fit(X, y)), X)

    def _fit(self, X: Any, y: Any, counted: np.ndarray | slice = slice(None)) -> Cells:
        """Returns the table's columns. Only the rows ``counted`` say which classes are sparse."""
        with self._attempt():
            return self._learn(self._begin(X), y, counted)

    def _learn(self, frame: pd.DataFrame, y: Any, counted: np.ndarray | slice) -> Cells:
        schema = Schema.learn(frame)
        cells, columns = cells_of(frame, schema), {c.name: c for c in schema.columns}
        self._periods = self._learn_periods(columns)
        self._lags = self._learn_lags(columns, cells, y)
        self._new: list[str] = []
        usable = dict(columns)
        for period in self._periods:
            self._add(period.names, period.description, usable, len(frame))
        for step in self._lags.steps if self._lags else ():
            self._add([step_name(step)], "from earlier rows only", usable, len(frame))
        self._terms = self._learn_terms(usable, len(frame), getattr(y, "name", None))
        self._kept = self._learn_kept(cells)
        self._pools = {
            name: Pool.learn(cells[name].rename(name), rule, counted, self._log)
            for name, rule in self._pool_rules(columns).items()
            if name in self._kept
        }
        needed = {*self._kept, *(period.column.name for period in self._periods)}
        needed.update(name for term in self._terms.values() for name in columns_in(term))
        if self._lags:
            needed.update(filter(None, [self._lags.time.name, self._lags.series]))
            sources = (name for name in self._lags.sources if name not in needed)
            self._optional = tuple(Column(name, "number") for name in sources)
        read = (without_levels(column) for column in schema.columns if column.name in needed)
        self._schema = replace(schema, columns=tuple(read))
        return cells

    def _add(self, names: list[str], how: str, usable: dict[str, Column], rows: int) -> None:
        for name in names:
            if not isinstance(name, str) or name in usable:
                raise InputError(f"The new column {name!r} needs a name that no other column has.")
            usable[name] = Column(name, "number")
        self._new += names
        self._log("feature", names[0], rows, f"Built {listing(names)} {how}.")

    def _learn_periods(self, columns: dict[str, Column]) -> list[Period]:
        periods = []
        for name, parts in by_column("dates", self.dates, columns).items():
            if columns[name].kind != "date":
                raise InputError(f"dates: Column {name!r} does not hold dates.")
            for part in as_list(parts):
                check_choice("date part", part, DATE_PARTS)
                periods.append(Period(columns[name], part, False))
        for name, lengths in by_column("cycles", self.cycles, columns).items():
            if columns[name].kind not in ("number", "date"):
                raise InputError(f"cycles: Column {name!r} holds neither numbers nor dates.")
            for length in as_list(lengths):
                if columns[name].kind == "date":
                    check_choice(f"cycle of {name!r}:", length, CYCLES)
                else:
                    check_number(f"The cycle of {name!r}", length, 0, ends="()")
                period = float(length) if isinstance(length, Real) else length
                periods.append(Period(columns[name], period, True))
        return periods

    def _learn_lags(self, columns: dict[str, Column], cells: Cells, y: Any) -> Lags | None:
        if not (self.lags or self.rolling):
            return None
        if self.time is None:
            raise InputError("Lags and rolling means need the column of times: give --time.")
        (time,), series = (
            resolve_names("time", self.time, columns),
            resolve_names("series", self.series, columns),
        )
        if columns[time].kind not in ("number", "date"):
            raise InputError(f"The time column {time!r} must hold dates or numbers.")
        sources, target = dict(columns), getattr(y, "name", None)
        if isinstance(target, str) and target not in columns:
            values = as_vector("y", y, len(cells[time]))
            cells[target] = pd.Series(values, cells[time].index, name=target)
            sources[target] = Column.learn(target, cells[target])
        steps: list[Step] = []
        for kind, option in {"lag": "lags", "mean": "rolling"}.items():
            for name, backs in by_column(option, getattr(self, option), sources).items():
                if sources[name].kind != "number":
                    raise InputError(f"{option}: Column {name!r} does not hold numbers.")
                for back in as_list(backs):
                    check_integer(f"{option} of {name!r}", back, 1, _LONGEST_LAG)
                    steps.append((name, kind, int(back)))
        return Lags.learn(steps, columns[time], next(iter(series), None), cells) if steps else None

    def _learn_terms(self, usable: dict[str, Column], rows: int, target: Any) -> dict[str, Term]:
        terms, parser = {}, Parser(usable, target)
        for option in ("formulas", "indicators"):
            if not isinstance(given := getattr(self, option) or {}, Mapping):
                raise InputError(f"{option} takes each new column's name with its formula.")
            for name, text in given.items():
                terms[name] = parser.parse(f"The feature {name!r}", text, option == "indicators")
                self._add([name], f"as {text}", usable, rows)
        for name, doubt in parser.doubts:
            self._log("doubt", name, 0, doubt)
        return terms

    def _learn_kept(self, cells: Cells) -> list[str]:
        names = self._names
        reasons = dict.fromkeys(resolve_names("drop", self.drop, names), "as asked")
        keep = resolve_names("keep", self.keep, names)
        for name in (name for name in keep if name in reasons):
            raise InputError(f"Column {name!r} is to be both kept and dropped.")
        safe = {*keep, *reasons, *resolve_names("time", self.time, names), *self._pool_names()}
        useless = {}
        for name in (name for name in names if self.drop_useless and name not in safe):
            if is_constant(cells[name]):
                useless[name] = "which is the same in every row"
            elif is_identifier(cells[name]):
                useless[name] = "which is an ID"
        if len(reasons) + len(useless) < len(names) + len(self._new):
            reasons |= useless
        elif not useless:
            raise InputError("No columns are left to predict the target from.")
        for name in (name for name in names if name in reasons):
            self._log("drop column", name, len(cells[name]), f"Dropped {name!r}, {reasons[name]}.")
        return [name for name in names if name not in reasons]

    def _pool_names(self) -> list[str]:
        return [] if isinstance(self.pool, bool) else resolve_names("pool", self.pool, self._names)

    def _pool_rules(self, columns: dict[str, Column]) -> dict[str, Any]:
        check_integer("min_rows", self.min_rows, 1)
        if self.pool is True:
            return {name: self.min_rows for name in columns if columns[name].kind == "category"}
        if not isinstance(self.pool, Mapping):
            return dict.fromkeys(self._pool_names(), self.min_rows)
        rules = by_column("pool", self.pool, columns)
        return {name: self.min_rows if rule is True else rule for name, rule in rules.items()}

    def _built(self, cells: Cells) -> Cells:
        cells, index = dict(cells), next(iter(cells.values())).index

        def add(new: dict[str, np.ndarray]) -> None:
            cells.update((name, pd.Series(values, index)) for name, values in new.items())

        for period in self._periods:
            add(period.apply(cells[period.column.name]))
        add(self._lags.apply(cells) if self._lags else {})
        for name, term in self._terms.items():
            add({name: evaluate(term, cells)})
        cells.update((name, pool.apply(cells[name])) for name, pool in self._pools.items())
        return {name: cells[name] for name in self._output_names()}

    def _output_names(self) -> list[str]:
        return self._kept + self._new

    def _changes_nothing(self) -> bool:
        return not self._pools and self._output_names() == self._names
