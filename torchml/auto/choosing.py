"""Making another model of the leaderboard the winner, without tuning again."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import clone

from torchml.auto.ensemble.leaderboard import ENSEMBLE
from torchml.auto.search.custom import Models, read_families, with_settings
from torchml.auto.search.families import BASELINE, FAMILIES
from torchml.auto.search.family import Family
from torchml.auto.summary import LeaderboardRow, Member, Summary
from torchml.base.estimators.state import state_of
from torchml.core.errors import InputError, check_choice


def check_names(models: Models, select: str) -> None:
    """Refuse a misspelt family, and a winner that is none of them, before the table is read."""
    names = FAMILIES if models is None else [family.name for family in read_families(models, 0)]
    check_choice("select", select, ("cv", "test", ENSEMBLE, BASELINE.name, *names))


def with_selected(families: list[Family], select: str) -> list[Family]:
    """``families``, with the one that is to win."""
    is_absent = select in FAMILIES and select not in (own.name for own in families)
    return [*families, FAMILIES[select]] if is_absent else families


def untuned(model: Any, name: str) -> Any:
    """An unfitted ``AutoModel`` with only the candidates of the row ``name`` of its leaderboard."""
    summary = state_of(model).summary
    rows = {row.model: row for row in summary.leaderboard if not row.is_baseline}
    check_choice("model", name, rows)
    members: Sequence[Member | LeaderboardRow] = rows[name].members or [rows[name]]
    models = with_settings(model.models, ((own.model, own.params) for own in members))
    return clone(model).set_params(models=models, select=name, task=summary.task, time_limit=None)


def role_names(**arguments: Any) -> dict[str, str] | None:
    """For each of the ``arguments`` that was given, its column's name, or "" if it has none."""
    given = {role: own for role, own in arguments.items() if own is not None}
    return {role: str(getattr(own, "name", None) or "") for role, own in given.items()} or None


def check_roles(summary: Summary, **arguments: Any) -> None:
    """Refuse the ``arguments`` of a fit if they lack one that the ``summary``'s fit had."""
    for role in [*(summary.roles or ()), *["exposure"] * bool(summary.exposure)]:
        if arguments.get(role) is None:
            raise InputError(f"This model was fitted with {role}, so give that again.")
