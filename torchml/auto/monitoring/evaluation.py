"""The result of checking a model on a table."""

import os
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from torchml.auto.diagnostics.errors import ErrorAnalysis, segment_dict
from torchml.auto.diagnostics.gains import gains_frame
from torchml.auto.diagnostics.segments import Segment, segments_frame
from torchml.auto.monitoring.drift import ColumnDrift
from torchml.auto.summary import Goal, Summary, as_json
from torchml.preprocess.formatting import count_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from torchml.report.pages import Page


@dataclass(frozen=True)
class ScoreCheck:
    """A score on the rows that were checked, beside those at fit."""

    score: float
    low: float  # the ends of its interval
    high: float
    cv_score: float
    test_score: float
    worse: bool  # than both of those, by more than chance


@dataclass(frozen=True, kw_only=True)
class Findings:
    """All that a check found, as plain data."""

    fit: Summary
    is_out_of_fold: bool  # whether the rows are the training table's
    rows: int
    scored_rows: int
    scores: dict[str, ScoreCheck]
    segments: list[Segment]
    errors: ErrorAnalysis | None
    largest_errors: pd.DataFrame
    drift: list[ColumnDrift]
    prediction_drift: list[ColumnDrift]
    goal: Goal | None
    warnings: list[str]

    @property
    def drifted(self) -> bool:
        return any(own.drifted for own in [*self.drift, *self.prediction_drift])


class Evaluation:
    """What ``AutoModel.evaluate`` or ``AutoModel.diagnose`` found. A notebook shows it as a page.

    A table that needs the target is empty without it.

    Attributes
    ----------
    scores : DataFrame
        For each metric, the ``score`` with its 95% interval from ``low`` to ``high``, the
        ``cv_score`` and ``test_score`` at fit, and whether it is ``worse`` by more than chance.
    segments : DataFrame
        The rows, scores and means for each level or range of the columns in ``by``.
    weak_segments : DataFrame
        The same for up to five segments whose errors are larger by more than chance.
    largest_errors : DataFrame
        The ten rows that were predicted worst, by their label in the table.
    gains : DataFrame
        The gain and the lift of each tenth of the rows, from the highest predictions down.
    drift : DataFrame
        For each column, whether it has ``drifted`` and how, from the most important down.
    prediction_drift : DataFrame
        The same for the predictions.
    drifted : bool
        Whether any column or the predictions have drifted.
    summary : dict
        All of these, as ``torchml evaluate --json`` prints them.
    figures : dict of str to matplotlib.figure.Figure
        Each plot of the page, by name.
    findings : Findings
        The records from which the page is drawn.
    """

    def __init__(self, findings: Findings) -> None:
        self.findings, self.drifted, errors = findings, findings.drifted, findings.errors
        self.scores = pd.DataFrame(
            map(asdict, findings.scores.values()),
            pd.Index(findings.scores, name="metric"),
            [own.name for own in fields(ScoreCheck)],
        )
        self.segments = segments_frame(findings.segments)
        self.weak_segments = segments_frame(errors.weak_segments if errors else [])
        self.largest_errors = findings.largest_errors
        self.gains = gains_frame(errors.gains if errors else [])
        self.drift, self.prediction_drift = (
            pd.DataFrame(map(_drift_dict, own), columns=_DRIFT_FIELDS)
            for own in (findings.drift, findings.prediction_drift)
        )

    @property
    def summary(self) -> dict[str, Any]:
        found = self.findings
        errors = found.errors.as_dict() if found.errors else {"weak_segments": [], "gains": []}
        return as_json(
            {
                "rows": found.rows,
                "scored_rows": found.scored_rows,
                "target": found.fit.target,
                "metric": found.fit.metric,
                "scores": {name: asdict(own) for name, own in found.scores.items()},
                "goal": found.goal and asdict(found.goal),
                "segments": list(map(segment_dict, found.segments)),
                **errors,
                "largest_errors": _records(found.largest_errors),
                "drifted": self.drifted,
                "drift": list(map(_drift_dict, found.drift)),
                "prediction_drift": list(map(_drift_dict, found.prediction_drift)),
                "warnings": found.warnings,
            }
        )

    @property
    def figures(self) -> "dict[str, Figure]":
        return self._page.figures

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to ``path``, as one HTML file that needs no network."""
        self._page.save(path)

    @cached_property
    def _page(self) -> "Page":
        from torchml.report.evaluation import evaluation_page

        return evaluation_page(self.findings)

    def _repr_html_(self) -> str:
        return self._page._repr_html_()

    def __repr__(self) -> str:
        found = self.findings
        parts = [count_of(found.rows)]
        parts += [f"{name} {own.score:.4g}" for name, own in list(found.scores.items())[:1]]
        if found.drift:
            parts.append(f"drift in {count_of(sum(own.drifted for own in found.drift), 'column')}")
        return f"<Evaluation: {', '.join(parts)}>"


_DRIFT_FIELDS = [own.name for own in fields(ColumnDrift) if own.repr]


def _drift_dict(drift: ColumnDrift) -> dict[str, Any]:
    return {name: getattr(drift, name) for name in _DRIFT_FIELDS}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """The rows in the types that JSON has."""
    return [
        {k: v if isinstance(v, bool | int | float | str) else str(v) for k, v in row.items()}
        for row in frame.to_dict("records")
    ]
