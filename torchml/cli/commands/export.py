"""The options of ``torchml export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from torchml.cli.options import (
    ModelFile,
)


def export(
    model: ModelFile,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write.")] = Path("model.onnx"),
) -> None:
    """Write a model and its preprocessing as ONNX, for serving."""
    from torchml.cli.exporting import run_export

    run_export(model, out)
