"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def optional(metavar: str, help_: str) -> typer.models.OptionInfo:
    """An option that takes a value, and has no default to show."""
    return Option(metavar=metavar, help=help_, show_default=False)


Device = Annotated[
    str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N, cuda:0,cuda:1 or mps.")
]
Files = Annotated[
    list[Path] | None,
    Argument(
        metavar="FILE",
        help="CSV, Excel, Parquet or JSON Lines; several files of one table, or a pattern such as "
        "'parts/*.csv'; - for standard input.",
    ),
]
Sheet = Annotated[str | None, optional("NAME", "The sheet of an Excel file, by name or number.")]
NoHeader = Annotated[bool, Option("--no-header", help="The first row is data, not names.")]
Encoding = Annotated[str | None, optional("NAME", "For text that is not UTF-8, such as cp1252.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, or the folder of one.")]
Target = Annotated[str | None, optional("COL", "The column to predict.")]
Example = Annotated[
    str | None, optional("NAME", "In place of FILE: houses, diabetes, breast-cancer or digits.")
]
Folds = Annotated[int, Option(metavar="N", help="Cross-validation folds.")]
Task = Annotated[str | None, optional("NAME", "regression or classification.")]
METRICS = (
    "r2, mae, rmse, mape, spearman, accuracy, balanced_accuracy, f1, f1_macro, precision, recall, "
    "log_loss, brier, roc_auc, average_precision, poisson_deviance, gamma_deviance, "
    "tweedie_deviance and more"
)
Drop = Annotated[list[str] | None, optional("COL", "Ignore a column. Repeat for more.")]
Categorical = Annotated[
    list[str] | None, optional("COL", "Take a column of numbers as categories. Repeat for more.")
]
Group = Annotated[str | None, optional("COL", "Keep each group on one side of a split.")]
Time = Annotated[str | None, optional("COL", "Train on the past, test on what follows.")]
Weight = Annotated[str | None, optional("COL", "Row weights, for fits and scores.")]
Costs = Annotated[
    str | None,
    optional(
        "MISS,ALARM", "Set the threshold by the costs of a miss and a false alarm, e.g. 200,15."
    ),
]
MinPrecision = Annotated[
    float | None, optional("SHARE", "Set the threshold so that this share of flags is right.")
]
MinRecall = Annotated[
    float | None, optional("SHARE", "Set the threshold so that this share of events is flagged.")
]
TableOut = Annotated[
    Path | None,
    optional("FILE", "Write this .csv, .tsv, .csv.gz or .parquet, not CSV to standard output."),
]
LogTarget = Annotated[bool, Option("--log-target", help="Learn the target's logarithm.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Random seed.")]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON.")]
Config = Annotated[Path | None, optional("FILE", "A TOML file of cleaning steps and features.")]
NoClean = Annotated[bool, Option("--no-clean", help="Keep spellings and ID columns as they are.")]
DropDuplicates = Annotated[
    bool, Option("--drop-duplicates", help="Leave out rows that repeat an earlier one.")
]
DropOutliers = Annotated[
    list[str] | None, optional("COL", "Leave out rows with an outlier in COL. Repeat for more.")
]
