"""The options of ``torchml prepare``."""

from typing import Annotated

from typer import Option

from torchml.cli.options import (
    Categorical,
    Config,
    Drop,
    DropDuplicates,
    DropOutliers,
    Encoding,
    Example,
    Files,
    NoClean,
    NoHeader,
    Sheet,
    TableOut,
    Target,
    optional,
)
from torchml.cli.parsing import source_of


def prepare(
    files: Files = None,
    target: Target = None,
    example: Example = None,
    out: TableOut = None,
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
    source = source_of("prepare", files, example, sheet, no_header, encoding)
    from torchml.cli.config import Preparation
    from torchml.cli.loading import Roles
    from torchml.cli.preparing import run_prepare

    roles = Roles(target, time=time, drop=drop or [], categorical=categorical or [])
    preparation = Preparation(config, not no_clean, drop_duplicates, drop_outliers or [])
    run_prepare(source, roles, preparation, one_hot, out)
