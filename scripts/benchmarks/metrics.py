"""Metrics beside scikit-learn's."""

from functools import partial

import numpy as np
from sklearn import metrics as reference

from benchmarks.timing import print_race, race
from torchml import metrics


def auc(repeats: int) -> None:
    random, rows = np.random.default_rng(0), 5_000_000
    truth = random.integers(0, 2, rows)
    scores = random.normal(size=rows) + truth
    cases = {
        "distinct": (scores, None),
        "tied": (scores.round(2), None),
        "weighted": (scores, random.random(rows)),
    }
    metrics.roc_auc_score(truth, scores)
    for case, (given, weights) in cases.items():
        print(f"\nROC AUC of {rows:,} {case} scores")
        functions = {"torchml": metrics.roc_auc_score, "scikit-learn": reference.roc_auc_score}
        runs = {n: partial(f, truth, given, sample_weight=weights) for n, f in functions.items()}
        print_race(race(runs, repeats), "AUC")
