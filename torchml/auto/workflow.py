"""Tuning every family on the training rows, and then scoring each on the test rows."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchml.auto.splitting import Rule
from torchml.base.batches import Search, with_params
from torchml.base.inputs import Target
from torchml.base.looping import fit_rows, score_rows
from torchml.base.problem import Problem, Split
from torchml.base.runner import Runner
from torchml.core.errors import InputError
from torchml.core.progress import Progress, portion
from torchml.metrics.scoring import Metric
from torchml.selection.search import ranks


@dataclass(frozen=True)
class Entry:
    """The best candidate of one family. Scores are in the metric's own sign."""

    model: str
    params: dict[str, Any]
    cv_score: float
    cv_std: float
    train_score: float
    test_score: float
    seconds: float


def as_json(entry: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or infinity: a score becomes null, and ``C`` the text "inf"."""
    result = {
        k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in entry.items()
    }
    if "params" in entry:
        result["params"] = {k: "inf" if v == math.inf else v for k, v in entry["params"].items()}
    return result


@contextmanager
def noting_warnings(notes: list[str]) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    notes += dict.fromkeys(str(w.message) for w in caught if issubclass(w.category, UserWarning))


def cut_folds(
    rule: Rule, train: np.ndarray, count: int, target: Target, metric: Metric, notes: list[str]
) -> list[Split]:
    """The folds of the training rows on which ``metric`` is defined."""
    if len(train) < 2 * (count + 1):
        fewer = len(train) // 2 - 1
        advice = f"Ask for {fewer} folds or fewer, or add rows." if fewer > 1 else "Add rows."
        raise InputError(
            f"Too few rows: {len(train)} are left for training, and {count} folds need "
            f"at least {2 * (count + 1)}. {advice}"
        )
    splits = rule.folds(train, count)

    def is_mixed(rows: np.ndarray) -> bool:
        return bool(np.ptp(target.values[rows]) > 0)

    if target.classes is None:
        usable = [split for split in splits if metric.name != "r2" or is_mixed(split[1])]
        if len(usable) < 2:
            raise InputError("The target varies in too few folds for r2. Use the metric rmse.")
        if len(usable) < count:
            notes.append(
                f"The target varies in only {len(usable)} folds, so r2 leaves out the rest."
            )
        return usable
    usable = [s for s in splits if is_mixed(s[0]) and (metric.reads != "rank" or is_mixed(s[1]))]
    sizes = np.bincount(target.values[train].astype(np.int64), minlength=target.class_count)
    rarest = f"class {str(target.classes[sizes.argmin()])!r} has {sizes.min()} training rows"
    if len(usable) < 2:
        raise InputError(
            f"Too few folds hold both classes for {metric.name} to be cross-validated: {rarest}."
        )
    if len(usable) < count:
        notes.append(f"Only {len(usable)} of the {count} folds could be scored: {rarest}.")
    elif sizes.min() < count:
        notes.append(f"Some folds lack a class: {rarest}.")
    return usable


def rank_families(
    searches: dict[str, Search],
    problem: Problem,
    train: np.ndarray,
    test: Problem | None,
    metric: Metric,
    progress: Progress,
) -> tuple[list[Entry], Any]:
    """The leaderboard, best first by cross-validation, and the winner fitted on ``train``."""
    scores = Runner(problem, [metric]).run(list(searches.values()), portion(progress, 0, 0.95))
    seconds = (scores.fit_seconds + scores.score_seconds).sum(1)
    entries: list[Entry] = []
    first, winner, best = 0, None, -np.inf
    for name, search in searches.items():
        own = slice(first, first := first + len(search.candidates))
        folds = scores.test[0, own]
        place = int(ranks(folds.mean(1)).argmin())
        start = time.perf_counter()
        fitted = fit_rows(with_params(search.estimator, search.candidates[place]), problem, train)
        train_score = score_rows(fitted, metric, problem, train)
        test_score = score_rows(fitted, metric, test, None) if test else np.nan
        entries.append(
            Entry(
                model=name,
                params={k.removeprefix("model__"): v for k, v in search.candidates[place].items()},
                cv_score=metric.sign * float(folds[place].mean()),
                cv_std=float(folds[place].std()),
                train_score=metric.sign * train_score,
                test_score=metric.sign * test_score,
                seconds=float(seconds[own].sum()) + time.perf_counter() - start,
            )
        )
        if winner is None or folds[place].mean() > best:
            winner, best = fitted, folds[place].mean()
        progress(0.95 + 0.05 * len(entries) / len(searches))
    order = ranks(np.array([metric.sign * entry.cv_score for entry in entries]))
    return [entries[place] for place in order.argsort(kind="stable")], winner
