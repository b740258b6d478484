"""The order in which candidates are tried."""

from torchml.auto.search.families import BASELINE
from torchml.auto.search.planning import Search, Searches
from torchml.base.engine import Candidate
from torchml.base.estimators.batch import prefix_groups

Step = dict[str, list[int]]  # for some families, the indices of the candidates to try together

_MOST_CHEAP_COST = 2


def quickest_overall(searches: Searches) -> list[Step]:
    """Steps that finish soonest: cheap families behind one encoder go together, to share its work.

    Expensive ones follow singly, so that each can be kept as soon as it is done.
    """
    by_encoder: dict[int, list[Step]] = {}
    for name, search in searches.items():
        steps = by_encoder.setdefault(id(search.encoder), [{}])
        if search.cost > _MOST_CHEAP_COST:
            steps.append({name: _all(search)})
        else:
            steps[0][name] = _all(search)
    return [step for steps in by_encoder.values() for step in steps if step]


def quickest_first(searches: Searches) -> list[Step]:
    """Steps for a search that may be cut short: cheap families, then expensive ones in turns."""
    turns: list[tuple[int, float, Step]] = []
    for name, search in searches.items():
        is_cheap, every = search.cost <= _MOST_CHEAP_COST, _all(search)
        parts = [every] if is_cheap else _with_a_short_start(separate_fits(search, every))
        first = -2 if search.family is BASELINE else -1 if is_cheap else 0
        cost = search.cost / len(parts)
        turns += [(turn, cost, {name: sorted(part)}) for turn, part in enumerate(parts, first)]
    return [step for *_, step in sorted(turns, key=lambda turn: turn[:2])]


def separate_fits(search: Search, indices: list[int]) -> list[list[int]]:
    """The candidates at ``indices``, in sets that one fit serves, each with its longest last."""
    models = [Candidate(search.model, search.params[index]).build() for index in indices]
    return [[indices[at] for at in group] for group in prefix_groups(models)]


def _with_a_short_start(fits: list[list[int]]) -> list[list[int]]:
    """Put the start of a middling fit first, since a long fit that is cut off yields nothing."""
    middle = fits[len(fits) // 2]
    start = middle[: len(middle) // 2]
    rest = [[index for index in fit if index not in start] for fit in fits]
    return [start, *rest] if start else fits


def _all(search: Search) -> list[int]:
    return list(range(len(search.candidates)))
