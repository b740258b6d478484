"""Whether each encoding is better than one-hot, worse or as good, or the folds cannot tell."""

import numpy as np
import pandas as pd

from torchml.auto.diagnostics.significance import corrected_differences
from torchml.base.engine import Split
from torchml.metrics.scoring import Metric

UNDECIDED = "cannot tell"
# A tie has its whole interval this near to zero. With units, it is a share of the score.
_TIE = 0.01


def fold_scores(runs: list[pd.DataFrame]) -> np.ndarray:
    """The score of each encoding and model (rows, folds) on the folds of all ``runs``."""
    return np.hstack([np.stack(run["folds"].tolist()) for run in runs])


def held_out_ratio(folds: list[Split]) -> float:
    """A fold's test rows over its training rows, on average."""
    return float(np.mean([len(own.test) / len(own.train) for own in folds]))


def compare_with_one_hot(
    runs: list[pd.DataFrame], folds: list[Split], metric: Metric
) -> pd.DataFrame:
    """The results of some runs of ``score_encodings``, each on its own shuffle of the ``folds``."""
    scores = fold_scores(runs)
    results = runs[0][["encoding", "model"]].assign(
        score=scores.mean(1),
        std=scores.std(1),
        columns=runs[0]["columns"],
        seconds=sum(run["seconds"] for run in runs),
    )
    is_one_hot = (results["encoding"] == "one-hot").to_numpy()
    one_hot = scores[is_one_hot][is_one_hot.cumsum() - 1][~is_one_hot]  # each model's first row
    tested = corrected_differences(scores[~is_one_hot] - one_hot, held_out_ratio(folds))
    negligible = _TIE * (np.abs(one_hot.mean(1)) if metric.has_units else 1)
    tested["outcome"] = np.select(
        [
            tested["significant"] & (metric.sign * tested["difference"] > 0),
            tested["significant"],
            np.maximum(-tested["low"], tested["high"]) <= negligible,
        ],
        ["better", "worse", "tie"],
        UNDECIDED,
    )
    results = results.join(tested.set_axis(results.index[~is_one_hot]))
    return results.assign(significant=results["significant"].eq(True))


def would_decide(run: pd.DataFrame, repeats: int, folds: list[Split], metric: Metric) -> bool:
    """Whether ``repeats`` runs like this one would settle a comparison that it leaves open."""
    now, then = (compare_with_one_hot([run] * n, folds, metric)["outcome"] for n in (1, repeats))
    return bool(((now == UNDECIDED) & (then != UNDECIDED)).any())


def judge_encodings(results: pd.DataFrame, metric: Metric) -> str:
    """Say in a sentence which encodings differ from one-hot, which may, and which is best."""
    if (results["outcome"].dropna() == "tie").all():
        return "No encoding differs from one-hot by more than chance."
    clauses = [
        f"with {model}, {_findings(own.sort_values('score', ascending=metric.sign < 0))}"
        for model, own in results.groupby("model", sort=False)
    ]
    best = results.loc[(results["score"] * metric.sign).idxmax()]
    clauses.append(
        f"the best {metric.name} is {best.score:.4g}, from {best.encoding} with {best.model}"
    )
    return "W" + "; ".join(clauses)[1:] + "."


def _findings(results: pd.DataFrame) -> str:
    """The outcomes of one model, as a clause."""
    better, worse, undecided = (
        results["encoding"][results["outcome"] == outcome].tolist()
        for outcome in ("better", "worse", UNDECIDED)
    )
    found = []
    if better:
        found.append(f"{_joined(better)} {'beats' if len(better) == 1 else 'beat'} one-hot")
    elif worse:
        start = "one-hot" if undecided else "nothing beats one-hot, which"
        found.append(f"{start} beats {_joined(worse)}")
    if undecided:
        found.append(f"these folds cannot tell {_joined(undecided)} from one-hot")
    return ", and ".join(found) or "every encoding ties with one-hot"


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
