"""The options of ``torchml predict``."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from torchml.cli.options import (
    Costs,
    Device,
    Encoding,
    MinPrecision,
    MinRecall,
    ModelFile,
    NoHeader,
    Sheet,
    TableOut,
    optional,
)
from torchml.cli.parsing import read_costs, table_in


def predict(
    model: ModelFile,
    files: Annotated[list[Path], Argument(metavar="FILE", help="The rows, in one file or more.")],
    out: TableOut = None,
    interval: Annotated[
        float | None,
        optional("LEVEL", "Add lower and upper, which hold this share of rows, e.g. 0.9."),
    ] = None,
    explain: Annotated[
        int | None, optional("N", "Add each row's N main reasons, with what each contributes.")
    ] = None,
    threshold: Annotated[
        float | None, optional("P", "Predict the positive class from this probability.")
    ] = None,
    costs: Costs = None,
    min_precision: MinPrecision = None,
    min_recall: MinRecall = None,
    keep: Annotated[
        list[str] | None, optional("COL", "Copy a column, such as an ID, through. Repeat for more.")
    ] = None,
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoding: Encoding = None,
    device: Device = "auto",
) -> None:
    """Write a prediction for each row of FILE."""
    from torchml.cli.predicting import Extras, run_predict

    source = table_in(files, sheet, no_header, encoding)
    rule = {
        "costs": read_costs(costs),
        "min_precision": min_precision,
        "min_recall": min_recall,
    }
    run_predict(model, source, out, device, Extras(interval, explain, threshold, rule, keep or []))
