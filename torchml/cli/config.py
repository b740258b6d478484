"""The TOML file that declares cleaning, features and models' options. Nothing in it is run."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from torchml.auto.search.families import FAMILIES
from torchml.cli.loading import LoadedTable, Roles, load_table
from torchml.core.errors import InputError, check_choice, listing, suggestion
from torchml.preprocess.cleaning.cleaner import KINDS, TableCleaner
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.options import as_list
from torchml.table.column_names import locate
from torchml.table.sources import Source

_LARGEST = 2**22
_NAMES, _TABLE = (list, str), (dict,)
_FOR_CLEANER = dict.fromkeys(["kinds", "orders", "missing", "merge"], _TABLE)
_FOR_ROWS = {"keep": _NAMES, "drop_duplicates": (bool,), "drop_outliers": (*_NAMES, bool)}
_FOR_BUILDER = {
    **dict.fromkeys(["dates", "cycles", "lags", "rolling", "formulas", "indicators"], _TABLE),
    **{"series": (str,), "pool": (dict, list, bool), "min_rows": (int,), "keep": _NAMES},
}
_KEYS = (
    {"drop": _NAMES, "rows": _TABLE, "models": _TABLE, "as_written": (*_NAMES, bool)}
    | _FOR_CLEANER
    | _FOR_BUILDER
)
_CALLED = {dict: "a table", list: "a list", str: "text", bool: "true or false", int: "a number"}


@dataclass(frozen=True)
class Preparation:
    """The options that say how to prepare a table."""

    config: Path | None
    clean: bool
    drop_duplicates: bool
    drop_outliers: list[str]
    is_forecast: bool = False
    series: str | None = None  # the column that tells a forecast's series apart

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return _read_config(self.config) if self.config else {}

    def models(self, names: Any) -> Any:
        """``AutoModel``'s ``models``: the families ``names``, or else those that have options."""
        if not (options := self._settings.get("models")):
            return names
        if names and "all" not in names and (unused := options.keys() - set(names)):
            raise InputError(
                f"--config has options for {listing(unused)}, which --models leaves out."
            )
        return dict.fromkeys(names or ()) | options

    def load(
        self, source: Source | str, roles: Roles, task: str | None, log: Console,
        loader: Callable[..., LoadedTable] = load_table,
    ) -> tuple[LoadedTable, dict[str, Any]]:  # fmt: skip
        """The table, and ``AutoModel``'s ``clean`` and ``features`` for its features."""
        settings = {key: value for key, value in self._settings.items() if key != "models"}
        roles = replace(roles, drop=[*roles.drop, *as_list(settings.pop("drop", []))])
        kinds, is_building = (
            settings.get("kinds"),
            bool(settings or self.drop_outliers or self.is_forecast),
        )
        loaded = loader(source, roles, task, log, kinds, keep_dropped=is_building)
        return loaded, self._options(settings, loaded)

    def _options(self, settings: dict[str, Any], loaded: LoadedTable) -> dict[str, Any]:
        rows, roles = settings.get("rows", {}), loaded.roles
        outlying = rows.get("drop_outliers") or []
        cleaning: dict[str, Any] = {
            key: settings[key] for key in _FOR_CLEANER if key in settings
        } | {
            "as_written": not self.clean or settings.get("as_written", False),
            "keep_rows": rows.get("keep"),
            "drop_duplicates": self.drop_duplicates or rows.get("drop_duplicates", False),
            "drop_outliers": outlying is True or [*as_list(outlying), *self.drop_outliers],
        }
        building = {key: settings[key] for key in _FOR_BUILDER if key in settings}
        has_lags = "lags" in settings or "rolling" in settings or self.is_forecast
        # A column that is no feature is still read if a step may be made from it.
        building |= {"series": self.series} if self.series else {}
        said = _text([*cleaning.values(), *building.values(), roles.time if has_lags else ""])
        unused = dict.fromkeys(
            filter(None, [*roles.drop, roles.group, roles.weight, roles.exposure])
        )
        sources = [name for name in unused if name in loaded.frame and _mentions(said, name)]
        builder = FeatureBuilder(**building, drop=sources, drop_useless=self.clean)
        return {"clean": TableCleaner(**cleaning), "features": builder}


@dataclass(frozen=True)
class SavedPreparation:
    """The preparation that a fitted ``AutoModel`` had, in place of the options'."""

    fitted: Any
    config: None = None

    def models(self, names: Any) -> Any:
        return names

    def load(
        self, source: Source | str, roles: Roles, task: str | None, log: Console,
        loader: Callable[..., LoadedTable] = load_table,
    ) -> tuple[LoadedTable, dict[str, Any]]:  # fmt: skip
        """The table with only the columns that the model was given, and its own steps."""
        clean, features = self.fitted.clean, self.fitted.features
        features = features or FeatureBuilder()
        loaded = loader(source, roles, task, log, getattr(clean, "kinds", None), keep_dropped=True)
        names = list(loaded.frame.columns)
        given = {names[index] for index in locate(list(self.fitted.feature_names_in_), names)}
        roles = replace(loaded.roles, drop=[name for name in names if name not in given])
        return replace(loaded, roles=roles), {"clean": clean, "features": features}


def inputs(loaded: LoadedTable, builder: FeatureBuilder) -> pd.DataFrame:
    """The features, and the columns that are dropped once the steps have used them."""
    wanted = {*loaded.roles.features(loaded.frame).columns, *(builder.drop or ())}
    return loaded.frame[[name for name in loaded.frame.columns if name in wanted]]


def _text(value: Any) -> str:
    """All the text in ``value``, a line for each piece."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    return value.casefold() if isinstance(value, str) else ""


def _mentions(text: str, name: str) -> bool:
    """Whether ``text`` has ``name`` as a whole word, but for case, spaces and underscores."""
    letters = map(re.escape, re.sub(r"[\s_]", "", name.casefold()))
    return bool(re.search(r"(?<!\w)_*" + r"[\s_]*".join(letters) + r"_*(?!\w)", text))


def _read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST + 1)
        if len(content) > _LARGEST:
            raise InputError(f"It is larger than the limit of {_LARGEST // 2**20} MiB.")
        settings = tomllib.loads(content.decode("utf-8-sig"))
        _check(settings, _KEYS, "")
        _check(settings.get("rows", {}), _FOR_ROWS, "rows.")
        _check(settings.get("models", {}), dict.fromkeys(FAMILIES, _TABLE), "models.")
        for name, kind in settings.get("kinds", {}).items():
            check_choice(f"kind of {name!r}:", kind, KINDS)
        if not all(isinstance(name, str) for name in as_list(settings.get("drop", []))):
            raise InputError("drop takes names of columns, in quotes.")
    except InputError as error:
        raise InputError(f"--config {path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"--config {path} is not TOML in UTF-8: {error}.") from None
    return settings


def _check(settings: dict[str, Any], known: dict[str, Any], prefix: str) -> None:
    for key, value in settings.items():
        if key not in known:
            is_top = prefix and key in _KEYS
            hint = "It goes above the first [table]." if is_top else suggestion(key, known)
            raise InputError(f"Unknown setting {prefix + key!r}. {hint}")
        if not isinstance(value, known[key]):
            kinds = " or ".join(_CALLED[kind] for kind in known[key])
            raise InputError(f"{prefix}{key} takes {kinds}, not {value!r}.")
