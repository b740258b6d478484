"""The commands and their options."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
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


def _text(metavar: str, help_: str) -> typer.models.OptionInfo:
    return Option(metavar=metavar, help=help_, show_default=False)


Device = Annotated[
    str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N, cuda:0,cuda:1 or mps.")
]
File = Annotated[
    Path | None, Argument(metavar="FILE", help="A CSV or TSV file, perhaps compressed.")
]
Target = Annotated[str | None, _text("COL", "The column to predict.")]
Example = Annotated[
    str | None, _text("NAME", "In place of FILE: houses, diabetes, breast-cancer or digits.")
]
Folds = Annotated[int, Option(metavar="N", help="Cross-validation folds.")]
Task = Annotated[str | None, _text("NAME", "regression or classification.")]
_METRICS = (
    "r2, mae, rmse, mape, spearman, accuracy, balanced_accuracy, f1, f1_macro, precision, recall, "
    "log_loss, brier, roc_auc, average_precision and more"
)
Drop = Annotated[list[str] | None, _text("COL", "Ignore a column. Repeat for more.")]
Categorical = Annotated[
    list[str] | None, _text("COL", "Take a column of numbers as categories. Repeat for more.")
]
Group = Annotated[str | None, _text("COL", "Keep each group on one side of a split.")]
Time = Annotated[str | None, _text("COL", "Train on the past, test on what follows.")]
Weight = Annotated[str | None, _text("COL", "Row weights, for fits and scores.")]
LogTarget = Annotated[bool, Option("--log-target", help="Learn the target's logarithm.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Random seed.")]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]


def _source(command: str, file: Path | None, example: str | None, target: str | None) -> Path | str:
    if (file is None) == (example is None):
        raise InputError(
            f"Give either a FILE or --example, as in: torchml {command} --example houses"
        )
    if file is not None and target is None:
        raise InputError("Name the column to predict with --target.")
    return file or str(example)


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
    file: File = None,
    target: Target = None,
    example: Example = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the model and the summary.")
    ] = Path("torchml-output"),
    test_file: Annotated[Path | None, _text("FILE", "Test on this file instead.")] = None,
    test_size: Annotated[float, Option(metavar="SHARE", help="Rows to set aside.")] = 0.2,
    folds: Folds = 10,
    task: Task = None,
    metric: Annotated[
        list[str] | None, _text("A,B", f"One or several of {_METRICS}. The first decides.")
    ] = None,
    models: Annotated[
        str | None,
        _text(
            "A,B",
            "Some of linear, lasso, ridge, elastic-net, forest, boosting (the default six), "
            "poisson, ordinal, polynomial, stepwise, bayesian, tree, mlp, knn; or all.",
        ),
    ] = None,
    drop: Drop = None,
    categorical: Categorical = None,
    encoder: Annotated[
        list[str] | None,
        _text(
            "COL=NAME",
            "Encode a column as native, one-hot, ordinal, target, svd, neural, ids, multi-hot, "
            "tags, text, words, word2vec or sentences. Repeat for more.",
        ),
    ] = None,
    group: Group = None,
    time: Time = None,
    weight: Weight = None,
    positive: Annotated[str | None, _text("CLASS", "Which of two classes is the event.")] = None,
    log_target: LogTarget = False,
    goal: Annotated[
        float | None,
        _text("VALUE", "Exit with status 3 unless the winner's test score is as good."),
    ] = None,
    select: Annotated[
        str, Option(metavar="cv|test", help="The score that picks the winner. test flatters it.")
    ] = "cv",
    time_limit: Annotated[
        float | None, _text("SECONDS", "Stop then, with the best model so far.")
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Tune model families, print a leaderboard and a verdict, and save the winner.

    If it is interrupted, the same command resumes it.
    """
    started = monotonic()
    with _explained():
        source, encoders = _source("fit", file, example, target), {}
        for given in encoder or []:
            column, _, name = given.rpartition("=")
            if not column:
                raise InputError(f"--encoder takes COL=NAME, such as city=target, not {given!r}.")
            encoders[column] = name.strip().lower()
        from torchml.cli.fitting import run_fit
        from torchml.cli.loading import Roles

        model = torchml.AutoModel(
            task and task.lower(),
            ",".join(metric).lower() if metric else None,
            None if models is None else models.split(","),
            folds,
            test_size,
            seed,
            device,
            log_target=log_target,
            positive=positive,
            goal=goal,
            select=select.lower(),
            time_limit=time_limit,
        )
        roles = Roles(target, group, time, weight, drop or [], categorical or [], encoders)
        run_fit(model, source, test_file, roles, out, json, started)
    if goal is not None and not model.summary_["goal"]["met"]:
        raise typer.Exit(3)


@app.command()
def encodings(
    file: File = None,
    target: Target = None,
    example: Example = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the chart and the summary.")
    ] = Path("torchml-output"),
    folds: Folds = 5,
    task: Task = None,
    metric: Annotated[str | None, _text("NAME", f"One of {_METRICS}.")] = None,
    models: Annotated[str | None, _text("A,B", "Some of linear, boosting, knn.")] = None,
    encodings: Annotated[
        str | None, _text("A,B", "Some of ordinal, target, svd, neural, native.")
    ] = None,
    drop: Drop = None,
    categorical: Categorical = None,
    group: Group = None,
    time: Time = None,
    weight: Weight = None,
    log_target: LogTarget = False,
    seed: Seed = 0,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Find out whether embeddings or other encodings beat one-hot on a table."""
    with _explained():
        source = _source("encodings", file, example, target)
        from torchml.cli.comparing import run_encodings
        from torchml.cli.loading import Roles

        options = {
            "task": task and task.lower(),
            "metric": metric and metric.lower(),
            "models": models,
            "encodings": encodings,
            "folds": folds,
            "log_target": log_target,
            "random_state": seed,
            "device": device,
        }
        roles = Roles(target, group, time, weight, drop or [], categorical or [], {})
        run_encodings(source, roles, options, out, json)


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file, or the folder of one.")],
    file: Annotated[Path, Argument(metavar="FILE", help="The rows to predict.")],
    out: Annotated[Path | None, _text("FILE", "Write here, not to standard output.")] = None,
    interval: Annotated[
        float | None,
        _text("LEVEL", "Add lower and upper, which hold this share of rows, e.g. 0.9."),
    ] = None,
    device: Device = "auto",
) -> None:
    """Write a prediction for each row of FILE, as CSV."""
    with _explained():
        from torchml.cli.predicting import run_predict

        run_predict(model, file, out, device, interval)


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
