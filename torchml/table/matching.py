"""Finding the columns of a schema in a file."""

from collections.abc import Collection, Sequence

from torchml.core.errors import InputError, listing
from torchml.table.cells import Cells, is_blank
from torchml.table.column_names import candidates, locate
from torchml.table.formats.headers import NO_HEADER, are_positional
from torchml.table.schema import Schema


def by_number(name: str, names: Collection[str]) -> str:
    """A column that has no name can be given by its number alone."""
    return f"column {name}" if name not in names and f"column {name}" in names else name


def layout_of(cells: Cells) -> list[str]:
    """The names of the columns, less those that separators at the ends of lines make."""
    names = list(cells.columns)
    while len(names) > 1 and names[-1] in cells.unnamed and is_blank(cells.columns[names[-1]]):
        names.pop()
    return names


def match_columns(
    cells: Cells, schema: Schema, keep: Sequence[str] = (), optional: Sequence[str] = ()
) -> dict[str, str]:
    """The file's name for each of the schema's columns, and for those ``keep`` and ``optional``.

    Optional columns that it lacks are left out, and so are any in a file of records.
    """
    actual, names = list(cells.columns), _names(cells, schema, keep)
    present = [n for n, at in zip(schema.names, candidates(schema.names, names), strict=True) if at]
    wanted = present if cells.from_records and present else schema.names
    try:
        indices = dict(zip(wanted, locate(wanted, names, are_features=True), strict=True))
    except InputError as error:
        may_lack_header = cells.separator and not cells.is_headless and not present
        raise InputError(f"{error} {NO_HEADER}" if may_lack_header else str(error)) from None
    for name, at in zip(optional, candidates(optional, names), strict=True):
        indices |= {name: at[0]} if len(at) == 1 else {}
    for name in (name for name in keep if name not in indices):
        own = by_number(name, actual)
        if at := candidates([own], actual)[0]:
            indices[name] = at[0]
        elif not cells.from_records:
            indices[name] = locate([name], names if cells.is_headless else actual)[0]
    return {name: actual[index] for name, index in indices.items()}


def _names(cells: Cells, schema: Schema, keep: Sequence[str]) -> list[str]:
    """What the schema would call each column of the file."""
    actual, layout = list(cells.columns), layout_of(cells)
    if cells.is_headless:
        return _names_at_fit(schema, [len(actual), len(layout)]) or actual
    if schema.named or sorted(layout) == sorted(schema.names):
        return actual
    kept = set(locate(keep, actual)) if len(layout) > len(schema.columns) else set()
    in_order = iter(_names_at_fit(schema, [len(layout) - len(kept)]))
    return ["" if index in kept else next(in_order) for index in range(len(layout))]


def _names_at_fit(schema: Schema, widths: list[int]) -> list[str]:
    """What the columns of a file without names were called at fit, judged by their number."""
    untargeted = [name for name in schema.layout if name != schema.target]
    layouts = [list(schema.layout), untargeted, schema.names]
    layouts = [names for names in layouts if set(names) >= set(schema.names)]
    for width in widths:
        for names in layouts:
            if len(names) == width:
                return names
    if are_positional(schema.names) and not schema.layout:
        return []
    counts = " or ".join(map(str, sorted({len(names) for names in layouts})))
    raise InputError(
        f"Its {widths[-1]} columns go by their order, but {counts} are expected: "
        f"{listing(layouts[0])}. Give it those columns, or a header."
    )
