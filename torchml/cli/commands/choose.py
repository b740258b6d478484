"""The options of ``torchml choose``."""

from pathlib import Path
from time import monotonic
from typing import Annotated

from typer import Argument

from torchml.cli.options import (
    Device,
    Encoding,
    Json,
    ModelFile,
    NoHeader,
    Sheet,
    optional,
)
from torchml.cli.parsing import table_in


def choose(
    model: ModelFile,
    name: Annotated[str, Argument(metavar="NAME", help="A model on its leaderboard.")],
    files: Annotated[list[Path], Argument(metavar="FILE", help="The table, or newer rows.")],
    out: Annotated[
        Path | None, optional("DIR", "Where to write. By default MODEL's folder, with -NAME.")
    ] = None,
    test_file: Annotated[Path | None, optional("FILE", "Test on this file instead.")] = None,
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoding: Encoding = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Save another model of the leaderboard, such as a simpler one, without tuning again."""
    started = monotonic()
    from torchml.cli.fitting import run_choose

    source = table_in(files, sheet, no_header, encoding)
    run_choose(model, name, source, test_file, out, device, json, started)
