"""Test scores at default settings on real files."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, metrics

import torchml
from benchmarks.timing import data_folder

MOST_ROWS = 20_000
# File, target, the class to predict if any, and columns that are IDs or that leak the target.
FILES = [
    ("AmesHousing.tsv.gz", "SalePrice", None, ["Order", "PID"]),
    ("adult.data.gz", "c14", ">50K", []),
    ("bank.csv.gz", "y", "yes", []),
    ("bank-additional-full.csv.gz", "y", "yes", []),
    ("bike_hour.csv.gz", "cnt", None, ["instant", "dteday", "casual", "registered"]),
    ("california_housing.csv.gz", "median_house_value", None, []),
    ("diabetic_data.csv.gz", "readmitted", "<30", ["encounter_id", "patient_nbr"]),
    ("FuelConsumptionCo2.csv", "CO2EMISSIONS", None, []),
    ("movielens/ratings.csv.gz", "rating", None, []),
    ("winequality-red.csv", "quality", None, []),
    ("winequality-white.csv", "quality", None, []),
]


def tables() -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    for name, target, positive, unused in FILES:
        path = data_folder() / name
        if name.startswith("adult"):  # it has no header
            frame = pd.read_csv(path, header=None, skipinitialspace=True).add_prefix("c")
        else:
            frame = torchml.read_table(path).drop(columns=unused)
        frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
        y = frame.pop(target)
        for column in frame:
            if frame[column].dtype.kind not in "if" or column in ("userId", "movieId"):
                codes = pd.factorize(frame[column], use_na_sentinel=False)[0]
                frame[column] = pd.Categorical(codes)
        X = frame.set_axis([f"x{place}" for place in range(frame.shape[1])], axis=1)
        yield (
            name.split(".")[0],
            X,
            (y == positive).to_numpy(int) if positive else y.to_numpy(float),
        )


def peers(X: pd.DataFrame, kind: str) -> dict[str, Any]:
    import catboost
    import lightgbm
    import xgboost

    text = list(X.select_dtypes("category"))
    few = [name for name in text if X[name].nunique() < 255]
    return {
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(verbose=-1),
        "XGBoost": getattr(xgboost, f"XGB{kind}")(enable_categorical=True),
        "CatBoost": getattr(catboost, f"CatBoost{kind}")(
            verbose=0, allow_writing_files=False, cat_features=text
        ),
        "scikit-learn": getattr(ensemble, f"HistGradientBoosting{kind}")(
            categorical_features=few or None, random_state=0
        ),
    }


def trial(model: Any, X: pd.DataFrame, y: np.ndarray, seed: int) -> tuple[float, float]:
    """The test score, R² or AUC, and the seconds of the fit."""
    X_train, X_test, y_train, y_test = torchml.train_test_split(
        X, y, test_size=0.2, random_state=seed
    )
    start = time.perf_counter()
    model.fit(X_train, y_train)
    seconds = time.perf_counter() - start
    if y.dtype == float:
        return metrics.r2_score(y_test, model.predict(X_test)), seconds
    return metrics.roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]), seconds


def _compare(title: str, splits: int, ours: Callable[[str], dict[str, Any]]) -> None:
    print(f"\n{title}: test R2 or AUC, mean of {splits} splits (and seconds per fit)")
    leads: dict[str, list[float]] = {}
    for name, X, y in tables():
        kind = "Regressor" if y.dtype == float else "Classifier"
        own, others = ours(kind), peers(X, kind)
        means = {
            label: np.mean([trial(model, X, y, seed) for seed in range(splits)], axis=0)
            for label, model in (own | others).items()
        }
        cells = (
            f"{label} {score:.4f} ({seconds:.1f})" for label, (score, seconds) in means.items()
        )
        print(f"{name:21}", *cells, sep="  ", flush=True)
        for label in own:
            leads.setdefault(label, []).append(means[label][0] - max(means[k][0] for k in others))
    for label, lead in leads.items():
        print(
            f"{label} less the best peer: median {np.median(lead):+.4f}, least {min(lead):+.4f}, "
            f"ahead on {sum(value > 0 for value in lead)} of {len(lead)}"
        )


def defaults(repeats: int) -> None:
    def ours(kind: str) -> dict[str, Any]:
        task = "regression" if kind == "Regressor" else "classification"
        return {
            "torchml": getattr(torchml, f"GradientBoosting{kind}")(),
            "AutoModel": torchml.AutoModel(task, test_size=0),
        }

    _compare("Default settings", repeats, ours)
