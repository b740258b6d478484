"""A finished run as records, and as the plain data that ``summary_`` and ``--json`` give.

Scores are in each metric's own sign, and NaN where they are undefined.
"""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd

from torchml.auto.decisions import Decision
from torchml.auto.search.families import BASELINE
from torchml.core.records import storable
from torchml.preprocess.log import LogEntry


@storable
@dataclass(frozen=True)
class MetricScores:
    """A model's scores by one metric."""

    cv_score: float
    cv_std: float
    train_score: float
    test_score: float


@storable
@dataclass(frozen=True)
class Member:
    """A candidate in the ensemble."""

    model: str
    params: dict[str, Any]
    weight: float


@storable
@dataclass(frozen=True)
class LeaderboardRow:
    """A family's best candidate, the ensemble or the baseline."""

    model: str
    params: dict[str, Any]
    seconds: float
    scores: dict[str, MetricScores]  # by metric, starting with the one that decides
    threshold: float | None
    members: list[Member] | None = None  # only for the ensemble
    temperature: float | None = None  # likewise

    @property
    def deciding(self) -> MetricScores:
        return next(iter(self.scores.values()))

    @property
    def is_baseline(self) -> bool:
        return self.model == BASELINE.name

    def flat(self) -> dict[str, Any]:
        """The row's first columns, with the deciding metric's scores."""
        scores = asdict(self.deciding)
        return {"model": self.model, "params": dict(self.params), **scores, "seconds": self.seconds}


@storable
@dataclass(frozen=True)
class FamilyVerdict:
    """How far one row of the leaderboard can be trusted."""

    model: str
    test_score: float
    ranks: dict[str, int | None]  # by each metric, in cross-validation
    test_minus_cv: float
    consistent: bool | None  # whether noise can explain that; None with no test score
    close: bool | None  # whether it is small too
    train_minus_cv: float
    overfits: bool
    beats_baseline: bool
    p_value: float | None


@storable
@dataclass(frozen=True)
class Verdict:
    """How far the leaderboard can be trusted."""

    text: str
    beats_baseline: bool
    runner_up: str | None
    beats_runner_up: bool
    families: list[FamilyVerdict]
    leaks: list[list[str]]  # sets of columns that give the target away


@storable
@dataclass(frozen=True)
class Goal:
    """Whether the winner is as good as was asked."""

    value: float
    score: float
    judged_by: str  # "test" or "cv"
    met: bool


@storable
@dataclass(frozen=True)
class RowCounts:
    train: int
    test: int


@storable
@dataclass(frozen=True)
class Totals:
    """The weighted sums of the target and of the winner's out-of-fold predictions."""

    actual: float
    predicted: float


@storable
@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a run found. docs/command-line.md describes each field."""

    task: str
    metric: str
    winner: str
    rows: RowCounts
    leaderboard: list[LeaderboardRow]  # best first
    warnings: list[str]
    target: str | None
    split: str
    folds: int
    effort: str | None = None  # None in a model that was saved without one
    refitted_on_rows: int
    log_target: bool
    positive: Any
    encoders: dict[str, str]
    generated: list[str] | None = None  # only if the winner has generated features
    device: str
    device_reason: str | None = None  # None in a model that was saved without one
    metrics: list[str]
    greater_is_better: dict[str, bool]
    select: str
    threshold: float | None
    goal: Goal | None
    verdict: Verdict | None  # None in a model that was saved without one
    scored_rows: RowCounts | None = None  # only for a table in shares
    saved_as_tested: bool | None = None  # likewise
    unfinished: list[str]
    cleaning: list[LogEntry]
    resumed: list[str] | None = None  # only for a run with checkpoints
    # Each of these is None unless the run had one:
    targets: list[str] | None = None  # several
    exposure: str | None = None
    horizon: int | None = None
    step: str | None = None  # of a forecast, in words
    season: int | None = None  # in steps, that a forecast's baseline repeats
    decision: Decision | None = None
    totals: Totals | None = None  # for a model with a log link
    roles: dict[str, str] | None = None  # the columns of sample_weight, groups and time

    def as_dict(self) -> dict[str, Any]:
        """The summary in the types that JSON has."""
        optional = {own.name for own in fields(self) if own.default is None}
        found = {k: v for k, v in asdict(self).items() if v is not None or k not in optional}
        pairs = zip(self.leaderboard, found["leaderboard"], strict=True)
        found["leaderboard"] = [row.flat() | plain for row, plain in pairs]
        for row in found["leaderboard"]:
            if row["members"] is None:
                del row["members"], row["temperature"]
            for own in (row, *row.get("members", ())):  # C of an unpenalised model
                own["params"] = {k: "inf" if v == math.inf else v for k, v in own["params"].items()}
        return as_json(found)

    def leaderboard_frame(self) -> pd.DataFrame:
        """The leaderboard, where other metrics have columns such as cv_mae and test_mae."""
        rows = [row.flat() for row in self.leaderboard]
        for row, flat in zip(self.leaderboard, rows, strict=True):
            for name, scores in list(row.scores.items())[1:]:
                name += "_" * (f"cv_{name}" in flat)  # a user's function may be called score
                flat |= {f"cv_{name}": scores.cv_score, f"test_{name}": scores.test_score}
        return pd.DataFrame(rows)


def as_json(value: Any) -> Any:
    """``value`` with None for each NaN and infinity in it, which JSON lacks."""
    if isinstance(value, list):
        return list(map(as_json, value))
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
