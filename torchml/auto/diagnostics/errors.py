"""Where a model errs, for rows whose target is known and which it was not fitted on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from torchml.auto.diagnostics.gains import Band, gains_table
from torchml.auto.diagnostics.outcomes import Outcomes
from torchml.auto.diagnostics.segments import Segment, segments_by, weak_segments
from torchml.auto.inputs.bins import Bins
from torchml.auto.inputs.columns import InputColumn
from torchml.core.records import storable
from torchml.metrics.scoring import Metric
from torchml.preprocess.features.forecast import STEPS_AHEAD

_LARGEST_ERRORS, _MAIN_COLUMNS = 10, 3
_MOST_STEPS = 48  # of a forecast, that are each scored alone
_LEAST_SEGMENT_ROWS = 5  # so that no mean is one row's target


@storable
@dataclass(frozen=True)
class ErrorAnalysis:
    """Means and scores of parts of the rows. No row's target is kept."""

    rows: int
    searched_rows: int  # those among which the segments were found
    error_name: str  # of what ``Segment.error_ratio`` compares
    weak_segments: list[Segment]
    largest_errors: list[int]  # the positions of those rows in the table as it was given
    gains: list[Band]
    by_column: dict[str, list[Segment]]  # for the main columns, with means but no scores
    by_target: dict[str, dict[str, float]]  # the scores of each of several
    by_step: list[Segment]  # of a forecast

    def as_dict(self) -> dict[str, Any]:
        """Its part of a summary in JSON."""
        found = {
            "weak_segments": list(map(segment_dict, self.weak_segments)),
            "gains": list(map(asdict, self.gains)),
            "largest_errors": [{"row": row} for row in self.largest_errors],
        }
        optional = {
            "scores_by_target": self.by_target,
            "scores_by_step": list(map(segment_dict, self.by_step)),
        }
        return found | {name: own for name, own in optional.items() if own}


def segment_dict(segment: Segment) -> dict[str, Any]:
    fields = {name: own for name, own in asdict(segment).items() if name != "within"}
    return fields | {"condition": segment.condition}


def analyze_errors(
    outcomes: Outcomes,
    positions: np.ndarray,
    metrics: Sequence[Metric],
    searched: np.ndarray,
    columns: Sequence[tuple[Bins, InputColumn]],
    steps: np.ndarray | None = None,
) -> ErrorAnalysis:
    """Study ``outcomes``, whose rows are at ``positions`` in their table.

    ``columns``, from the most important down, have the cells of the rows ``searched``. ``steps``
    says how far ahead each row of a forecast was.
    """
    some, columns = outcomes.take(searched), [own for own in columns if own[0].kind != "text"]
    quantities, largest = outcomes.quantities(), np.argsort(-outcomes.errors, kind="stable")
    by_column, targets = {}, range(len(outcomes.names) if outcomes.truth.ndim > 1 else 0)
    if len(quantities) == 1:
        for bins, column in columns[:_MAIN_COLUMNS]:
            parts = segments_by(column, some, [], bins)
            by_column[bins.name] = [own for own in parts if own.rows >= _LEAST_SEGMENT_ROWS]
    return ErrorAnalysis(
        rows=len(outcomes),
        searched_rows=len(some),
        error_name=outcomes.error_name,
        weak_segments=weak_segments([(b, b.slots(own)) for b, own in columns], some, metrics),
        largest_errors=positions[largest[:_LARGEST_ERRORS]].tolist(),
        gains=gains_table(outcomes),
        by_column={name: own for name, own in by_column.items() if len(own) > 1},
        by_target={outcomes.names[k]: outcomes.target(k).scores(metrics) for k in targets},
        by_step=[] if steps is None else _by_step(steps, outcomes, metrics),
    )


def _by_step(steps: np.ndarray, outcomes: Outcomes, metrics: Sequence[Metric]) -> list[Segment]:
    column = InputColumn(STEPS_AHEAD, "number", steps)
    found = segments_by(column, outcomes, metrics, Bins.learn(column, _MOST_STEPS))
    return [own for own in found if own.rows >= _LEAST_SEGMENT_ROWS]
