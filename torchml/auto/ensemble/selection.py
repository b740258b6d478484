"""From the tuned families to a leaderboard and a fitted winner."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from torchml.auto.data.experiment import Setting
from torchml.auto.diagnostics.evidence import gather_evidence
from torchml.auto.ensemble.blend import ENSEMBLE, Blend
from torchml.auto.ensemble.leaderboard import Judge, Standing
from torchml.auto.failures import failure_note
from torchml.auto.search.families import BASELINE
from torchml.auto.search.trials import Tuned
from torchml.base.batches import Search, with_params
from torchml.base.problem import Problem
from torchml.core.errors import listing
from torchml.core.tensors import to_numpy
from torchml.selection.search import ranks

# Enough to set a level to a few tenths of a percent, and to keep the model file small.
_MOST_RESIDUALS = 50_000


@dataclass(frozen=True)
class Outcome:
    standings: list[Standing]  # best first
    winner: Pipeline  # fitted on all rows
    encoders: dict[str, str]
    calibration: tuple[np.ndarray, np.ndarray] | None  # a regression's residuals, and their weights
    evidence: dict[str, Any]  # for the report


def crown(
    setting: Setting, searches: dict[str, Search], tuned: dict[str, Tuned], whole: Problem,
    by_test: bool, notes: list[str], deadline: float,
) -> Outcome:  # fmt: skip
    """Rank the families and their blend, and fit the best on ``whole``, which has all rows.

    The dear parts of the evidence are left out past ``deadline``, on ``time.monotonic``'s clock.
    """
    params = {name: searches[name].candidates[own.place] for name, own in tuned.items()}
    judge = Judge(setting, tuned[BASELINE])
    singles = {name: judge.family(name, params[name], own) for name, own in tuned.items()}
    is_whole = not setting.is_refitted
    fitted = {name: own.fitted for name, own in tuned.items() if is_whole and own.fitted}
    while True:
        blend = judge.ensemble({name: tuned[name] for name in singles}, singles)
        standings = _in_order([*singles.values(), *filter(None, [blend])], by_test)
        shares = standings[0].shares
        try:
            for name in (name for name in shares if name not in fitted):
                fitted[name] = setting.fit(
                    with_params(searches[name].estimator, params[name]), whole
                )
            break
        except Exception as error:
            if name == BASELINE or len(singles) == 2:
                raise
            notes.append(failure_note(name, error))
            del singles[name]
    notes += _notes_on_scores(setting, standings, by_test)
    members = [fitted[name] for name in shares]
    winner = members[0]
    if standings[0].model == ENSEMBLE:
        plan = Blend([(name, clone(fitted[name])) for name in shares], list(shares.values()))
        winner = Pipeline([("model", plan._holding(members))])
    calibration = None
    if setting.posed.target.classes is None:
        truth, outputs, weights = map(to_numpy, judge.out_of_fold(standings[0]))
        errors = truth - outputs[:, 0]
        some = slice(None, None, math.ceil(len(errors) / _MOST_RESIDUALS))
        calibration = errors[some].copy(), weights[some].copy()
    ranked = {name: tuned[name] for name in singles}
    evidence = gather_evidence(setting, searches, ranked, judge, standings, deadline)
    return Outcome(standings, winner, members[0][0].encoders_, calibration, evidence)


def _in_order(standings: list[Standing], by_test: bool) -> list[Standing]:
    """A tie goes to the earlier, which is the simpler."""
    cv, test = (
        ranks(np.array(s)) for s in zip(*((s.cv[0], s.test[0]) for s in standings), strict=True)
    )
    return [standings[place] for place in np.lexsort([cv, test * by_test])]


def _notes_on_scores(setting: Setting, standings: list[Standing], by_test: bool) -> list[str]:
    notes, name = [], setting.metrics[0].name
    if setting.test and all(math.isnan(own.test[0]) for own in standings):
        notes.append(f"The test rows are too few or too alike for {name}.")
    elif by_test:
        notes.append(
            "The winner was picked by its test score, which flatters that score: expect new rows "
            "to do somewhat worse."
        )
    broken = [own.model for own in standings if not math.isfinite(own.cv[0])]
    if setting.test and math.isnan(standings[0].test[0]) and not notes:
        broken.insert(0, standings[0].model)
    if broken:
        notes.append(
            f"Scores of {listing(broken)} overflowed or are undefined. Look for extreme "
            f"values, or for predictions that {name} cannot score."
        )
    return notes
