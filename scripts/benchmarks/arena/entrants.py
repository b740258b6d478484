"""Fit one entrant on some tables, and print a line of JSON for each.

    python -m benchmarks.arena.entrants ENTRANT TABLE ...

Each library is imported on use, since the peers have an environment of their own.
"""

import json
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.arena.tables import Parts, error, load

Predict = Callable[[pd.DataFrame], Any]
_WARM_UP_ROWS = 300
_TICK = 0.01  # of the clock that counts CPU seconds


def _kind(parts: Parts) -> str:
    return "Classifier" if parts.classes else "Regressor"


def _text_columns(parts: Parts) -> list[str]:
    return [name for name in parts.X if parts.X[name].dtype == object]


def _predictor(model: Any, parts: Parts, prepare: Predict = lambda X: X) -> Predict:
    predict = model.predict_proba if parts.classes else model.predict
    return lambda X: predict(prepare(X))


def _estimator(stem: str, parts: Parts) -> Predict:
    import torchml

    model = getattr(torchml, stem + _kind(parts))(device="cpu")
    return _predictor(model.fit(parts.X, parts.y), parts)


def _workflow(effort: str, parts: Parts) -> Predict:
    import torchml

    task = "classification" if parts.classes else "regression"
    model = torchml.AutoModel(task, device="cpu", effort=effort)
    return _predictor(model.fit(parts.X, parts.y), parts)


def _catboost(parts: Parts) -> Predict:
    import catboost

    text = _text_columns(parts)

    def prepare(X: pd.DataFrame) -> pd.DataFrame:
        return X.fillna(dict.fromkeys(text, "(missing)"))

    kind = getattr(catboost, f"CatBoost{_kind(parts)}")
    model = kind(verbose=0, allow_writing_files=False, cat_features=text, thread_count=1)
    return _predictor(model.fit(prepare(parts.X), parts.y), parts, prepare)


def _lightgbm(parts: Parts) -> Predict:
    import lightgbm

    kinds = {name: parts.X[name].astype("category").dtype for name in _text_columns(parts)}
    model = getattr(lightgbm, f"LGBM{_kind(parts)}")(verbose=-1, n_jobs=1)
    return _predictor(model.fit(parts.X.astype(kinds), parts.y), parts, lambda X: X.astype(kinds))


def _realmlp(parts: Parts) -> Predict:
    import pytabkit

    text = _text_columns(parts)
    filling = {name: "(missing)" if name in text else parts.X[name].median() for name in parts.X}
    kind = getattr(pytabkit, f"RealMLP_TD_{_kind(parts)}")
    metric = {"val_metric_name": "cross_entropy", "use_ls": False} if parts.classes else {}
    model = kind(device="cpu", n_threads=1, random_state=0, **metric)
    model.fit(parts.X.fillna(filling), parts.y, cat_col_names=text)
    return _predictor(model, parts, lambda X: X.fillna(filling))


def _autogluon(parts: Parts, **options: Any) -> Predict:
    from autogluon.tabular import TabularPredictor

    problem, metric = {0: ("regression", "rmse"), 2: ("binary", "roc_auc")}.get(
        parts.classes, ("multiclass", "log_loss")
    )
    folder = tempfile.TemporaryDirectory()  # which lasts as long as the function below
    model = TabularPredictor("target__", problem, metric, folder.name, verbosity=0)
    model.fit(parts.X.assign(target__=parts.y), num_cpus=1, **options)
    return _predictor(model, parts, lambda X: folder and X)


OURS: dict[str, Callable[[Parts], Predict]] = {
    "booster": partial(_estimator, "GradientBoosting"),
    "net": partial(_estimator, "TabularNet"),
    "quick": partial(_workflow, "quick"),
    "standard": partial(_workflow, "standard"),
    "best": partial(_workflow, "best"),
}
PEERS: dict[str, Callable[[Parts], Predict]] = {
    "LightGBM": _lightgbm,
    "CatBoost": _catboost,
    "RealMLP": _realmlp,
    "AutoGluon": partial(_autogluon, presets="medium", time_limit=600),
    "AutoGluon-best": partial(_autogluon, presets="best_v150", time_limit=300),
}


def _warm_up(entrant: str, parts: Parts) -> None:
    """Load the entrant's libraries and kernels, which is not timed."""
    if entrant.startswith("AutoGluon"):
        for module in ("autogluon.tabular", "lightgbm", "catboost", "xgboost", "torch"):
            __import__(module)
        return
    rows = slice(_WARM_UP_ROWS)
    X = parts.X.iloc[rows, :10]
    (OURS | PEERS)[entrant](replace(parts, X=X, y=parts.y[rows].astype(float), classes=0))


def main(entrant: str, *names: str) -> None:
    warnings.simplefilter("ignore")
    _warm_up(entrant, load("sacramento"))
    for name in names:
        parts, start = load(name), sum(os.times()[:4])
        predict = (OURS | PEERS)[entrant](parts)
        seconds = sum(os.times()[:4]) - start
        found = error(parts, np.asarray(predict(parts.X_test)))
        facts = {"table": name, "entrant": entrant, "classes": parts.classes}
        print(
            json.dumps(facts | {"error": found, "seconds": max(_TICK, round(seconds, 2))}),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
