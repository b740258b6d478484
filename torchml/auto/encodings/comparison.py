"""Whether any encoding of a table's categories is better than one-hot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from torchml.auto.data.duplicates import note_repeats
from torchml.auto.data.splits import cut_folds
from torchml.auto.data.table import column_with_infinity, note_stray_text, read_sample
from torchml.auto.data.task import check_task
from torchml.auto.diagnostics.significance import corrected_differences
from torchml.auto.encodings.candidates import EFFORT, ENCODINGS, MODELS, search_for
from torchml.auto.notes import as_json, noting_warnings
from torchml.auto.posing import pose
from torchml.auto.search.encoders import settled
from torchml.base.batches import Search
from torchml.base.data.device_table import DeviceTable
from torchml.base.looping import fit_rows
from torchml.base.problem import Problem, Split
from torchml.base.runner import Runner
from torchml.core.devices import DeviceLike, device_name, resolve_device
from torchml.core.errors import InputError, check_integer, read_choices
from torchml.core.progress import Progress, portion, silent
from torchml.core.random import RandomState, draw, resolve_seed
from torchml.metrics.scoring import BY_NAME, Metric
from torchml.preprocess.compose.blocks import CATEGORY_ENCODERS
from torchml.preprocess.compose.encoder_choice import forced_categories
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.encoders.embedder import Columns
from torchml.table.foreign import as_pandas

if TYPE_CHECKING:
    from torchml.report.pages import Page

_MOST_ROWS_FOR_NEIGHBOURS = 200_000


@dataclass(frozen=True, repr=False)
class Comparison:
    """What ``compare_encodings`` found.

    Attributes
    ----------
    results : DataFrame
        A row for each encoding and model: ``score`` and ``std`` over the folds, the width in
        ``columns``, ``seconds``, and the ``difference`` from one-hot with its interval from
        ``low`` to ``high``, its ``p_value`` and whether it is ``significant``.
    verdict : str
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

    All share the same folds and grids, and every encoder is fitted inside the fold. The other
    parameters are ``AutoModel``'s.

    Parameters
    ----------
    categorical : list of names or positions, optional
        Columns to take as plain categories, such as numeric IDs.
    encodings : list of str, optional
        Some of ordinal, target, svd, neural and native. One-hot is always in.
    models : list of str, optional
        Some of linear, boosting and knn. By default all, but no knn past 200,000 rows.

    Examples
    --------
    >>> from torchml.table.examples import generate_houses
    >>> X = generate_houses(300).dropna(subset="price")
    >>> found = compare_encodings(X, X.pop("price"), encodings=["target"], models=["linear"])
    >>> found.verdict
    'No encoding differs from one-hot by more than chance.'
    """
    chosen = read_choices("encoding", encodings, ENCODINGS)
    names, seed = read_choices("model", models, MODELS), resolve_seed(random_state)
    check_task(task, log_target)
    check_integer("folds", folds, 3)
    encoder = TableEncoder(categorical=categorical, random_state=seed, device=device)
    resolve_device(device)
    notes: list[str] = []
    sample = read_sample(notes, X, as_pandas(y), sample_weight, groups, time)
    posed = pose(sample, task, metric, log_target, notes)
    target, rows = posed.target, np.arange(len(sample.y))
    rule = posed.rule(seed)
    # Shuffled, since of equally near neighbours the first in the file would always be taken.
    splits = [
        (train[np.argsort(draw(seed, train))], test)
        for train, test in cut_folds(rule, rows, folds, target, posed.metric, notes)
    ]
    if len(splits) < 3:
        raise InputError(f"A comparison needs three folds that can be scored. {notes[-1]}")
    problem = replace(posed.problem, splits=splits).placed(encoder)
    note_repeats(notes, sample, splits)
    note_stray_text(sample.X, notes, forced_categories(encoder, sample.X))
    kinds = settled(encoder, "one-hot", problem, rows).get_params()["encoders"]
    compared = [column for column, name in kinds.items() if name in CATEGORY_ENCODERS]
    if not compared:
        raise InputError(
            "The table has no categories to encode. If some features are IDs or codes, name those "
            "columns as categorical."
        )
    if column := column_with_infinity(sample.X):
        raise InputError(f"Column {column!r} holds infinity. Replace it, or drop the column.")
    if models is None and len(rows) > _MOST_ROWS_FOR_NEIGHBOURS:
        names.remove("knn")
        notes.append(f"knn was left out, being slow past {_MOST_ROWS_FOR_NEIGHBOURS:,} rows.")
    pairs = _pairs(names, chosen)

    entries, scores, done, effort = [], {}, 0.0, sum(EFFORT[name] for name, _ in pairs)
    with noting_warnings(notes):
        for name, encoding in pairs:
            own = clone(encoder).set_params(encoders=kinds | dict.fromkeys(compared, encoding))
            own = settled(own, "ordinal" if name == "boosting" else "one-hot", problem, rows)
            share = portion(progress, done, EFFORT[name] / effort)
            scores[name, encoding], entry = _trial(
                search_for(name, own, problem), problem, posed.scorer, share
            )
            entries.append({"encoding": encoding, "model": name, **entry})
            done += EFFORT[name] / effort
    results = _with_differences(pd.DataFrame(entries), scores, splits)
    verdict = _verdict(results, posed.metric)
    summary = {
        "metric": posed.metric.name,
        "results": list(map(as_json, results.to_dict("records"))),
        "verdict": verdict,
        "task": posed.task,
        "target": None if sample.y.name is None else str(sample.y.name),
        "compared": list(map(str, compared)),
        "rows": len(rows),
        "split": rule.name,
        "folds": len(splits),
        "warnings": notes,
        "device": device_name(device),
    }
    return Comparison(results, verdict, summary)


def _pairs(models: list[str], encodings: list[str]) -> list[tuple[str, str]]:
    """Each model with one-hot, and with each of the ``encodings`` that it can take."""
    pairs = [
        (name, encoding)
        for name in models
        for encoding in ENCODINGS
        if encoding in ("one-hot", *encodings) and (encoding != "native" or name == "boosting")
    ]
    if len(pairs) == len(models):
        raise InputError("Nothing is left to compare with one-hot: native is for boosting alone.")
    return pairs


def _trial(
    search: Search, problem: Problem, metric: Metric, progress: Progress
) -> tuple[np.ndarray, dict[str, Any]]:
    """The score on each fold, of the candidate that was best on the other folds.

    The time includes that of any encoder that an earlier trial has already fitted.
    """
    placed = problem.placed(search.estimator)
    cache = DeviceTable.of(placed.X, resolve_device(search.estimator[0].device)).cache
    start = perf_counter() + cache.seconds_saved
    scores = np.nan_to_num(Runner(placed, [metric]).run([search], progress).test[0], nan=-1e300)
    seconds = perf_counter() + cache.seconds_saved - start
    others = [np.delete(scores, fold, axis=1).mean(1) for fold in range(scores.shape[1])]
    scores = metric.sign * scores[np.argmax(others, axis=1), np.arange(scores.shape[1])]
    encoder = fit_rows(clone(search.estimator[0]), placed, problem.splits[-1][0])
    width = len(encoder.get_feature_names_out())
    return scores, {
        "score": scores.mean(),
        "std": scores.std(),
        "columns": width,
        "seconds": seconds,
    }


def _with_differences(
    results: pd.DataFrame, scores: dict[tuple[str, str], np.ndarray], splits: list[Split]
) -> pd.DataFrame:
    """``results``, each tested against one-hot. ``scores`` has their folds, in the same order."""
    rivals = results[results["encoding"] != "one-hot"]
    gaps = [scores[name, e] - scores[name, "one-hot"] for name, e in scores if e != "one-hot"]
    ratio = float(np.mean([len(test) / len(train) for train, test in splits]))
    results = results.join(corrected_differences(np.array(gaps), ratio).set_axis(rivals.index))
    return results.assign(significant=results["significant"].eq(True))


def _verdict(results: pd.DataFrame, metric: Metric) -> str:
    if not results["significant"].any():
        return "No encoding differs from one-hot by more than chance."
    clauses = []
    for model, own in results.groupby("model", sort=False):
        own = own.sort_values("score", ascending=metric.sign < 0)
        lead = own["difference"].where(own["significant"], 0) * metric.sign
        better, worse = own["encoding"][lead > 0].tolist(), own["encoding"][lead < 0].tolist()
        if better:
            found = f"{_joined(better)} {'beats' if len(better) == 1 else 'beat'} one-hot"
        elif worse:
            found = f"nothing beats one-hot, which beats {_joined(worse)}"
        else:
            found = "nothing differs"
        clauses.append(f"with {model}, {found}")
    best = results.loc[(results["score"] * metric.sign).idxmax()]
    clauses.append(
        f"the best {metric.name} is {best.score:.4g}, from {best.encoding} with {best.model}"
    )
    return "W" + "; ".join(clauses)[1:] + "."


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
