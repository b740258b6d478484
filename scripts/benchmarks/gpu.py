"""The GPU beside this package's own CPU path, and beside whichever peers are installed."""

import warnings
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from sklearn import metrics

import torchml
from benchmarks.timing import print_race, race
from benchmarks.trees import generate

_SHARED: Any = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 6}


def _peers(X: Any, y: Any) -> dict[str, Any]:
    """Those that can train here. XGBoost warns, and uses the CPU, if its build has no CUDA."""
    wanted = {}
    if find_spec("xgboost"):
        import xgboost

        wanted["XGBoost, GPU"] = xgboost.XGBClassifier(device="cuda", **_SHARED)
    if find_spec("lightgbm"):
        import lightgbm

        light = partial(lightgbm.LGBMClassifier, num_leaves=64, reg_lambda=1, verbose=-1, **_SHARED)
        wanted["LightGBM, GPU"] = light(device="cuda")
        wanted["LightGBM, CPU"] = light(n_jobs=torch.get_num_threads())
    peers = {}
    for name, model in wanted.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                model.fit(X, y)
            except Exception as error:
                warnings.warn(f"No GPU: {error}", stacklevel=1)
        if reasons := [str(w.message) for w in caught if "GPU" in str(w.message)]:
            print(f"{name} is left out. {reasons[0].splitlines()[0]}")
        else:
            peers[name] = model
    return peers


def boosting(device: str, rows: int, repeats: int) -> None:
    print(f"\nBoosting, 100 rounds on {rows:,} x 28, from NumPy")
    X, y, X_test, y_test = generate(rows)
    ours = partial(
        torchml.GradientBoostingClassifier,
        **{"max_features": 1.0, "subsample": 1.0, "l2_regularization": 1, **_SHARED},
    )
    models = {"torchml": ours(device=device), "torchml, CPU": ours(device="cpu")}
    for model in models.values():  # compiles the kernels
        model.fit(X[:500], y[:500]).predict(X[:500])
    models |= _peers(X[:500], y[:500])

    def run(model: Any) -> Any:
        model.fit(X, y).predict(X[:1])  # the answer waits for all that is queued
        return model

    results = race({name: partial(run, model) for name, model in models.items()}, repeats)
    auc = partial(metrics.roc_auc_score, y_test)
    print_race({k: (s, auc(m.predict_proba(X_test)[:, 1])) for k, (s, m) in results.items()}, "AUC")


def search(device: str, rows: int, repeats: int) -> None:
    print(f"\nThe whole search on {rows:,} x 28")
    X, y, _, _ = generate(rows)

    def run(device: str, rows: int = rows) -> float:
        return torchml.AutoModel(device=device).fit(X[:rows], y[:rows]).leaderboard_.test_score[0]

    runs = {"torchml": partial(run, device), "torchml, CPU": partial(run, "cpu")}
    for warm_up in runs.values():
        warm_up(rows=min(rows, 300))
    print_race(race(dict(runs), repeats), "test AUC")
