"""The options of ``torchml fit``."""

from pathlib import Path
from time import monotonic
from typing import Annotated

import typer
from typer import Option

import torchml
from torchml.auto.effort import EFFORTS, STANDARD
from torchml.auto.search.families import FAMILIES, default_families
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
    NoClean,
    NoHeader,
    Seed,
    Sheet,
    Task,
    Time,
    Weight,
    optional,
)
from torchml.cli.parsing import need_target, read_costs, source_of, split_commas
from torchml.core.errors import InputError


def _families_help() -> str:
    usual = [family.name for family in default_families(STANDARD)]
    others = [name for name in FAMILIES if name not in usual]
    return f"Some of {', '.join(usual)} (the default), {', '.join(others)}; or all."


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
    source = source_of("fit", files, example, sheet, no_header, encoding)
    first, more = (target[0], target[1:]) if target else (None, [])
    need_target(files, first)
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
