"""The results of searches and of cross-validation, and the tables that a notebook shows of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from torchml.base.engine import GridResults, Params
from torchml.base.estimators.display import html_tables


def ranks(means: np.ndarray) -> np.ndarray:
    """Ranks from 1 for the greatest. Ties share the better rank, and NaN comes last."""
    losses = np.where(np.isnan(means), np.nan, -means)
    return (np.searchsorted(np.sort(losses), losses) + 1).astype(np.int32)


def search_results(
    candidates: Sequence[Params], names: list[str], scores: GridResults, with_train: bool
) -> dict[str, Any]:
    """A search's ``cv_results_``, for the scorers called ``names``."""
    results: dict[str, Any] = {}

    def summarise(name: str, values: np.ndarray) -> None:
        with np.errstate(invalid="ignore"):
            results[f"mean_{name}"], results[f"std_{name}"] = values.mean(1), values.std(1)

    summarise("fit_time", scores.fit_seconds)
    summarise("score_time", scores.score_seconds)
    for name in dict.fromkeys(name for params in candidates for name in params):
        values = np.fromiter((params.get(name) for params in candidates), object)
        if all(isinstance(value, int | float | np.number) for value in values):
            values = np.array(values.tolist())
        absent = [name not in params for params in candidates]
        results[f"param_{name}"] = np.ma.MaskedArray(values, absent)
    results["params"] = list(candidates)
    for index, name in enumerate(names):
        for side, values in [("test", scores.test), ("train", scores.train)][: 1 + with_train]:
            for fold, column in enumerate(values[index].T):
                results[f"split{fold}_{side}_{name}"] = column
            summarise(f"{side}_{name}", values[index])
            results.setdefault(f"rank_test_{name}", ranks(values[index].mean(1)))
    return results


def leaderboard(results: dict[str, Any], best: int | None) -> pd.DataFrame:
    """The parameters and mean scores of ``cv_results_``: the ``best`` first, and then by rank."""
    table = pd.DataFrame(results["params"], dtype=object).map(_shown)
    for name, values in results.items():
        if name.startswith(("mean_test", "std_test", "mean_train", "mean_fit")):
            table[name] = values
    ranked = [own for name, own in results.items() if name.startswith("rank_")]
    deciding = min(ranked, key=lambda own: own[best or 0])
    return table.iloc[np.lexsort((deciding, np.arange(len(table)) != best))]


def _shown(parameter: Any) -> Any:
    return "" if parameter is np.nan else parameter  # which another grid has, and this one lacks


class FoldScores(dict[str, Any]):
    """What ``cross_validate`` returns: a dict, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        by_fold = pd.DataFrame({k: v for k, v in self.items() if isinstance(v, np.ndarray)})
        by_fold.index = [f"fold {number + 1}" for number in range(len(by_fold))]
        spread = {"mean": by_fold.mean(skipna=False), "std": by_fold.std(ddof=0, skipna=False)}
        return html_tables({"Cross-validation": pd.concat([pd.DataFrame(spread).T, by_fold])})
