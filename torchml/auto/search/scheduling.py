"""The order in which candidates are tried."""

from torchml.auto.search.families import BASELINE
from torchml.base.batches import Search, is_batchable, plan_batches, prefix_groups

Step = dict[str, list[int]]  # for some families, the places of the candidates to try together

_MOST_CHEAP_EFFORT = 2


def quickest_overall(searches: dict[str, Search]) -> list[Step]:
    """Cheap families behind one encoder go together, since encoding is much of their work.

    Dear ones follow singly, so that each can be kept as soon as it is done.
    """
    behind: dict[int, list[Step]] = {}
    for name, search in searches.items():
        steps = behind.setdefault(id(search.estimator[0]), [{}])
        if search.effort > _MOST_CHEAP_EFFORT:
            steps.append({name: _all(search)})
        else:
            steps[0][name] = _all(search)
    return [step for steps in behind.values() for step in steps if step]


def quickest_first(searches: dict[str, Search]) -> list[Step]:
    """For a search that may be cut short: the cheap families, and then the dear ones in turns."""
    turns: list[tuple[int, float, Step]] = []
    for name, search in searches.items():
        is_cheap = search.effort <= _MOST_CHEAP_EFFORT
        parts = [_all(search)] if is_cheap else _with_a_short_opening(separate_fits(search))
        first = -2 if name == BASELINE else -1 if is_cheap else 0
        effort = search.effort / len(parts)
        turns += [(turn, effort, {name: sorted(part)}) for turn, part in enumerate(parts, first)]
    return [step for *_, step in sorted(turns, key=lambda turn: turn[:2])]


def separate_fits(search: Search) -> list[list[int]]:
    """The places of the candidates, in sets that one fit serves, each with its longest last."""
    return [
        [batch.places[place] for place in run]
        for batch in plan_batches([search], batched=True)
        for run in (prefix_groups(batch.variants()) if is_batchable(batch.model) else [[0]])
    ]


def _with_a_short_opening(fits: list[list[int]]) -> list[list[int]]:
    """A long fit that is cut off yields nothing, so the start of a middling one goes first."""
    middle = fits[len(fits) // 2]
    opening = middle[: len(middle) // 2]
    rest = [[place for place in fit if place not in opening] for fit in fits]
    return [opening, *rest] if opening else fits


def _all(search: Search) -> list[int]:
    return list(range(len(search.candidates)))
