"""Reading the parameters that name columns."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from torchml.core.errors import InputError
from torchml.table.column_names import locate


def resolve_names(option: str, wanted: Any, names: Iterable[str]) -> list[str]:
    """The columns that the value of ``option`` names, as the table spells them."""
    if wanted is None:
        return []
    wanted, names = [wanted] if isinstance(wanted, str) else wanted, list(names)
    if not isinstance(wanted, Collection) or not all(isinstance(name, str) for name in wanted):
        raise InputError(f"{option} takes names of columns, not {wanted!r}.")
    try:
        return [names[index] for index in locate(list(wanted), names)]
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def by_column(option: str, given: Any, names: Iterable[str]) -> dict[str, Any]:
    """The value of an ``option`` that holds a setting for each of some columns."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{option} takes a setting for each column by its name, not {given!r}.")
    return dict(zip(resolve_names(option, given, names), (given or {}).values(), strict=True))


def as_list(value: Any) -> list[Any]:
    """One value, or several, as a list."""
    is_one = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return [value] if is_one else list(value)
