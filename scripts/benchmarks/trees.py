"""Trees on generated tables, beside LightGBM, XGBoost, CatBoost and scikit-learn."""

import ctypes
import multiprocessing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn import ensemble, metrics, model_selection, multioutput
from sklearn.base import clone

import torchml
from benchmarks.timing import data_folder, memory_status, print_race, race

TEST_ROWS = 50_000


def generate(rows: int, width: int = 28, classes: int = 2, levels: tuple[int, ...] = ()) -> Any:
    """Training and test rows with an interaction, curves, many weak effects and noise."""
    random, total = np.random.default_rng(0), rows + TEST_ROWS
    X: Any = random.standard_normal((total, width), np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) - 0.8
    scores = X[:, 4:20] @ random.normal(0, 0.25, (min(16, width - 4), classes))
    scores += signal[:, None] * np.linspace(0, 1, classes) + random.gumbel(size=(total, classes))
    if levels:
        X = pd.DataFrame(X).add_prefix("x")
    for count in levels:
        level = (count * random.random(total) ** 2).astype(int)
        X[f"c{count}"] = pd.Categorical(level)
        scores[:, 1] += random.normal(0, 0.5, count)[level]
    y = scores.argmax(1)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def boosters(rounds: int = 100, has_text: list[str] | None = None) -> dict[str, Any]:
    """The same model in each library: depth 6, 255 bins, every row and column in every round."""
    import catboost
    import lightgbm
    import xgboost

    threads = torch.get_num_threads()
    shared: Any = {"n_estimators": rounds, "learning_rate": 0.1, "max_depth": 6}
    light = {"num_leaves": 64, "n_jobs": threads, "verbose": -1, "reg_lambda": 1, **shared}
    ours: Any = {
        "max_features": 1.0,
        "min_samples_leaf": 20,
        "l2_regularization": 1,
        "early_stopping": False,
    }
    return {
        "torchml": torchml.GradientBoostingClassifier(
            subsample=1.0, device="cpu", **ours, **shared
        ),
        "LightGBM": lightgbm.LGBMClassifier(**light),
        "LightGBM, quantized": lightgbm.LGBMClassifier(use_quantized_grad=True, **light),
        "XGBoost": xgboost.XGBClassifier(n_jobs=threads, enable_categorical=True, **shared),
        "CatBoost": catboost.CatBoostClassifier(
            thread_count=threads,
            verbose=0,
            allow_writing_files=False,
            cat_features=has_text,
            **shared,
        ),
        "scikit-learn": ensemble.HistGradientBoostingClassifier(
            max_iter=rounds,
            learning_rate=0.1,
            max_depth=6,
            max_leaf_nodes=None,
            l2_regularization=1,
            early_stopping=False,
        ),
    }


def compare(title: str, models: dict[str, Any], data: Any, repeats: int) -> None:
    X, y, X_test, y_test = data
    print(f"\n{title}")
    clone(models["torchml"]).set_params(n_estimators=1).fit(X[:10_000], y[:10_000])  # compiles
    results = race({name: partial(model.fit, X, y) for name, model in models.items()}, repeats)

    def score(probabilities: np.ndarray) -> float:
        if probabilities.shape[1] == 2:
            return metrics.roc_auc_score(y_test, probabilities[:, 1])
        return metrics.log_loss(
            y_test, probabilities.astype(float) / probabilities.sum(1, float)[:, None]
        )

    scored = {name: (s, score(model.predict_proba(X_test))) for name, (s, model) in results.items()}
    print_race(scored, "test AUC" if y.max() == 1 else "test log loss")


def boosting(repeats: int) -> None:
    models = {name: model for name, model in boosters().items() if name[0] in "tL"}
    compare("Boosting, 100 rounds on 400,000 x 28", models, generate(400_000), repeats)


def shapes(repeats: int) -> None:
    compare("Tall: 100 rounds on 1,000,000 x 28", boosters(), generate(1_000_000), repeats)
    compare("Wide: 30 rounds on 20,000 x 1,000", boosters(30), generate(20_000, 1000), repeats)
    compare(
        "Ten classes: 30 rounds on 100,000 x 28",
        boosters(30),
        generate(100_000, classes=10),
        repeats,
    )
    levels = (5, 12, 30, 100, 250, 1000, 5000, 50_000)
    models = boosters(has_text=[f"c{count}" for count in levels])
    del models["scikit-learn"]  # it takes at most 255 levels
    title = "Categorical: 100 rounds on 200,000 x 20, eight columns of 5 to 50,000 levels"
    compare(title, models, generate(200_000, 12, levels=levels), repeats)


def forest(repeats: int) -> None:
    models = {
        "torchml": torchml.RandomForestClassifier(40, device="cpu"),
        "scikit-learn": ensemble.RandomForestClassifier(40, n_jobs=-1, random_state=0),
    }
    compare("Forest: 40 full-depth trees on 100,000 x 28", models, generate(100_000), repeats)


def one_hot_forest(repeats: int) -> None:
    frame = pd.read_csv(data_folder() / "AmesHousing.tsv.gz", sep="\t")
    y = frame.pop("SalePrice").to_numpy()
    table = pd.get_dummies(frame.drop(columns=["Order", "PID"])).fillna(0).to_numpy(np.float32)
    models = {
        "torchml": torchml.RandomForestRegressor(100, device="cpu"),
        "scikit-learn": ensemble.RandomForestRegressor(100, n_jobs=-1, random_state=0),
    }
    # A few odd houses decide the score of any one split.
    folds = list(model_selection.KFold(5, shuffle=True, random_state=0).split(table))

    def fit_each(model: Any) -> list[Any]:
        return [clone(model).fit(table[train], y[train]) for train, _ in folds]

    def score(fitted: list[Any]) -> float:
        pairs = zip(fitted, folds, strict=True)
        return float(np.mean([own.score(table[test], y[test]) for own, (_, test) in pairs]))

    print(f"\nForest: 100 full-depth trees on each of 5 folds of one-hot Ames, {table.shape}")
    torchml.RandomForestRegressor(2, device="cpu").fit(table, y)
    results = race({name: partial(fit_each, model) for name, model in models.items()}, repeats)
    print_race({name: (s, score(fitted)) for name, (s, fitted) in results.items()}, "test R2")


def several_targets(repeats: int) -> None:
    """Ten targets on scales of their own. Each mixes six shared effects, and has one to itself."""
    import lightgbm

    random, rows = np.random.default_rng(0), 100_000
    X = random.standard_normal((rows + TEST_ROWS, 28), np.float32)
    effects = [X[:, 0] * X[:, 1], np.sin(2 * X[:, 2]), np.abs(X[:, 3]), *X[:, 4:7].T]
    Y = np.column_stack(effects) @ random.normal(0, 0.5, (6, 10)) + 0.5 * np.tanh(X[:, 10:20])
    Y = (Y + random.standard_normal(Y.shape)) * 10.0 ** np.arange(-4, 6)
    options = boosters()["torchml"].get_params() | {"loss": "squared_error", "n_estimators": 220}
    del options["class_weight"]
    ours = torchml.GradientBoostingRegressor(**options)
    models = {"torchml": ours}
    for name in ("LightGBM", "LightGBM, quantized"):
        theirs = lightgbm.LGBMRegressor(**boosters()[name].get_params())
        models[name] = multioutput.MultiOutputRegressor(theirs)
    print("\nTen targets on 100,000 x 28: 220 rounds of vector leaves, and ten fits of 100 rounds")
    ours.fit(X[:500], Y[:500])
    results = race({k: partial(m.fit, X[:rows], Y[:rows]) for k, m in models.items()}, repeats)
    print_race({k: (s, m.score(X[rows:], Y[rows:])) for k, (s, m) in results.items()}, "test R2")


def tuning(repeats: int) -> None:
    X, y, _, _ = generate(20_000)
    models, options = boosters(), {"cv": 10, "scoring": "roc_auc"}
    for rounds in ([50, 100, 200], [100]):
        grid = {"max_depth": [4, 6], "learning_rate": [0.05, 0.1], "n_estimators": rounds}
        light = models["LightGBM"].set_params(n_jobs=1)
        searches = {
            "torchml": torchml.GridSearchCV(models["torchml"], grid, **options),  # type: ignore[arg-type]
            "LightGBM": model_selection.GridSearchCV(light, grid, n_jobs=-1, **options),
        }
        print(f"\nTuning on 20,000 x 28, 10 folds x {grid}")
        results = race({name: partial(s.fit, X, y) for name, s in searches.items()}, repeats)
        print_race({name: (s, found.best_score_) for name, (s, found) in results.items()}, "CV AUC")


def prediction(repeats: int) -> None:
    X, y, _, _ = generate(1_000_000)
    models = {
        k: m.fit(X[:100_000], y[:100_000])
        for k, m in boosters().items()
        if k in ("torchml", "LightGBM", "XGBoost")
    }

    def one_by_one(model: Any) -> np.ndarray:
        return np.concatenate([model.predict_proba(X[row : row + 1]) for row in range(2000)])

    for title, runs in {
        "1,000,000 rows at once": {k: partial(m.predict_proba, X) for k, m in models.items()},
        "2,000 rows one by one": {k: partial(one_by_one, m) for k, m in models.items()},
    }.items():
        print(f"\nPrediction by 100 trees, {title}")
        results = race(dict(runs), repeats + 1).items()
        print_race(
            {k: (s, metrics.roc_auc_score(y[: len(p)], p[:, 1])) for k, (s, p) in results}, "AUC"
        )


def scaling(repeats: int) -> None:
    X, y, _, _ = generate(2_000_000)
    model = boosters(50)["torchml"].fit(X[:50_000], y[:50_000])
    for small in (100_000, 200_000):
        runs = {str(rows): partial(model.fit, X[:rows], y[:rows]) for rows in (small, 10 * small)}
        short, long = (seconds for seconds, _ in race(dict(runs), repeats).values())
        print(
            f"50 rounds, {small:,} rows: {short:.2f}s; ten times: {long:.2f}s, {long / short:.1f}x"
        )


def _peak_bytes(name: str) -> int:
    X, y, _, _ = generate(1_000_000)
    model = boosters(20)[name].fit(X[:500], y[:500])
    ctypes.CDLL(None).malloc_trim(0)  # so that the fit cannot hide in memory freed earlier
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak; Linux only
    before = memory_status("VmRSS")
    model.fit(X, y)
    return memory_status("VmHWM") - before


def memory(repeats: int) -> None:
    print("\nPeak memory of a fit on 1,000,000 x 28, beyond the input")
    for name in ("torchml", "LightGBM"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(f"{name:26} {pool.apply(_peak_bytes, [name]) / 2**20:6.0f} MiB")
