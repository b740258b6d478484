"""The tables on which linear models are timed."""

import csv
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.timing import data_folder


def correlated(rows: int, width: int, correlation: float, used: int) -> tuple[Any, Any]:
    """Each column follows the one before it. The noise is a third of the signal."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width))
    for column in range(1, width):
        X[:, column] = correlation * X[:, column - 1] + (1 - correlation**2) ** 0.5 * X[:, column]
    signal = X[:, random.choice(width, used, replace=False)] @ random.normal(size=used)
    return X, signal + signal.std() / 3 * random.normal(size=rows)


def messages() -> tuple[Any, Any]:
    """TF-IDF of the words and word pairs in text messages, and whether each is spam."""
    path = data_folder() / "SMSSpamCollection.tsv.gz"
    table = pd.read_csv(path, sep="\t", header=None, quoting=csv.QUOTE_NONE)
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(table[1])
    return X.tocsc(), (table[0] == "spam").to_numpy(float)


def claims(numbers: int, levels: tuple[int, ...] = (), rows: int = 100_000) -> tuple[Any, Any]:
    """A frame of numbers and of categories with so many ``levels``, and Tweedie amounts.

    The power is 1.5, about 60% of the amounts are zero, and half of the columns matter.
    """
    random = np.random.default_rng(0)
    frame = pd.DataFrame(correlated(rows, numbers, 0.5, 1)[0]).add_prefix("number")
    for index, count in enumerate(levels):
        codes = random.choice(count, rows, p=random.dirichlet(np.full(count, 2)))
        frame[f"category{index}"] = pd.Categorical(codes)
    columns = pd.get_dummies(frame, dtype=float).to_numpy()
    width = columns.shape[1]
    signal = columns @ (random.normal(size=width) * (random.random(width) < 0.5))
    root = np.exp(0.35 * (signal - signal.mean()) / signal.std())  # of the mean
    return frame, random.gamma(random.poisson(root / 2), 2 * root)
