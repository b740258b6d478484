"""Cross-validating each encoding with each model."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from torchml.auto.encodings.contestants import NATIVE, ONE_HOT, Contestant
from torchml.auto.encodings.models import MODELS, NET_VECTOR_SIZE, Effort, Grid
from torchml.auto.search.encoders import fix_choices, native_columns
from torchml.auto.search.profile import TableProfile
from torchml.base.engine import Candidate, Outputs, fit_one, run_grid
from torchml.core.errors import listing
from torchml.core.progress import Progress, portion
from torchml.core.warnings import SearchWarning, warn
from torchml.metrics.scoring import Metric
from torchml.preprocess.compose.recipes import make_encoders, name_and_size
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.table.column_names import column_indices

_WORST = -1e300  # in place of a score that is undefined
_MOST_DENSE_CELLS = 20_000_000  # of one-hot input to the network, which makes every fold dense
_NEAR_THE_END = 0.95  # of its length, past which a model's best round means that it wanted more


def score_encodings(
    profile: TableProfile, columns: list[Any], pairs: list[tuple[str, Contestant]], effort: Effort,
    metric: Metric, progress: Progress,
) -> pd.DataFrame:  # fmt: skip
    """A row for each pair of a model and an encoding of ``columns``.

    Its ``folds`` has the score on each, and ``is_cut_short`` says if the model was still improving.
    """
    encoders = [_encoder(profile, columns, *pair, effort) for pair in pairs]
    rows, done, total = [], 0.0, sum(MODELS[name].cost for name, _ in pairs)
    for (name, contestant), encoder in zip(pairs, encoders, strict=True):
        grid, cost = MODELS[name].grid(profile, effort), MODELS[name].cost
        model, fed, size = grid.model.set_params(device=encoder.device), encoder, 1
        if name == "net":
            size = contestant.own_size or NET_VECTOR_SIZE
            model.set_params(embedding_size=size)
            if looked_up := _as_look_ups(encoder, profile, contestant.label):
                fed = looked_up
                model.set_params(embedding_size=effort.hidden[0])
        if MODELS[name].style == "ordinal":
            model.set_params(categorical_features=native_columns(fed))
        share = portion(progress, done / total, cost / total)
        found = _nested_scores(fed, grid, profile, metric, share)
        fitted = fit_one(profile.dataset, Candidate(encoder), profile.folds[-1].train)
        width = len(fitted.get_feature_names_out()) + (size - 1) * len(native_columns(encoder))
        rows.append({"encoding": contestant.label, "model": name, "columns": width} | found)
        done += cost
    return pd.DataFrame(rows)


def _encoder(
    profile: TableProfile, columns: list[Any], model: str, contestant: Contestant, effort: Effort
) -> TableEncoder:
    """The step before ``model``. Numbers, lists and text are encoded as usual."""
    given, choice = (profile.dataset, profile.train), contestant.choice
    usual = fix_choices(profile.encoder, "one-hot", *given).get_params()["encoders"]
    chosen = usual | dict.fromkeys(columns, ONE_HOT if isinstance(choice, Mapping) else choice)
    table = profile.dataset.X
    by_index = dict(
        zip(column_indices("encodings", list(chosen), table), chosen.values(), strict=True)
    )
    if isinstance(choice, Mapping):
        named = column_indices("encodings", list(choice), table)
        by_index |= zip(named, choice.values(), strict=True)
    for index, own in by_index.items():
        if effort.neural and isinstance(own, str) and name_and_size(own)[0] == "neural":
            by_index[index] = make_encoders(own, profile.seed)[0].set_params(**effort.neural)
    encoder = clone(profile.encoder).set_params(encoders=by_index)
    return fix_choices(encoder, MODELS[model].style, *given)


def _as_look_ups(encoder: TableEncoder, profile: TableProfile, label: str) -> TableEncoder | None:
    """``encoder`` with codes in place of one-hot columns that are too many for the network.

    One-hot input gives each level a weight for every unit of the first layer. Looking up a vector
    of that length allows the same functions, and builds no columns.
    """
    table, chosen = profile.dataset.X, encoder.get_params()["encoders"]
    hot = [column for column, own in chosen.items() if own == ONE_HOT]
    width = sum(len(table.columns[i].levels) for i in column_indices("encodings", hot, table))
    if not encoder.sparse_output or width * len(table) <= _MOST_DENSE_CELLS:
        return None
    warn(
        f"With net, {label} makes {width:,} columns, too many to build. Each level looked up a "
        "vector as long as the first layer instead, which allows the same functions but trains "
        "as an embedding does.",
        SearchWarning,
    )
    codes = chosen | dict.fromkeys(hot, NATIVE)
    return clone(encoder).set_params(encoders=codes, sparse_output=False)


def _nested_scores(
    encoder: TableEncoder, grid: Grid, profile: TableProfile, metric: Metric, progress: Progress
) -> dict[str, Any]:
    """The score on each fold of the settings that were best on the others, and the seconds.

    Those include the time of any embedding that an earlier search has already fitted.
    """
    dataset, outputs = profile.dataset, Outputs([profile.task.link.wrap(metric)])
    pipeline = Pipeline([("encoder", encoder), ("model", grid.model)])
    candidates = [
        Candidate(
            pipeline, {f"model__{k}": v for k, v in own.items()}, stops_early=bool(grid.length)
        )
        for own in grid.settings
    ]
    start = perf_counter() + dataset.cache.seconds_saved
    found = run_grid(dataset, candidates, profile.folds, outputs, progress=progress)
    seconds = perf_counter() + dataset.cache.seconds_saved - start
    dataset.cache.folds.clear()
    scores, folds = np.nan_to_num(found.test[0], nan=_WORST), np.arange(len(profile.folds))
    best = np.argmax([np.delete(scores, fold, axis=1).mean(1) for fold in folds], axis=1)
    is_cut_short = False
    if grid.length:
        winner = int(np.bincount(best).argmax())
        most = (grid.model.get_params() | grid.settings[winner])[grid.length]
        length = (found.results[winner][0].found or {}).get(grid.length, 0)
        is_cut_short = length > _NEAR_THE_END * most
    own = metric.sign * scores[best, folds]
    return {"folds": own, "seconds": seconds, "is_cut_short": is_cut_short}


def warn_of_short_training(run: pd.DataFrame) -> None:
    """Name the encodings that longer training might have served better."""
    for model, own in run[run["is_cut_short"]].groupby("model", sort=False):
        warn(
            f"{model} was still improving when it had to stop, with {listing(own['encoding'])}. "
            "Longer training may score higher there.",
            SearchWarning,
        )
