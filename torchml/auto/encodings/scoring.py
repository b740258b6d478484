"""Cross-validating each encoding with each model, and testing it against one-hot."""

from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from torchml.auto.diagnostics.significance import corrected_differences
from torchml.auto.search.encoders import fix_choices, native_columns
from torchml.auto.search.families import comparable_families
from torchml.auto.search.planning import Search
from torchml.auto.search.profile import TableProfile
from torchml.base.engine import Candidate, Outputs, Split, fit_one, run_grid
from torchml.core.errors import InputError
from torchml.core.progress import Progress, portion
from torchml.metrics.scoring import Metric

ENCODINGS = ("one-hot", "ordinal", "target", "svd", "neural", "native")
_WORST = -1e300  # in place of a score that is undefined


def score_encodings(
    profile: TableProfile, columns: list[Any], models: list[str], encodings: list[str],
    metric: Metric, progress: Progress,
) -> pd.DataFrame:  # fmt: skip
    """A row for each of ``models`` with one-hot, and with each encoding that it can take."""
    families, usual = comparable_families(), profile.one_hot.get_params()["encoders"]
    pairs = [
        (name, encoding)
        for name in models
        for encoding in ENCODINGS
        if encoding in ("one-hot", *encodings)
        if encoding != "native" or families[name][0].splits_columns
    ]
    if len(pairs) == len(models):
        raise InputError("Nothing is left to compare with one-hot: native is for boosting alone.")
    rows, scores, done, total = [], {}, 0.0, sum(families[name][1].cost for name, _ in pairs)
    for name, encoding in pairs:
        family, role = families[name]
        encoders = usual | dict.fromkeys(columns, encoding)
        encoder = clone(profile.encoder).set_params(encoders=encoders)
        style = "ordinal" if family.splits_columns else "one-hot"
        encoder = fix_choices(encoder, style, profile.dataset, profile.train)
        search = Search.of(
            family, encoder, family.comparison_space(profile, native_columns(encoder))
        )
        share = portion(progress, done / total, role.cost / total)
        own, seconds = _nested_scores(search, profile, metric, share)
        fitted = fit_one(profile.dataset, Candidate(encoder), profile.folds[-1].train)
        rows.append(
            [encoding, name, own.mean(), own.std(), len(fitted.get_feature_names_out()), seconds]
        )
        scores[name, encoding], done = own, done + role.cost
    results = pd.DataFrame(
        rows, columns=["encoding", "model", "score", "std", "columns", "seconds"]
    )
    return _with_differences(results, scores, profile.folds)


def _nested_scores(
    search: Search, profile: TableProfile, metric: Metric, progress: Progress
) -> tuple[np.ndarray, float]:
    """The score on each fold of the candidate that was best on the others, and the seconds.

    Those include the time of any embedding that an earlier search has already fitted.
    """
    dataset, outputs = profile.dataset, Outputs([profile.task.link.wrap(metric)])
    start = perf_counter() + dataset.cache.seconds_saved
    found = run_grid(dataset, search.candidates, profile.folds, outputs, progress=progress)
    seconds = perf_counter() + dataset.cache.seconds_saved - start
    dataset.cache.folds.clear()
    scores, folds = np.nan_to_num(found.test[0], nan=_WORST), np.arange(len(profile.folds))
    on_others = [np.delete(scores, fold, axis=1).mean(1) for fold in folds]
    return metric.sign * scores[np.argmax(on_others, axis=1), folds], seconds


def _with_differences(
    results: pd.DataFrame, scores: dict[tuple[str, str], np.ndarray], splits: list[Split]
) -> pd.DataFrame:
    """``results``, each tested against one-hot. ``scores`` has their folds, in the same order."""
    others = results[results["encoding"] != "one-hot"]
    differences = [
        scores[name, e] - scores[name, "one-hot"] for name, e in scores if e != "one-hot"
    ]
    ratio = float(np.mean([len(own.test) / len(own.train) for own in splits]))
    tested = corrected_differences(np.array(differences), ratio)
    results = results.join(tested.set_axis(others.index))
    return results.assign(significant=results["significant"].eq(True))


def judge_encodings(results: pd.DataFrame, metric: Metric) -> str:
    """Say in a sentence which encodings differ from one-hot, and which is best."""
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
