"""The search, the whole command and Elastic-Net."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import compose, ensemble, impute, linear_model, model_selection, preprocessing
from sklearn.pipeline import Pipeline, make_pipeline

import torchml
from benchmarks.timing import data_folder, print_race, race


def ames() -> Path:
    return data_folder() / "AmesHousing.tsv.gz"


def peer_encoder(one_hot: bool) -> Any:
    """What ``TableEncoder`` does, from scikit-learn's parts."""
    text = compose.make_column_selector(dtype_exclude="number")
    numbers: Any = "passthrough"
    categories = preprocessing.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, min_frequency=10
    )
    if one_hot:
        numbers = make_pipeline(
            preprocessing.StandardScaler(), impute.SimpleImputer(add_indicator=True)
        )
        categories = preprocessing.OneHotEncoder(
            handle_unknown="infrequent_if_exist", min_frequency=10, sparse_output=False
        )
    return compose.ColumnTransformer([("categories", categories, text)], remainder=numbers)


def peer_model(ours: Any, grid: list[Any]) -> tuple[Any, list[Any]]:
    """scikit-learn's fastest model of the family with the same settings, and the same grid."""
    if hasattr(linear_model, type(ours).__name__):
        model = getattr(linear_model, type(ours).__name__)()
        return model.set_params(precompute=True) if hasattr(model, "precompute") else model, grid
    if isinstance(ours, torchml.RandomForestRegressor):
        return ensemble.RandomForestRegressor(ours.n_estimators, random_state=0), grid
    shared = ("learning_rate", "min_samples_leaf", "l2_regularization")
    # It runs on category codes, which is quicker for it than categorical splits.
    model = ensemble.HistGradientBoostingRegressor(
        max_leaf_nodes=None,
        max_features=0.4,
        random_state=0,
        **{key: getattr(ours, key) for key in shared},
    )
    return model, [{k.replace("n_estimators", "max_iter"): v for k, v in c.items()} for c in grid]


def grids(X: Any, y: np.ndarray) -> dict[str, tuple[Any, Any, dict[str, Any]]]:
    """An encoder, a model and a usual grid for each of four families."""
    one_hot, ordinal = (
        torchml.TableEncoder(own, encoders="native") for own in ("one-hot", "ordinal")
    )
    codes = list(range(-len(ordinal.fit(X).encoders_), 0))
    booster = torchml.GradientBoostingRegressor(
        learning_rate=0.05, min_samples_leaf=3, l2_regularization=1, categorical_features=codes
    )
    forest = torchml.RandomForestRegressor(100, categorical_features=codes, random_state=0)
    return {
        "ridge": (one_hot, torchml.Ridge(), {"alpha": np.geomspace(1e4, 1e-2, 24)}),
        "lasso": (one_hot, torchml.Lasso(), {"alpha": y.std() * np.geomspace(1, 3e-4, 24)}),
        "forest": (ordinal, forest, {"max_features": ["sqrt", 0.5], "min_samples_leaf": [1, 5]}),
        "boosting": (ordinal, booster, {"max_depth": [4, 6, 9], "n_estimators": [100, 200, 400]}),
    }


def search(repeats: int) -> None:
    frame = torchml.read_table(ames()).drop(columns=["Order", "PID"])
    y = frame.pop("SalePrice").to_numpy(float)
    train, test = torchml.train_test_split(np.arange(len(y)), test_size=0.2, random_state=0)
    folds = torchml.KFold(10, shuffle=True, random_state=0)
    theirs = partial(model_selection.GridSearchCV, n_jobs=-1)
    theirs(linear_model.Ridge(), {"alpha": [1, 2]}).fit(y[:, None], y)  # starts the workers
    torchml.GradientBoostingRegressor(n_estimators=1).fit(frame, y).predict(frame)

    print("\nAmes search, from the raw table")
    print(f"{'':12} {'fits':>5} {'torchml':>9} {'scikit-learn':>13} {'ratio':>6}  test R2")
    totals, winners = np.zeros(2), [(-np.inf, 0.0)] * 2
    for name, (encoder, model, values) in grids(frame.iloc[train], y[train]).items():
        candidates = model_selection.ParameterGrid(values)
        grid = [{f"model__{k}": [v] for k, v in own.items()} for own in candidates]
        peer, peer_grid = peer_model(model, grid)
        fitting, held = frame.iloc[train], frame.iloc[test]
        steps = [("encoder", encoder), ("model", model)]
        peer_steps = [("encoder", peer_encoder(encoder.encoding == "one-hot")), ("model", peer)]
        ours = torchml.GridSearchCV(Pipeline(steps), grid, cv=folds)
        other = theirs(Pipeline(peer_steps), peer_grid, cv=folds)
        runs = {"ours": ours.fit, "peer": other.fit}
        results = race({k: partial(fit, fitting, y[train]) for k, fit in runs.items()}, repeats)
        seconds = np.array([seconds for seconds, _ in results.values()])
        pairs = [(s.best_score_, s.score(held, y[test])) for _, s in results.values()]
        totals, winners = totals + seconds, list(map(max, winners, pairs))
        print_search_row(name, str(10 * len(grid)), seconds, pairs)
    print_search_row("all", "", totals, winners)


def print_search_row(name: str, fits: str, seconds: np.ndarray, scores: list[Any]) -> None:
    print(
        f"{name:12} {fits:>5} {seconds[0]:8.2f}s {seconds[1]:12.2f}s "
        f"{seconds[1] / seconds[0]:5.1f}x  {scores[0][1]:.4f} against {scores[1][1]:.4f}",
        flush=True,
    )


def command(repeats: int) -> None:
    """The default fit, first with an empty cache of kernels."""
    tables = {"houses": ["--example", "houses"], "Ames": [str(ames()), "--target", "SalePrice"]}
    for name, table in tables.items():
        print(f"\nThe default command on {name}")
        with tempfile.TemporaryDirectory() as folder:
            run = partial(_peak_of_fit, table, folder)
            for label, times in [("first run, which compiles", 1), ("later runs", repeats)]:
                seconds, peak = race({label: run}, times)[label]
                print(f"{label:30} {seconds:5.1f}s  {peak:.2f} GiB")


def _peak_of_fit(table: list[str], folder: str) -> float:
    """Run the command, with its kernels and its output in ``folder``. Returns its peak GiB."""
    arguments, quiet = [sys.executable, "-m", "torchml", "fit", *table], subprocess.DEVNULL
    environment = os.environ | {"NUMBA_CACHE_DIR": folder}
    process = subprocess.Popen(
        [*arguments, "--out", folder], env=environment, stdout=quiet, stderr=quiet
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        sys.exit("The command failed.")
    return usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def elastic_net(repeats: int) -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(100_000, 200))
    y = X[:, :20] @ random.normal(size=20) + 3 * random.normal(size=len(X))
    alphas, ratios = np.geomspace(3, 3e-3, 100), [0.1, 0.5, 0.9]
    grid, error = {"alpha": alphas, "l1_ratio": ratios}, "neg_mean_squared_error"

    def ours() -> float:
        found = torchml.GridSearchCV(torchml.ElasticNet(device="cpu"), grid, cv=10, scoring=error)
        return -found.fit(X, y).best_score_

    def peer(jobs: int | None) -> float:
        found = linear_model.ElasticNetCV(alphas=alphas, l1_ratio=ratios, cv=10, n_jobs=jobs)
        return found.fit(X, y).mse_path_.mean(-1).min()

    print("\nElastic-Net, 10 folds x 100 alphas x 3 ratios on 100,000 x 200")
    ours()
    runs = {"ElasticNetCV": partial(peer, None), "ElasticNetCV, n_jobs=-1": partial(peer, -1)}
    print_race(race({"torchml": ours, **runs}, repeats), "CV error")
