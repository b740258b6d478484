"""Going on without a family that fails."""

from collections.abc import Callable

from torchml.base.batches import Search
from torchml.core.errors import InputError


def failure_note(name: str, error: Exception, is_partly_tuned: bool = False) -> str:
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    outcome = "is only partly tuned" if is_partly_tuned else "was left out"
    return f"The family {name!r} failed, so it {outcome}. {cause[:300]}"


def planned_despite_failures(
    plan: Callable[[list[str], list[str]], dict[str, Search]], names: list[str], notes: list[str]
) -> dict[str, Search]:
    """``plan(names, notes)``, less the families that fail in it: some plans take a trial fit."""
    try:
        searches = plan(names, found := list[str]())
    except Exception:
        failures = {}
        for name in names:
            try:
                plan([name], [])
            except Exception as error:
                failures[name] = error
        if len(failures) == len(names):
            raise
        found = [failure_note(name, error) for name, error in failures.items()]
        searches = plan([name for name in names if name not in failures], found)
    notes += found
    return searches
