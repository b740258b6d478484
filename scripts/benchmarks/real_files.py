"""Test scores at default settings on real files."""

import time
from collections.abc import Iterator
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
        X = frame.set_axis([f"x{index}" for index in range(frame.shape[1])], axis=1)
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


def defaults(repeats: int) -> None:
    """AutoModel takes long, so it is compared on the first split alone."""
    print(f"\nDefault settings: test R2 or AUC, mean of {repeats} splits (and seconds per fit)")
    leads: dict[str, list[float]] = {"torchml": [], "AutoModel": []}
    for name, X, y in tables():
        kind = "Regressor" if y.dtype == float else "Classifier"
        models = {"torchml": getattr(torchml, f"GradientBoosting{kind}")(), **peers(X, kind)}
        results = {
            k: np.array([trial(m, X, y, s) for s in range(repeats)]) for k, m in models.items()
        }
        auto = torchml.AutoModel(
            "regression" if y.dtype == float else "classification", test_size=0
        )
        results["AutoModel"] = np.array([trial(auto, X, y, 0)])
        cells = (f"{k} {r[:, 0].mean():.4f} ({r[:, 1].mean():.1f})" for k, r in results.items())
        print(f"{name:21}", *cells, sep="  ", flush=True)
        for label, lead in leads.items():
            own = results[label][:, 0]
            best = max(r[: len(own), 0].mean() for k, r in results.items() if k not in leads)
            lead.append(own.mean() - best)
    for label, lead in leads.items():
        print(
            f"{label} less the best peer: median {np.median(lead):+.4f}, least {min(lead):+.4f}, "
            f"ahead on {sum(value > 0 for value in lead)} of {len(lead)}"
        )
