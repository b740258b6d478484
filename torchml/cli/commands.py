"""The commands and their options."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Annotated

import typer
from typer import Argument, Option

import torchml
from torchml.auto.effort import EFFORTS, STANDARD
from torchml.auto.encodings.models import MODELS as COMPARED_MODELS
from torchml.auto.search.families import FAMILIES, default_families
from torchml.cli.evaluating import evaluate
from torchml.cli.options import (
    METRICS,
    Categorical,
    Config,
    Costs,
    Device,
    Drop,
    DropDuplicates,
    DropOutliers,
    Encoding,
    Example,
    Files,
    Group,
    Json,
    LogTarget,
    MinPrecision,
    MinRecall,
    ModelFile,
    NoClean,
    NoHeader,
    Seed,
    Sheet,
    Target,
    Task,
    Time,
    Weight,
    optional,
)
from torchml.cli.parsing import StrictCommand, read_costs, split_commas
from torchml.cli.vectors import vectors
from torchml.core.errors import InputError, printable
from torchml.table.sources import Source

_TABLE_OUT = "Write this .csv, .tsv, .csv.gz or .parquet, not CSV to standard output."

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _families_help() -> str:
    usual = [family.name for family in default_families(STANDARD)]
    others = [name for name in FAMILIES if name not in usual]
    return f"Some of {', '.join(usual)} (the default), {', '.join(others)}; or all."


def _source(
    command: str, files: list[Path] | None, example: str | None, sheet: str | None, no_header: bool,
    encoding: str | None,
) -> Source | str:  # fmt: skip
    if bool(files) == (example is not None):
        raise InputError(
            f"Give either a FILE or --example, as in: torchml {command} --example houses"
        )
    return _table_in(files, sheet, no_header, encoding) if files else str(example)


def _table_in(
    files: list[Path], sheet: str | None, no_header: bool, encoding: str | None
) -> Source:
    return Source(files[0], sheet, not no_header, encoding, others=tuple(files[1:]))


def _need_target(files: list[Path] | None, target: str | None) -> None:
    if files and target is None:
        raise InputError("Name the column to predict with --target.")


def _encoders_by_column(given: list[str]) -> dict[str, str]:
    encoders = {}
    for pair in given:
        column, _, name = pair.rpartition("=")
        if not column:
            raise InputError(f"--encoder takes COL=NAME, such as city=target, not {pair!r}.")
        if column in encoders:
            raise InputError(f"--encoder names {column!r} twice, but a column has one encoder.")
        encoders[column] = name.strip().lower()
    return encoders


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


@app.command(cls=StrictCommand)
def fit(
    files: Files = None,
    target: Annotated[
        list[str] | None, optional("COL", "The column to predict. Repeat for several numbers.")
    ] = None,
    example: Example = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the model, report and summary.")
    ] = Path("torchml-output"),
    test_file: Annotated[Path | None, optional("FILE", "Test on this file instead.")] = None,
    test_size: Annotated[float, Option(metavar="SHARE", help="Rows to set aside.")] = 0.2,
    effort: Annotated[
        str, Option(metavar="|".join(EFFORTS), help="How much to search.")
    ] = "standard",
    folds: Annotated[
        int | None, optional("N", "Folds. By default 5, or 10 for a small table.")
    ] = None,
    task: Task = None,
    metric: Annotated[
        list[str] | None, optional("A,B", f"One or several of {METRICS}. The first decides.")
    ] = None,
    models: Annotated[
        list[str] | None,
        optional("A,B", _families_help()),
    ] = None,
    drop: Drop = None,
    categorical: Categorical = None,
    encoder: Annotated[
        list[str] | None,
        optional(
            "COL=NAME",
            "Encode a column as native, one-hot, ordinal, target, svd, neural, ids, multi-hot, "
            "tags, text, words, word2vec or sentences. Repeat for more.",
        ),
    ] = None,
    group: Group = None,
    time: Time = None,
    horizon: Annotated[
        int | None,
        optional("N", "Forecast up to N steps of --time ahead. --group names the series."),
    ] = None,
    weight: Weight = None,
    exposure: Annotated[
        str | None, optional("COL", "Each row's time at risk, for a count or an amount.")
    ] = None,
    config: Config = None,
    no_clean: NoClean = False,
    drop_duplicates: DropDuplicates = False,
    drop_outliers: DropOutliers = None,
    positive: Annotated[str | None, optional("CLASS", "Which of two classes is the event.")] = None,
    costs: Costs = None,
    min_precision: MinPrecision = None,
    min_recall: MinRecall = None,
    log_target: LogTarget = False,
    goal: Annotated[
        float | None,
        optional("VALUE", "Exit with status 3 unless the winner's test score is as good."),
    ] = None,
    select: Annotated[
        str,
        Option(
            metavar="NAME", help="What picks the winner: cv, test (which flatters), or a model."
        ),
    ] = "cv",
    time_limit: Annotated[
        float | None, optional("SECONDS", "Search for this long, and keep the best model so far.")
    ] = None,
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoding: Encoding = None,
    seed: Seed = 0,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Tune model families, print a leaderboard and a verdict, and save the winner.

    If it is interrupted, the same command resumes it.
    """
    started = monotonic()
    with _explained():
        source = _source("fit", files, example, sheet, no_header, encoding)
        first, more = (target[0], target[1:]) if target else (None, [])
        _need_target(files, first)
        encoders = _encoders_by_column(encoder or [])
        from torchml.cli.config import Preparation
        from torchml.cli.fitting import run_fit
        from torchml.cli.loading import Roles
        from torchml.cli.sharing import taking_part

        model = torchml.AutoModel(
            task and task.lower(),
            ",".join(metric).lower() if metric else None,
            split_commas(models),
            folds,
            test_size,
            seed,
            device,
            effort=effort.lower(),
            log_target=log_target,
            positive=positive,
            goal=goal,
            select=select.lower(),
            encoders=encoders,
            time_limit=time_limit,
            horizon=horizon,
            costs=read_costs(costs),
            min_precision=min_precision,
            min_recall=min_recall,
        )
        columns = drop or [], categorical or [], encoders
        series, group = (group, None) if horizon else (None, group)  # a series stays a feature
        roles = Roles(first, group, time, weight, *columns, exposure, more)
        steps = config, not no_clean, drop_duplicates, drop_outliers or []
        preparation = Preparation(*steps, is_forecast=bool(horizon), series=series)
        with taking_part(device):
            run_fit(model, source, test_file, roles, preparation, out, json, started)
    if goal is not None and not model.summary_["goal"]["met"]:
        raise typer.Exit(3)


@app.command(cls=StrictCommand)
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
    with _explained():
        from torchml.cli.fitting import run_choose

        source = _table_in(files, sheet, no_header, encoding)
        run_choose(model, name, source, test_file, out, device, json, started)


@app.command(cls=StrictCommand)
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
    with _explained():
        source = _source("explore", files, example, sheet, no_header, encoding)
        from torchml.cli.exploring import run_explore

        run_explore(source, target, time, out, json)


@app.command(cls=StrictCommand)
def prepare(
    files: Files = None,
    target: Target = None,
    example: Example = None,
    out: Annotated[Path | None, optional("FILE", _TABLE_OUT)] = None,
    drop: Drop = None,
    categorical: Categorical = None,
    time: Annotated[
        str | None, optional("COL", "The column that orders the rows for lags.")
    ] = None,
    config: Config = None,
    no_clean: NoClean = False,
    drop_duplicates: DropDuplicates = False,
    drop_outliers: DropOutliers = None,
    one_hot: Annotated[
        bool, Option("--one-hot", help="Numbers only: encode categories, impute and standardise.")
    ] = False,
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoding: Encoding = None,
) -> None:
    """Write the cleaned table with its features, and say what was changed."""
    with _explained():
        source = _source("prepare", files, example, sheet, no_header, encoding)
        from torchml.cli.config import Preparation
        from torchml.cli.loading import Roles
        from torchml.cli.preparing import run_prepare

        roles = Roles(target, time=time, drop=drop or [], categorical=categorical or [])
        preparation = Preparation(config, not no_clean, drop_duplicates, drop_outliers or [])
        run_prepare(source, roles, preparation, one_hot, out)


@app.command(cls=StrictCommand)
def encodings(
    files: Files = None,
    target: Target = None,
    example: Example = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the page and the summary.")
    ] = Path("torchml-output"),
    folds: Annotated[
        int | None, optional("N", "By default 5, or 3 if quick on a long table.")
    ] = None,
    task: Task = None,
    metric: Annotated[str | None, optional("NAME", f"One of {METRICS}.")] = None,
    models: Annotated[
        list[str] | None, optional("A,B", f"Some of {', '.join(COMPARED_MODELS)}.")
    ] = None,
    encodings: Annotated[
        list[str] | None,
        optional("A,B", "Some of ordinal, target, svd, neural, native, or sizes such as svd:32."),
    ] = None,
    effort: Annotated[
        str, Option(metavar="|".join(EFFORTS), help="How large the models and their grids are.")
    ] = "standard",
    drop: Drop = None,
    categorical: Categorical = None,
    group: Group = None,
    time: Time = None,
    weight: Weight = None,
    log_target: LogTarget = False,
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoding: Encoding = None,
    seed: Seed = 0,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Find out whether embeddings or other encodings beat one-hot on a table."""
    with _explained():
        source = _source("encodings", files, example, sheet, no_header, encoding)
        _need_target(files, target)
        from torchml.cli.comparing import run_encodings
        from torchml.cli.loading import Roles

        options = {
            "task": task and task.lower(),
            "metric": metric and metric.lower(),
            "models": split_commas(models),
            "encodings": split_commas(encodings),
            "effort": effort.lower(),
            "folds": folds,
            "log_target": log_target,
            "random_state": seed,
            "device": device,
        }
        roles = Roles(target, group, time, weight, drop or [], categorical or [])
        run_encodings(source, roles, options, out, json)


@app.command(cls=StrictCommand)
def predict(
    model: ModelFile,
    files: Annotated[list[Path], Argument(metavar="FILE", help="The rows, in one file or more.")],
    out: Annotated[Path | None, optional("FILE", _TABLE_OUT)] = None,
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
    with _explained():
        from torchml.cli.predicting import Extras, run_predict

        source = _table_in(files, sheet, no_header, encoding)
        rule = {
            "costs": read_costs(costs),
            "min_precision": min_precision,
            "min_recall": min_recall,
        }
        run_predict(
            model, source, out, device, Extras(interval, explain, threshold, rule, keep or [])
        )


@app.command(cls=StrictCommand)
def export(
    model: ModelFile,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write.")] = Path("model.onnx"),
) -> None:
    """Write a model and its preprocessing as ONNX, for serving."""
    with _explained():
        from torchml.cli.exporting import run_export

        run_export(model, out)


@app.command(cls=StrictCommand)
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
    except KeyboardInterrupt as interrupt:
        lines = [*getattr(interrupt, "__notes__", ()), "Interrupted."]
        typer.echo(printable("\n".join(lines)), err=True)
        raise typer.Exit(130) from None


for _command in (evaluate, vectors):
    app.command(cls=StrictCommand)(_explained()(_command))


def main() -> None:
    # At the usual threshold, loading torch and drawing spend seconds in the collector.
    gc.set_threshold(50_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="torchml")
