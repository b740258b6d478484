"""The commands and their options."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import torchml
from torchml.core.errors import InputError, printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Device = Annotated[
    str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N, cuda:0,cuda:1 or mps.")
]


def _text(metavar: str, help_: str) -> typer.models.OptionInfo:
    return Option(metavar=metavar, help=help_, show_default=False)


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


@app.command()
def fit(
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="A CSV or TSV file, perhaps compressed.")
    ] = None,
    target: Annotated[str | None, _text("COL", "The column to predict.")] = None,
    example: Annotated[
        str | None, _text("NAME", "In place of FILE: houses, diabetes, breast-cancer or digits.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the model and the summary.")
    ] = Path("torchml-output"),
    test_file: Annotated[Path | None, _text("FILE", "Test on this file instead.")] = None,
    test_size: Annotated[float, Option(metavar="SHARE", help="Rows to set aside.")] = 0.2,
    folds: Annotated[int, Option(metavar="N", help="Cross-validation folds.")] = 10,
    task: Annotated[str | None, _text("NAME", "regression or classification.")] = None,
    metric: Annotated[
        str | None, _text("NAME", "r2, mae, mse, rmse, accuracy, log_loss or roc_auc.")
    ] = None,
    models: Annotated[
        str | None, _text("A,B", "Some of linear, lasso, ridge, elastic-net, forest, boosting.")
    ] = None,
    drop: Annotated[list[str] | None, _text("COL", "Ignore a column. Repeat for more.")] = None,
    group: Annotated[str | None, _text("COL", "Keep each group on one side of a split.")] = None,
    time: Annotated[str | None, _text("COL", "Train on the past, test on what follows.")] = None,
    weight: Annotated[str | None, _text("COL", "Row weights, for fits and scores.")] = None,
    positive: Annotated[str | None, _text("CLASS", "Which of two classes is the event.")] = None,
    log_target: Annotated[
        bool, Option("--log-target", help="Learn the target's logarithm.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Random seed.")] = 0,
    device: Device = "auto",
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Tune six model families, print a leaderboard and save the winner."""
    with _explained():
        if (file is None) == (example is None):
            raise InputError("Give either a FILE or --example, as in: torchml fit --example houses")
        if file is not None and target is None:
            raise InputError("Name the column to predict with --target.")
        from torchml.cli.fitting import Roles, run_fit

        model = torchml.AutoModel(
            task and task.lower(),
            metric and metric.lower(),
            None if models is None else models.split(","),
            folds,
            test_size,
            seed,
            device,
            log_target=log_target,
            positive=positive,
        )
        roles = Roles(target, group, time, weight, drop or [])
        run_fit(model, file or str(example), test_file, roles, out, json)


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file, or the folder of one.")],
    file: Annotated[Path, Argument(metavar="FILE", help="The rows to predict.")],
    out: Annotated[Path | None, _text("FILE", "Write here, not to standard output.")] = None,
    device: Device = "auto",
) -> None:
    """Write a prediction for each row of FILE, as CSV."""
    with _explained():
        from torchml.cli.predicting import run_predict

        run_predict(model, file, out, device)


@app.command()
def doctor(device: Device = "auto") -> None:
    """Say which device and kernels will be used, and why."""
    with _explained():
        from torchml.cli.doctor import findings

        for line in findings(device):
            typer.echo(printable(line))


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
    except KeyboardInterrupt:
        typer.echo("Interrupted.", err=True)
        raise typer.Exit(130) from None


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="torchml")
