"""Building the features that a user declares, and dropping the columns that are of no use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from torchml.base.estimators.state import fitted_state
from torchml.core.errors import InputError, check_choice, check_integer, check_number, listing
from torchml.core.vectors import as_vector
from torchml.preprocess.cells import Cells, read_cells, without_levels
from torchml.preprocess.cleaning.identifiers import is_constant, is_identifier
from torchml.preprocess.expressions import Expression, columns_in, evaluate
from torchml.preprocess.features.forecast import STEPS_AHEAD, Forecast, find_hour, find_series
from torchml.preprocess.features.lags import LagFeature, Lags
from torchml.preprocess.features.periods import CYCLES, DATE_PARTS, Period
from torchml.preprocess.features.pooling import Pool
from torchml.preprocess.formulas import Parser
from torchml.preprocess.frame_transformer import FrameState, FrameTransformer, frame_to_fit
from torchml.preprocess.log import Log
from torchml.preprocess.options import as_list, by_column, resolve_names
from torchml.table.schema import Column, Schema

_MAX_LAG = 100_000  # bounds the history that a model keeps for each series


@fitted_state
class FeatureBuilderState(FrameState):
    """The features that a ``FeatureBuilder`` builds, in the order in which it builds them."""

    periods: tuple[Period, ...]
    lags: Lags | None
    formulas: dict[str, Expression]  # by the name of the new column, with the indicators
    pools: dict[str, Pool]
    kept: tuple[str, ...]  # the input columns that are passed on
    added: tuple[str, ...]

    @property
    def output_names(self) -> list[str]:
        return [*self.kept, *self.added]

    @property
    def is_identity(self) -> bool:
        """Whether the output is just the input."""
        return not self.pools and self.output_names == self.names

    def apply(self, cells: Cells) -> Cells:
        cells, index = dict(cells), next(iter(cells.values())).index

        def add(new: dict[str, np.ndarray]) -> None:
            cells.update((name, pd.Series(values, index)) for name, values in new.items())

        for period in self.periods:
            add(period.apply(cells[period.column.name]))
        add(self.lags.apply(cells) if self.lags else {})
        for name, expression in self.formulas.items():
            add({name: evaluate(expression, cells)})
        cells.update((name, pool.apply(cells[name])) for name, pool in self.pools.items())
        return {name: cells[name] for name in self.output_names}


class FeatureBuilder(FrameTransformer):
    """Adds the features that are declared to a table, and drops IDs and constant columns.

    Formulas and conditions are parsed, never run. They take columns (in backticks if they have
    spaces or signs), numbers, quoted text, ``+ - * /``, comparisons, ``in [a, b]``,
    ``is missing``, ``and``, ``or`` and ``not``. Dates count in days. A result that is unknown or
    infinite is missing. Each may use the features that come before it in this list.
    The output is the columns that were kept, and then the new ones. ``y`` is used for its own
    lags alone.

    Parameters
    ----------
    dates : dict, default=None
        For some date columns, parts among "year", "quarter", "month", "day", "dayofyear",
        "weekday", "weekend", "hour" and "minute".
    cycles : dict, default=None
        A sine and a cosine: for a column of numbers its period, such as 24; for dates some of
        "year", "week" and "day".
    lags : dict, default=None
        For some columns, or for ``y`` by its name, how many steps of time back to take their
        values; or how many distinct times, if those have no regular step. New rows get them from
        the history that ``fit`` keeps, and from earlier rows of their table.
    rolling : dict, default=None
        Like ``lags``, but the mean over so many earlier steps.
    time : str, default=None
        The column of dates or numbers that orders the rows. ``lags`` and ``rolling`` need it.
    series : str or list of str, default=None
        The columns that tell several series apart, so that lags stay within each.
    horizon : int, default=None
        Build the features of a forecast of ``y`` for up to so many steps: its latest values, its
        seasons and its trend. No lag or mean then knows what follows the forecast's origin.
    log_shift : float, default=None
        With ``horizon``, build them from ``log(y + log_shift)``, for a model of that logarithm.
    formulas : dict, default=None
        New columns, such as ``{"age": "sold - built"}``.
    indicators : dict, default=None
        New columns of 0 and 1, such as ``{"family": "beds >= 3 and baths >= 2"}``.
    pool : True, list of str or dict, default=None
        The columns whose levels under ``min_rows`` become "Other", as unseen ones do. A dict
        gives a column its own number of rows, or new levels with lists of their members.
    min_rows : int, default=50
        The fewest rows that a level needs to escape ``pool``.
    drop : list of str, default=None
        Columns to drop, once the features have been built from them.
    keep : list of str, default=None
        Columns that ``drop_useless`` must leave.
    drop_useless : bool, default=True
        Whether to drop IDs, row numbers and constant columns.

    Attributes
    ----------
    log_ : DataFrame
        What was built, dropped or pooled, with the columns ``step``, ``column``, ``rows`` and
        ``message``.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if all were text.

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

    state_: FeatureBuilderState

    def __init__(
        self,
        *,
        dates: Mapping[str, Sequence[str]] | None = None,
        cycles: Mapping[str, float | Sequence[str | float]] | None = None,
        lags: Mapping[str, int | Sequence[int]] | None = None,
        rolling: Mapping[str, int | Sequence[int]] | None = None,
        time: str | None = None,
        series: str | Sequence[str] | None = None,
        horizon: int | None = None,
        log_shift: float | None = None,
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
        self.horizon = horizon
        self.log_shift = log_shift
        self.formulas = formulas
        self.indicators = indicators
        self.pool = pool
        self.min_rows = min_rows
        self.drop = drop
        self.keep = keep
        self.drop_useless = drop_useless

    @property
    def looks_back(self) -> bool:
        """Whether any feature comes from earlier rows."""
        return bool(self.lags or self.rolling) or self.horizon is not None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the table ``X``, without building its features."""
        self._learn(X, y, slice(None))
        return self

    def fit_columns(
        self, X: Any, y: Any = None, count_rows: np.ndarray | slice = slice(None),
        held_out: Sequence[np.ndarray] = (),
    ) -> Cells:  # fmt: skip
        """Fit, and return the output as a dict of columns that may share memory with ``X``.

        Parameters
        ----------
        count_rows : ndarray of int or slice, default=slice(None)
            The rows, such as the training rows, on which ``pool`` counts each level and a
            forecast finds its seasons.
        held_out : list of ndarray of int, default=()
            The rows of each period that will be scored. None is forecast from before its period.
        """
        cells = self._learn(X, y, count_rows, held_out)
        return self.state_.apply(cells)

    def _learn(
        self, X: Any, y: Any, count_rows: np.ndarray | slice, held_out: Sequence[np.ndarray] = ()
    ) -> Cells:
        """Set the state, and return the columns that the features are built from."""
        (frame, inputs), log = frame_to_fit(X), Log()
        schema = Schema.learn(frame)
        cells, columns = read_cells(frame, schema.columns), {c.name: c for c in schema.columns}
        periods, lags = self._learn_periods(columns), self._learn_lags(columns, cells, y)
        lags = lags and lags.fitted(cells, count_rows, held_out)
        periods = list(dict.fromkeys([*periods, *(lags.calendar if lags else ())]))
        new = _NewColumns(columns, len(frame), log)
        for period in periods:
            new.add(period.names, f"from {period.column.name!r}")
        names = [feature.name for feature in lags.features] if lags else []
        if lags and lags.forecast:
            each = f" of each {listing(lags.series_columns)}" if lags.series else ""
            new.add([*names, STEPS_AHEAD], f"from the known past{each}")
        else:
            for name in names:
                new.add([name], "from earlier rows only")
        formulas = self._learn_formulas(new, getattr(y, "name", None), log)
        kept = self._learn_kept(schema.names, cells, len(new.names), log)
        if lags and lags.forecast:  # a tree would learn each date by heart
            kept = [name for name in kept if name != lags.time.name]
        pools = {
            name: Pool.learn(cells[name].rename(name), rule, count_rows, log)
            for name, rule in self._pool_rules(columns).items()
            if name in kept
        }
        needed = {*kept, *(period.column.name for period in periods)}
        needed.update(name for formula in formulas.values() for name in columns_in(formula))
        needed.update(
            filter(None, [lags.time.name, lags.hour, *lags.series_columns]) if lags else ()
        )
        read = (without_levels(column) for column in schema.columns if column.name in needed)
        sources = lags.sources if lags else []
        self.state_ = FeatureBuilderState(
            **inputs,
            schema=replace(schema, columns=tuple(read)),
            optional=tuple(Column(name, "number") for name in sources if name not in needed),
            log=tuple(log.entries),
            periods=tuple(periods),
            lags=lags,
            formulas=formulas,
            pools=pools,
            kept=tuple(kept),
            added=tuple(new.names),
        )
        return cells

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
        """The lags and rolling means. A named ``y`` is added to ``cells``, as a source."""
        if self.log_shift is not None:
            check_number("log_shift", self.log_shift, 0)
            if self.horizon is None:
                raise InputError("log_shift has no effect without a horizon.")
        if not self.looks_back:
            if self.series is not None:
                raise InputError(
                    "series keeps lags apart, so give lags or rolling, or leave it out."
                )
            return None
        if self.time is None:
            what = "A forecast needs" if self.horizon else "Lags and rolling means need"
            raise InputError(f"{what} the column of times: give --time (time in Python).")
        (time,) = resolve_names("time", self.time, columns)
        series = resolve_names("series", self.series, columns)
        if columns[time].kind not in ("number", "date"):
            raise InputError(f"The time column {time!r} must hold dates or numbers.")
        sources, target = dict(columns), getattr(y, "name", None)
        if isinstance(target, str) and target not in columns:
            values = as_vector("y", y, len(cells[time]))
            cells[target] = pd.Series(values, cells[time].index, name=target)
            sources[target] = Column.learn(target, cells[target])
        features = []
        for kind, option in {"lag": "lags", "mean": "rolling"}.items():
            for name, lengths in by_column(option, getattr(self, option), sources).items():
                if sources[name].kind != "number":
                    raise InputError(f"{option}: Column {name!r} does not hold numbers.")
                for length in as_list(lengths):
                    check_integer(f"{option} of {name!r}", length, 1, _MAX_LAG)
                    features.append(LagFeature(name, kind, int(length)))
        forecast, hour = None, None
        if self.horizon is not None:
            check_integer("horizon", self.horizon, 1, _MAX_LAG)
            if target in columns or target not in sources or sources[target].kind != "number":
                raise InputError("A forecast needs a y of numbers, with a name of its own.")
            forecast = Forecast(str(target), int(self.horizon), self.log_shift)
            hour = find_hour({k: cells[k] for k in columns if k not in series}, columns[time])
            series = series or list(find_series(cells, time, hour, forecast.target))
        if not (features or forecast):
            return None
        return Lags(tuple(features), columns[time], tuple(series), forecast=forecast, hour=hour)

    def _learn_formulas(self, new: "_NewColumns", target: Any, log: Log) -> dict[str, Expression]:
        formulas, parser = {}, Parser(new.usable, target)
        for option in ("formulas", "indicators"):
            if not isinstance(given := getattr(self, option) or {}, Mapping):
                raise InputError(f"{option} takes each new column's name with its formula.")
            for name, text in given.items():
                formulas[name] = parser.parse(f"The feature {name!r}", text, option == "indicators")
                new.add([name], f"as {text}")
        log.entries += parser.log.entries
        return formulas

    def _learn_kept(self, names: list[str], cells: Cells, added: int, log: Log) -> list[str]:
        """The input columns that are not dropped. Useless ones stay if nothing else would."""
        reasons = dict.fromkeys(resolve_names("drop", self.drop, names), "as asked")
        keep = resolve_names("keep", self.keep, names)
        for name in (name for name in keep if name in reasons):
            raise InputError(f"Column {name!r} is to be both kept and dropped.")
        safe = {*keep, *reasons, *resolve_names("time", self.time, names), *self._pool_names(names)}
        useless = {}
        for name in (name for name in names if self.drop_useless and name not in safe):
            if is_constant(cells[name]):
                useless[name] = "which is the same in every row"
            elif is_identifier(cells[name]):
                useless[name] = "which is an ID"
        if len(reasons) + len(useless) < len(names) + added:
            reasons |= useless
        elif not useless:
            raise InputError("No columns are left to predict the target from.")
        for name in (name for name in names if name in reasons):
            log.add("drop column", name, len(cells[name]), f"Dropped {name!r}, {reasons[name]}.")
        return [name for name in names if name not in reasons]

    def _pool_names(self, names: Collection[str]) -> list[str]:
        return [] if isinstance(self.pool, bool) else resolve_names("pool", self.pool, names)

    def _pool_rules(self, columns: dict[str, Column]) -> dict[str, Any]:
        check_integer("min_rows", self.min_rows, 1)
        if self.pool is True:
            return {name: self.min_rows for name in columns if columns[name].kind == "category"}
        if not isinstance(self.pool, Mapping):
            return dict.fromkeys(self._pool_names(columns), self.min_rows)
        rules = by_column("pool", self.pool, columns)
        return {name: self.min_rows if rule is True else rule for name, rule in rules.items()}


class _NewColumns:
    """The columns that have been declared so far, which later formulas may use."""

    def __init__(self, inputs: dict[str, Column], rows: int, log: Log) -> None:
        self.usable, self._rows, self._log = dict(inputs), rows, log
        self.names: list[str] = []

    def add(self, names: list[str], how: str) -> None:
        for name in names:
            if not isinstance(name, str) or name in self.usable:
                raise InputError(f"The new column {name!r} needs a name that no other column has.")
            self.usable[name] = Column(name, "number")
        self.names += names
        self._log.add("feature", names[0], self._rows, f"Built {listing(names)} {how}.")
