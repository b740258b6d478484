"""Cross-validating each encoding with each model."""

from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from torchml.auto.search.encoders import fix_choices, native_columns
from torchml.auto.search.families import comparable_families
from torchml.auto.search.planning import Search
from torchml.auto.search.profile import TableProfile
from torchml.base.engine import Candidate, Outputs, fit_one, run_grid
from torchml.core.errors import InputError
from torchml.core.progress import Progress, portion
from torchml.metrics.scoring import Metric

ENCODINGS = ("one-hot", "ordinal", "target", "svd", "neural", "native")
_WORST = -1e300  # in place of a score that is undefined


def score_encodings(
    profile: TableProfile, columns: list[Any], models: list[str], encodings: list[str],
    metric: Metric, progress: Progress,
) -> pd.DataFrame:  # fmt: skip
    """A row for each of ``models`` with one-hot, and with each encoding that it can take.

    Its ``folds`` has the score on each.
    """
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
    rows, done, total = [], 0.0, sum(families[name][1].cost for name, _ in pairs)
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
        rows.append([encoding, name, own, len(fitted.get_feature_names_out()), seconds])
        done += role.cost
    return pd.DataFrame(rows, columns=["encoding", "model", "folds", "columns", "seconds"])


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
