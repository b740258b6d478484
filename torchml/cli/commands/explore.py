"""The options of ``torchml explore``."""

from pathlib import Path
from typing import Annotated

from torchml.cli.options import (
    Encoding,
    Example,
    Files,
    Json,
    NoHeader,
    Sheet,
    Target,
    optional,
)
from torchml.cli.parsing import source_of


def explore(
    files: Files = None,
    target: Target = None,
    example: Example = None,
    time: Annotated[str | None, optional("COL", "Plot the target over this column.")] = None,
    out: Annotated[
        Path | None, optional("FILE", "The page. By default torchml-output/explore.html.")
    ] = None,
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoding: Encoding = None,
    json: Json = False,
) -> None:
    """Show what is in a table and what is wrong with it, and write a page of plots."""
    source = source_of("explore", files, example, sheet, no_header, encoding)
    from torchml.cli.exploring import run_explore

    run_explore(source, target, time, out, json)
