"""Fitting a row of an earlier leaderboard again, with the settings that it had."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sklearn.model_selection import ParameterGrid

from torchml.auto.effort import QUICK
from torchml.auto.search.family import SearchSpace
from torchml.core.records import storable


@storable
@dataclass(frozen=True)
class Settings:
    """A value in ``models`` that leaves a family only the candidates that a leaderboard showed."""

    candidates: list[dict[str, Any]]
    given: Any = None  # what ``models`` had for the family: its options, or a user's estimator


def as_shown(value: Any) -> Any:
    """A parameter as the summary and the model file can hold it."""
    value = value.item() if hasattr(value, "item") and not getattr(value, "shape", 0) else value
    return value if isinstance(value, str | int | float | None) else repr(value)


def narrowed(
    spaces: Sequence[SearchSpace], shown: dict[str, Any], options: Sequence[str]
) -> SearchSpace:
    """The one candidate that was ``shown``, on the model and encoder of the closest of ``spaces``.

    Grids follow a table's size and scale, so it need not be in any. ``options`` are set already.
    """
    labels = {name for space in spaces for name in space.labels}
    wanted = {k: v for k, v in shown.items() if k not in labels and k not in options}

    def likeness(pair: tuple[SearchSpace, dict[str, Any]]) -> tuple[bool, bool, int]:
        space, params = pair
        equal = sum(k in wanted and wanted[k] == as_shown(v) for k, v in params.items())
        is_labelled = space.labels == {k: v for k, v in shown.items() if k in labels}
        return is_labelled, params.keys() <= wanted.keys(), equal

    space, params = max(((s, p) for s in spaces for p in ParameterGrid(s.grid)), key=likeness)
    grid = {
        k: [params[k] if k in params and as_shown(params[k]) == v else v] for k, v in wanted.items()
    }
    return replace(space, grid=grid, level=QUICK, path=None, stops_early=False, is_follow_up=False)
