"""Whether any encoding of a table's categories is better than one-hot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from torchml.auto.data.experiment import on_device
from torchml.auto.data.metrics import check_scorable, choose_metric
from torchml.auto.data.table import (
    LabeledTable,
    column_with_infinity,
    labeled_table,
    warn_of_unparsed_cells,
)
from torchml.auto.data.task import check_task, define_task, with_numeric_target
from torchml.auto.encodings.contestants import pair_up, read_contestants
from torchml.auto.encodings.folds import (
    Folds,
    is_splitter,
    kept_rows,
)
from torchml.auto.encodings.models import EFFORTS, read_models, suitable_models
from torchml.auto.encodings.scoring import score_encodings, warn_of_short_training
from torchml.auto.encodings.significance import (
    compare_with_one_hot,
    fold_scores,
    held_out_ratio,
    judge_encodings,
    would_decide,
)
from torchml.auto.search.encoders import fix_choices
from torchml.auto.search.profile import TableProfile
from torchml.auto.summary import as_json
from torchml.base.engine import Split
from torchml.core.devices import DeviceLike, choosing
from torchml.core.errors import InputError, check_choice
from torchml.core.progress import Progress, portion, silent
from torchml.core.random import RandomState, resolve_seed
from torchml.core.settings import plain_pipelines
from torchml.core.warnings import collecting, reissue
from torchml.metrics.scoring import BY_NAME
from torchml.preprocess.compose.encoder_choice import forced_categories
from torchml.preprocess.compose.recipes import CATEGORY_ENCODERS
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.embedder import Columns

if TYPE_CHECKING:
    from torchml.report.pages import Page

_PASSES = 20_000  # through the table, about, which decides if a GPU is worth it
_QUICK_CAVEAT = " This was a quick comparison, of small models; larger ones may rank otherwise."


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
    fold_scores : DataFrame
        The score on each fold, by model and encoding. Repeated folds follow one another.
    """

    results: pd.DataFrame
    verdict: str
    summary: dict[str, Any]
    fold_scores: pd.DataFrame

    def plot(self, ax: Any = None) -> Any:
        """Draw the differences from one-hot, and return Matplotlib's axes."""
        from torchml.report.plots import differences

        metric = self.summary["metric"]
        return differences(self.results, metric, BY_NAME[metric].sign, ax)

    def plot_sizes(self, ax: Any = None) -> Any:
        """Draw each score against the width of the model's input, and return Matplotlib's axes."""
        from torchml.report.plots import scores_by_size

        return scores_by_size(self.results, self.summary["metric"], ax)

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
    encodings: Sequence[Any] | Mapping[str, Any] | None = None,
    models: Sequence[str] | None = None,
    effort: str = "standard",
    task: str | None = None,
    metric: str | None = None,
    folds: Any = None,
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
    encodings : list or dict, default=None
        Some of ordinal, target, svd, neural and native; by default all. One-hot is always in. An
        entry may also have a size, as "svd:32" does, or be an encoder object. A dict gives each
        entry a label, and there an entry may be a dict by column, with one-hot for the rest.
    models : list of str, default=None
        Some of linear, boosting, knn and net. By default all, but no knn on a long table.
    effort : {"quick", "standard", "best"}, default="standard"
        "quick" takes small models and repeats no folds. "best" trains longer, and adds sizes.
    task : {"regression", "classification"}, default=None
        By default, text and up to ten distinct whole numbers are classes.
    metric : str, default=None
        The name of a metric. By default r2, roc_auc for two classes and log_loss for more.
    folds : int, splitter or iterable, default=None
        The number of folds, at least 3; by default 5, or 3 if quick past 20,000 rows. Fewer than 5
        are repeated with other shuffles, if that is likely to decide what they leave open. A
        scikit-learn splitter, or pairs of training and test rows, is followed as it is.
    groups : array-like of shape (n_samples,), default=None
        Keeps each group on one side of every split. A splitter gets them.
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
        Has ``results``, ``fold_scores``, ``verdict``, ``summary``, two plots and ``report``.

    Examples
    --------
    >>> from torchml.table.examples import generate_houses
    >>> X = generate_houses(300).dropna(subset="price")
    >>> found = compare_encodings(X, X.pop("price"), encodings=["target"], models=["linear"])
    >>> found.results["significant"].tolist()
    [False, False]
    """
    check_choice("effort", effort, EFFORTS)
    work = EFFORTS[effort]
    contestants, names = read_contestants(encodings, work), read_models(models)
    check_task(task, log_target)
    is_given, seed = folds is not None and is_splitter(folds, time), resolve_seed(random_state)
    encoder = TableEncoder(categorical=categorical, random_state=seed, device=device)
    with collecting() as warnings, choosing(device, X, _PASSES) as chosen:
        table = with_numeric_target(
            labeled_table(X, y, sample_weight, groups, time), task, log_target
        )
        defined = define_task(table, task, log_target)
        deciding = choose_metric(metric, defined.target.class_count)
        check_scorable(deciding, defined.target)
        if is_given:
            kept = kept_rows(y, sample_weight, task, log_target)
            plan = Folds.given(folds, table, defined, deciding, kept, seed)
        else:
            count = folds or work.folds_for(len(table))
            plan = Folds.cut(count, table, defined, deciding, not work.is_quick, seed)
        splits, repeats = plan.splits, plan.repeats
        warn_of_unparsed_cells(table.X, forced_categories(encoder, table.X))
        dataset = on_device(replace(defined.dataset(table), groups=plan.groups), encoder)
        profile = TableProfile(defined, dataset, np.arange(len(table)), splits, encoder, deciding)
        compared = _compared_columns(profile, table)
        names = suitable_models(names, profile, work) if models is None else names
        pairs = pair_up(names, contestants, work, is_default=encodings is None)

        def score(folds: list[Split], progress: Progress) -> pd.DataFrame:
            given = replace(profile, folds=folds)
            return score_encodings(given, compared, pairs, work, plan.scorer, progress)

        share = 1 / (1 + len(repeats))
        runs = [score(splits, portion(progress, 0, share))]
        if repeats and would_decide(runs[0], 1 + len(repeats), splits, deciding):
            runs += [
                score(own, portion(progress, share * n, share)) for n, own in enumerate(repeats, 1)
            ]
        results = compare_with_one_hot(runs, splits, deciding)
        warn_of_short_training(runs[0])
    progress(1)
    verdict = judge_encodings(results, deciding) + _QUICK_CAVEAT * work.is_quick
    scores = pd.DataFrame(
        fold_scores(runs), pd.MultiIndex.from_frame(results[["model", "encoding"]])
    )
    listed = results.assign(fold_scores=scores.to_numpy().tolist())
    summary = {
        "metric": deciding.name,
        "results": as_json(listed.to_dict("records")),
        "verdict": verdict,
        "task": defined.name,
        "target": table.target_name,
        "compared": list(map(str, compared)),
        "rows": len(table),
        "effort": effort,
        "split": plan.name,
        "folds": len(splits),
        "repeats": len(runs),
        "test_over_train": held_out_ratio(splits),
        "warnings": list(dict.fromkeys(map(str, warnings))),
        "device": chosen.name,
        "device_reason": chosen.reason,
    }
    reissue(warnings)
    return Comparison(results, verdict, summary, scores.rename_axis(columns="fold"))


def _compared_columns(profile: TableProfile, table: LabeledTable) -> list[Any]:
    fixed = fix_choices(profile.encoder, "one-hot", profile.dataset, profile.train)
    encoders = fixed.get_params()["encoders"]
    compared = [column for column, name in encoders.items() if name in CATEGORY_ENCODERS]
    if not compared:
        raise InputError(
            "The table has no categories to encode. If some features are IDs or codes, name those "
            "columns as categorical."
        )
    if column := column_with_infinity(table.X):
        raise InputError(f"Column {column!r} holds infinity. Replace it, or drop the column.")
    return compared
