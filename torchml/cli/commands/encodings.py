"""The options of ``torchml encodings``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from torchml.auto.effort import EFFORTS
from torchml.auto.encodings.models import MODELS as COMPARED_MODELS
from torchml.cli.options import (
    METRICS,
    Categorical,
    Device,
    Drop,
    Encoding,
    Example,
    Files,
    Group,
    Json,
    LogTarget,
    NoHeader,
    Seed,
    Sheet,
    Target,
    Task,
    Time,
    Weight,
    optional,
)
from torchml.cli.parsing import need_target, source_of, split_commas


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
    source = source_of("encodings", files, example, sheet, no_header, encoding)
    need_target(files, target)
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
