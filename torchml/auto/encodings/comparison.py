"""Whether any encoding of a table's categories is better than one-hot."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from torchml.auto.data.copies import splitter_for
from torchml.auto.data.experiment import on_device
from torchml.auto.data.folds import for_folds, scorable_folds
from torchml.auto.data.metrics import check_scorable, choose_metric
from torchml.auto.data.splits import Splitter
from torchml.auto.data.table import (
    LabeledTable,
    column_with_infinity,
    labeled_table,
    warn_of_unparsed_cells,
)
from torchml.auto.data.task import Task, check_task, define_task, with_numeric_target
from torchml.auto.encodings.scoring import ENCODINGS, score_encodings
from torchml.auto.encodings.significance import compare_with_one_hot, judge_encodings, would_decide
from torchml.auto.search.families import check_names, comparable_families
from torchml.auto.search.profile import TableProfile
from torchml.auto.summary import as_json
from torchml.base.engine import Split
from torchml.core.devices import DeviceLike, device_name, resolve_device
from torchml.core.errors import InputError, check_integer, read_choices
from torchml.core.progress import Progress, portion, silent
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.core.settings import plain_pipelines
from torchml.core.warnings import SearchWarning, collecting, reissue, warn
from torchml.metrics.scoring import BY_NAME, Metric
from torchml.preprocess.compose.blocks import CATEGORY_ENCODERS
from torchml.preprocess.compose.encoder_choice import forced_categories
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.embedder import Columns

if TYPE_CHECKING:
    from torchml.report.pages import Page

_LEAST_FOLDS = 3  # since each fold's candidate is chosen on the others
# Fewer folds than the usual leave a t-test little freedom, so they may be repeated up to so many.
_USUAL_FOLDS, _REPEATED_FOLDS = 5, 12


@dataclass(frozen=True, repr=False)
class Comparison:
    """What ``compare_encodings`` found.

    Attributes
    ----------
    results : DataFrame
        A row for each encoding and model: ``score`` and ``std`` over the folds, the width in
        ``columns``, ``seconds``, and the ``difference`` from one-hot with its interval from
        ``low`` to ``high``, its ``p_value`` and whether it is ``significant``. ``outcome`` is
        "better", "worse", "tie" or "cannot tell".
    verdict : str
        The outcome in a sentence.
    summary : dict
        What ``torchml encodings --json`` prints.
    """

    results: pd.DataFrame
    verdict: str
    summary: dict[str, Any]

    def plot(self, ax: Any = None) -> Any:
        """Draw the differences from one-hot, and return Matplotlib's axes."""
        from torchml.report.plots import differences

        metric = self.summary["metric"]
        return differences(self.results, metric, BY_NAME[metric].sign, ax)

    def report(self) -> "Page":
        """The verdict, plots and scores as a page, which is also how a notebook shows this."""
        from torchml.report.comparison_page import comparison_page

        return comparison_page(self.summary)

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def __repr__(self) -> str:
        table = self.results.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return "\n".join([table, *self.summary["warnings"], self.verdict])


@plain_pipelines()
def compare_encodings(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    categorical: Columns = None,
    encodings: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    task: str | None = None,
    metric: str | None = None,
    folds: int = 5,
    groups: Any = None,
    time: Any = None,
    log_target: bool = False,
    random_state: RandomState = 0,
    device: DeviceLike = "auto",
    progress: Progress = silent,
) -> Comparison:
    """Score each encoding of the categories with each model, and test it against one-hot.

    All share the same folds and grids, and every encoder is fitted inside the fold.

    Parameters
    ----------
    X : DataFrame, array or tensor of shape (n_samples, n_features)
        The table.
    y : array-like of shape (n_samples,)
        The target. Rows that lack it are left out, with a warning.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row, in fits and in scores.
    categorical : list of str or int, default=None
        Columns to take as plain categories, such as numeric IDs.
    encodings : list of str, default=None
        Some of ordinal, target, svd, neural and native; by default all. One-hot is always in.
    models : list of str, default=None
        Some of linear, boosting and knn. By default all, but no knn past 200,000 rows.
    task : {"regression", "classification"}, default=None
        By default, text and up to ten distinct whole numbers are classes.
    metric : str, default=None
        The name of a metric. By default r2, roc_auc for two classes and log_loss for more.
    folds : int, default=5
        The number of folds, at least 3. Fewer than 5 are repeated with other shuffles, if that is
        likely to decide what they leave open.
    groups : array-like of shape (n_samples,), default=None
        Keeps each group on one side of every split.
    time : array-like of shape (n_samples,), default=None
        Dates or numbers, by which every split trains on the past and tests on what follows.
    log_target : bool, default=False
        Learn the target's logarithm. Scores stay on the target's own scale.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the encoders and the models.
    device : str or torch.device, default="auto"
        Where to compute.
    progress : callable, default=silent
        Called now and then with the share of the work that is done.

    Returns
    -------
    comparison : Comparison
        Has ``results``, ``verdict``, ``summary``, ``plot`` and ``report``.

    Examples
    --------
    >>> from torchml.table.examples import generate_houses
    >>> X = generate_houses(300).dropna(subset="price")
    >>> found = compare_encodings(X, X.pop("price"), encodings=["target"], models=["linear"])
    >>> found.results["significant"].tolist()
    [False, False]
    """
    check_names("encodings", encodings)
    check_names("models", models)
    chosen = read_choices("encoding", encodings, ENCODINGS)
    names = read_choices("model", models, list(comparable_families()))
    check_task(task, log_target)
    check_integer("folds", folds, _LEAST_FOLDS)
    seed = resolve_seed(random_state)
    encoder = TableEncoder(categorical=categorical, random_state=seed, device=device)
    resolve_device(device)
    with collecting() as warnings:
        table = labeled_table(X, y, sample_weight, groups, time)
        table = with_numeric_target(table, task, log_target)
        defined = define_task(table, task, log_target)
        deciding = choose_metric(metric, defined.target.class_count)
        check_scorable(deciding, defined.target)
        splitter = splitter_for(table, defined.target, seed)
        splits = _shuffled_folds(splitter, defined, deciding, folds)
        warn_of_unparsed_cells(table.X, forced_categories(encoder, table.X))
        dataset = on_device(replace(defined.dataset(table), groups=splitter.groups), encoder)
        profile = TableProfile(defined, dataset, np.arange(len(table)), splits, encoder, deciding)
        compared = _compared_columns(profile, table)
        names = names if models is not None else _quick_enough(names, len(table))
        scorer = for_folds(deciding, splitter, splits, defined.target, table.weights)

        def score(folds: list[Split], progress: Progress) -> pd.DataFrame:
            given = replace(profile, folds=folds)
            return score_encodings(given, compared, names, chosen, scorer, progress)

        repeats = _repeats(splitter, defined, deciding, len(splits))
        share = 1 / (1 + len(repeats))
        runs = [score(splits, portion(progress, 0, share))]
        if repeats and would_decide(runs[0], 1 + len(repeats), splits, deciding):
            runs += [
                score(own, portion(progress, share * n, share)) for n, own in enumerate(repeats, 1)
            ]
        results = compare_with_one_hot(runs, splits, deciding)
    progress(1)
    verdict = judge_encodings(results, deciding)
    summary = {
        "metric": deciding.name,
        "results": as_json(results.to_dict("records")),
        "verdict": verdict,
        "task": defined.name,
        "target": table.target_name,
        "compared": list(map(str, compared)),
        "rows": len(table),
        "split": splitter.name,
        "folds": len(splits),
        "repeats": len(runs),
        "warnings": list(dict.fromkeys(map(str, warnings))),
        "device": device_name(device),
    }
    reissue(warnings)
    return Comparison(results, verdict, summary)


def _shuffled_folds(splitter: Splitter, task: Task, metric: Metric, count: int) -> list[Split]:
    rows, seed = np.arange(len(splitter.keys)), splitter.seed
    folds = scorable_folds(splitter, rows, count, task.target, metric, _LEAST_FOLDS)
    # Shuffled, since of equally near neighbours the first in the file would always be taken.
    return [replace(own, train=own.train[np.argsort(draw(seed, own.train))]) for own in folds]


def _repeats(splitter: Splitter, task: Task, metric: Metric, count: int) -> list[list[Split]]:
    """The folds of further shuffles. One that holds out the same rows again would add nothing."""
    if count >= _USUAL_FOLDS:
        return []
    distinct: dict[frozenset[bytes], list[Split]] = {}
    for repeat in range(math.ceil(_REPEATED_FOLDS / count)):
        shuffler = replace(splitter, seed=int(draw(splitter.seed, repeat))) if repeat else splitter
        with collecting(), suppress(InputError):  # the first shuffle has given the warnings
            folds = _shuffled_folds(shuffler, task, metric, count)
            distinct.setdefault(frozenset(own.test.tobytes() for own in folds), folds)
    return list(distinct.values())[1:]


def _compared_columns(profile: TableProfile, table: LabeledTable) -> list[Any]:
    encoders = profile.one_hot.get_params()["encoders"]
    compared = [column for column, name in encoders.items() if name in CATEGORY_ENCODERS]
    if not compared:
        raise InputError(
            "The table has no categories to encode. If some features are IDs or codes, name those "
            "columns as categorical."
        )
    if column := column_with_infinity(table.X):
        raise InputError(f"Column {column!r} holds infinity. Replace it, or drop the column.")
    return compared


def _quick_enough(names: list[str], rows: int) -> list[str]:
    kept = []
    for name in names:
        if (most := comparable_families()[name][1].most_rows) and rows > most:
            warn(f"{name} was left out, being slow past {most:,} rows.", SearchWarning)
        else:
            kept.append(name)
    return kept
