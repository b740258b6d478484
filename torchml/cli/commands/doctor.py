"""The options of ``torchml doctor``."""

import typer

from torchml.cli.options import (
    Device,
)
from torchml.core.errors import printable


def doctor(device: Device = "auto") -> None:
    """Say which device and kernels will be used, and why."""
    from torchml.cli.doctor import findings

    for line in findings(device):
        typer.echo(printable(line))
