"""The GPU beside this package's own CPU path, and beside whichever peers are installed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import torchml
from benchmarks.timing import race
from benchmarks.trees import generate

_ROUNDS, _TREES, _WARM_UP_ROWS = 100, 100, 300
_BOOSTING: Any = {"learning_rate": 0.1, "max_depth": 6}


@dataclass(frozen=True)
class Contest:
    """One model in each library. Each is made from a device and a share of its usual length."""

    rows: int
    ours: Callable[[str, float], Any]
    peers: dict[str, Callable[[str, float], Any]] = field(default_factory=dict)  # by module
    width: int = 28
    levels: tuple[int, ...] = ()
    times_prediction: bool = False

    def table(self, rows: int) -> Any:
        X, y, X_test, y_test = generate(rows, self.width, levels=self.levels)
        return X, y.astype(np.int32), X_test[:rows], y_test[:rows]

    def measure(self, model: Any, table: Any, repeats: int) -> dict[str, float]:
        """The seconds from NumPy arrays to a fitted model, once its kernels are compiled."""
        X, y, X_test, y_test = table
        asked = (
            X_test if self.times_prediction else X_test[:1]
        )  # which waits for all that is queued
        if len(X) > 10 * _WARM_UP_ROWS:
            model.fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS]).predict(X[:1])
        seconds, _ = race({"": lambda: model.fit(X, y).predict(asked)}, repeats)[""]
        has_chances = hasattr(model, "predict_proba")
        scores = (
            np.asarray(model.predict_proba(X_test))[:, 1] if has_chances else model.predict(X_test)
        )
        return {"seconds": seconds, "AUC": float(roc_auc_score(y_test, scores))}


def _length(usual: int, share: float) -> int:
    return max(2, round(usual * share))


def _boosting(device: str, share: float) -> Any:
    shared = {"max_features": 1.0, "subsample": 1.0, "l2_regularization": 1, **_BOOSTING}
    rounds = _length(_ROUNDS, share)
    return torchml.GradientBoostingClassifier(n_estimators=rounds, device=device, **shared)


def _xgboost(device: str, share: float) -> Any:
    kind = import_module("xgboost").XGBClassifier
    return kind(n_estimators=_length(_ROUNDS, share), device=device, **_BOOSTING)


def _lightgbm(device: str, share: float) -> Any:
    kind = partial(
        import_module("lightgbm").LGBMClassifier, num_leaves=64, reg_lambda=1, verbose=-1
    )
    return kind(n_estimators=_length(_ROUNDS, share), device=device.split(":")[0], **_BOOSTING)


def _catboost(device: str, share: float) -> Any:
    kind = partial(
        import_module("catboost").CatBoostClassifier, verbose=0, allow_writing_files=False
    )
    task = "CPU" if device == "cpu" else "GPU"
    return kind(n_estimators=_length(_ROUNDS, share), task_type=task, border_count=254, **_BOOSTING)


def _forest(kind: Any, share: float, **more: Any) -> Any:
    return kind(n_estimators=_length(_TREES, share), max_depth=16, max_features="sqrt", **more)


def _cuml(module: str, name: str) -> Any:
    return getattr(import_module(f"cuml.{module}"), name)


def _alphas(share: float) -> Any:
    return np.geomspace(0.1, 1e-4, _length(50, share))


def _cuml_paths(device: str, share: float) -> Any:
    from sklearn.model_selection import GridSearchCV

    lasso = _cuml("linear_model", "Lasso")()
    return GridSearchCV(lasso, {"alpha": _alphas(share)}, scoring="neg_mean_squared_error")


def _embedding(device: str, share: float) -> Any:
    embedder = torchml.NeuralEmbedder(epochs=_length(5, share), cv=2, device=device)
    return make_pipeline(embedder, torchml.LogisticRegression(device=device))


def _whole_fit(device: str, share: float) -> Any:
    return torchml.AutoModel(models=None if share == 1 else ["ridge"], device=device)


CONTESTS = {
    "boosting": Contest(
        10_000_000, _boosting, {"xgboost": _xgboost, "catboost": _catboost, "lightgbm": _lightgbm}
    ),
    "forests": Contest(
        1_000_000,
        lambda device, share: _forest(torchml.RandomForestClassifier, share, device=device),
        {"cuml": lambda _, share: _forest(_cuml("ensemble", "RandomForestClassifier"), share)},
    ),
    "linear": Contest(
        500_000,
        lambda device, share: torchml.LassoCV(alphas=_alphas(share), cv=5, device=device),
        {"cuml": _cuml_paths},
        width=200,
    ),
    "networks": Contest(
        200_000,
        lambda device, share: torchml.TabularNetClassifier(
            max_iter=_length(5, share), early_stopping=False, device=device
        ),
    ),
    "embeddings": Contest(500_000, _embedding, width=8, levels=(10_000, 1000, 100)),
    "neighbours": Contest(
        500_000,
        lambda device, _: torchml.KNeighborsClassifier(15, device=device),
        {"cuml": lambda *_: _cuml("neighbors", "KNeighborsClassifier")(n_neighbors=15)},
        times_prediction=True,
    ),
    "fit": Contest(100_000, _whole_fit),
}
