"""Random search, learning curves, importances and ensembles on California housing."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from scipy import stats
from sklearn import ensemble, inspection, linear_model, model_selection, tree

import torchml
from benchmarks.timing import data_folder, print_race, race


def selection(repeats: int) -> None:
    frame = torchml.read_table(data_folder() / "california_housing.csv.gz")
    y = frame.pop("median_house_value").to_numpy() / 1e5
    X = torchml.TableEncoder().fit_transform(frame).astype(np.float64)
    X, X_test, y, y_test = torchml.train_test_split(X, y, random_state=0)
    theirs = SimpleNamespace(
        **vars(ensemble)
        | vars(inspection)
        | vars(linear_model)
        | vars(model_selection)
        | vars(tree)
    )

    def search(library: Any, **options: Any) -> float:
        space = {"alpha": stats.loguniform(1e-4, 1), "l1_ratio": stats.uniform(0.1, 0.9)}
        options |= {"n_iter": 30, "random_state": 0}
        return (
            library.RandomizedSearchCV(library.ElasticNet(), space, **options).fit(X, y).best_score_
        )

    def curve(library: Any, **options: Any) -> float:
        model = library.DecisionTreeRegressor(min_samples_leaf=10)
        return library.learning_curve(model, X, y, **options)[2][-1].mean()

    def bagging(library: Any, **options: Any) -> float:
        model = library.BaggingRegressor(n_estimators=20, random_state=0, **options)
        return model.fit(X, y).score(X_test, y_test)

    def stacking(library: Any, **options: Any) -> float:
        members = [
            ("a", library.Ridge()),
            ("b", library.DecisionTreeRegressor(min_samples_leaf=10)),
        ]
        return library.StackingRegressor(members, **options).fit(X, y).score(X_test, y_test)

    def importance(library: Any, **options: Any) -> float:
        model = library.DecisionTreeRegressor(min_samples_leaf=10).fit(X, y)
        options |= {"n_repeats": 10, "random_state": 0}
        return library.permutation_importance(
            model, X_test, y_test, **options
        ).importances_mean.max()

    for job in (search, curve, bagging, stacking, importance):
        print(job.__name__)
        runs: dict[str, Any] = {
            "torchml": partial(job, torchml),
            "scikit-learn": partial(job, theirs, n_jobs=torch.get_num_threads()),
        }
        race(runs, 1)
        print_race(race(runs, repeats), "fall in R²" if job is importance else "R²")
