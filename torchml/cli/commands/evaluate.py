"""The options of ``torchml evaluate``, and its exit status."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from torchml.cli.options import Device, Encoding, Json, ModelFile, NoHeader, Sheet, optional
from torchml.table.sources import Source

_FAILED_CHECK = 3  # the exit status, as for the goal of a fit


def evaluate(
    model: ModelFile,
    files: Annotated[list[Path], Argument(metavar="FILE", help="The rows, in one file or more.")],
    by: Annotated[
        list[str] | None, optional("COL", "Score each level or range of COL. Repeat for more.")
    ] = None,
    goal: Annotated[
        float | None, optional("VALUE", "Exit with status 3 unless the score is as good.")
    ] = None,
    fail_on_drift: Annotated[
        bool, Option("--fail-on-drift", help="Exit with status 3 if anything has drifted.")
    ] = False,
    out: Annotated[
        Path | None, optional("FILE", "The page. By default torchml-output/evaluate.html.")
    ] = None,
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoding: Encoding = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Check a model on new rows: for drift, and for its scores if FILE has the target."""
    from torchml.cli.evaluating import Checks, run_evaluate

    source = Source(files[0], sheet, not no_header, encoding, others=tuple(files[1:]))
    checks = Checks(list(dict.fromkeys(by or [])), goal, fail_on_drift)
    found = run_evaluate(model, source, checks, out, device, json)
    if (found.goal and not found.goal.met) or (fail_on_drift and found.drifted):
        raise typer.Exit(_FAILED_CHECK)
