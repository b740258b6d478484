"""The rules that hold for the arguments of every command."""

from collections import Counter
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from torchml.core.errors import InputError, printable
from torchml.table.sources import Source


class StrictCommand(TyperCommand):
    """A command that refuses arguments which would be ignored, or taken for what they are not."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(order).items():
            if count > 1 and not option.multiple:
                ctx.fail(f"{option.opts[0]} was given {count} times, but can be given only once.")
        if isinstance(files := values.get("files"), tuple) and len(files) > 1:
            # A pattern that is expanded after an option spills over into the FILEs.
            starts = (at for at, word in enumerate(args) if word == files[0])
            start = next((at for at in starts if tuple(args[at : at + len(files)]) == files), None)
            if start is None or "--test-file" in args[:start][-2:-1]:
                ctx.fail(
                    printable(
                        f"Cannot tell whether these are one table: {', '.join(files)}. Give FILEs "
                        "side by side and before the options, and an option one value each time. "
                        'Quote an option\'s pattern, as in "--test-file=test/*.csv".'
                    )
                )
        return super().parse_args(ctx, args)


def read_costs(given: str | None) -> tuple[float, float] | None:
    """The two numbers of ``--costs``."""
    if given is None:
        return None
    try:
        miss, false_alarm = map(float, given.split(","))
    except ValueError:
        raise InputError(
            f"--costs takes those of a miss and of a false alarm, as in 200,15, not {given!r}."
        ) from None
    return miss, false_alarm


def split_commas(given: list[str] | None) -> list[str] | None:
    """All the names of an option that takes ``a,b`` and may be repeated."""
    return [name for names in given for name in names.split(",")] if given else None


def source_of(
    command: str, files: list[Path] | None, example: str | None, sheet: str | None, no_header: bool,
    encoding: str | None,
) -> Source | str:  # fmt: skip
    """The files, or the name of an example."""
    if bool(files) == (example is not None):
        raise InputError(
            f"Give either a FILE or --example, as in: torchml {command} --example houses"
        )
    return table_in(files, sheet, no_header, encoding) if files else str(example)


def table_in(files: list[Path], sheet: str | None, no_header: bool, encoding: str | None) -> Source:
    return Source(files[0], sheet, not no_header, encoding, others=tuple(files[1:]))


def need_target(files: list[Path] | None, target: str | None) -> None:
    if files and target is None:
        raise InputError("Name the column to predict with --target.")
