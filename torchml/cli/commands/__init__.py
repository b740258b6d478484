"""The commands. Each file here declares one, and imports its work only when it runs.

So ``--help`` does not load torch.
"""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from typer import Option

import torchml
from torchml.cli.commands import (
    choose,
    doctor,
    encodings,
    evaluate,
    explore,
    export,
    fit,
    predict,
    prepare,
    vectors,
)
from torchml.cli.parsing import StrictCommand
from torchml.core.errors import InputError, printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"torchml {torchml.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """From a raw table to a tuned, honestly scored, saved model.

    Try it with: torchml fit --example houses
    """


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        typer.echo(printable(f"Error: {error}"), err=True)
        raise typer.Exit(2) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        typer.echo(printable(f"Error: {error.strerror}: {error.filename or 'output'}."), err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt as interrupt:
        lines = [*getattr(interrupt, "__notes__", ()), "Interrupted."]
        typer.echo(printable("\n".join(lines)), err=True)
        raise typer.Exit(130) from None


_COMMANDS: list[Callable[..., None]] = [
    fit.fit, predict.predict, choose.choose, evaluate.evaluate, explore.explore, prepare.prepare,
    encodings.encodings, vectors.vectors, export.export, doctor.doctor,
]  # fmt: skip
for _command in _COMMANDS:
    app.command(cls=StrictCommand)(_explained()(_command))


def main() -> None:
    # At the usual threshold, loading torch and drawing spend seconds in the collector.
    gc.set_threshold(50_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="torchml")
