"""How far a leaderboard can be trusted, as data and in plain words."""

from typing import Any

import numpy as np
from scipy import stats

from torchml.auto.differences import corrected_differences
from torchml.auto.families import BASELINE
from torchml.auto.judging import Standing
from torchml.auto.setting import Setting
from torchml.core.errors import listing
from torchml.metrics.scoring import BY_NAME
from torchml.selection.search import ranks

# A model overfits if held-out rows keep less than this of its lead over the baseline in training.
_LEAST_KEPT = 0.7
_CONSISTENT_LEVEL = 0.99
# As shares of the metric's scale: the least lead, gap to the test score and gap to the training
# score that are worth a word, however steady they are.
_LEAST_LEAD, _LEAST_TEST_GAP, _LEAST_TRAIN_GAP = 1e-4, 0.01, 0.05


class Verdict:
    """``standings`` run from the winner down."""

    def __init__(self, standings: list[Standing], setting: Setting) -> None:
        self._standings, self._setting, self._metric = standings, setting, setting.metrics[0]
        self._winner = winner = standings[0]
        self._baseline = next(own for own in standings if own.model == BASELINE)
        self._runner_up = next((own for own in standings if own.shares != winner.shares), None)
        self._models = [own for own in standings if own is not self._baseline]
        sizes = np.mean([list(map(len, split)) for split in setting.placed.splits], axis=0)
        self._held_rows, self._overlap = sizes[1], sizes[1] / sizes[0]
        base = self._baseline.cv[0]
        is_absolute = self._metric.has_units or self._metric.name not in BY_NAME
        self._scale = max(abs(base), abs(winner.cv[0] - base)) if is_absolute else 1
        # Every family had its chance against the baseline, so the tests are adjusted together.
        leads = self._leads([(own, self._baseline) for own in self._models])
        self._over_baseline = dict(zip((own.model for own in self._models), leads, strict=True))
        self._over_runner_up = (
            self._leads([(winner, self._runner_up)])[0] if self._runner_up else None
        )
        places = np.stack([ranks(cv.round(10)) for cv in np.stack([s.cv for s in standings]).T], 1)
        self._families = {
            s.model: self._of(s, own) for s, own in zip(standings, places, strict=True)
        }

    def as_data(self) -> dict[str, Any]:
        return {
            "text": " ".join(
                [self._on_the_lead(), *self._on_the_winner(), *self._on_overfitting()]
            ),
            "beats_baseline": self._families[self._winner.model]["beats_baseline"],
            "runner_up": self._runner_up and self._runner_up.model,
            "beats_runner_up": bool(self._over_runner_up and self._over_runner_up["is_real"]),
            "families": list(self._families.values()),
        }

    def warnings(self) -> list[str]:
        winner, notes = self._winner, self._doubts_of_the_lead()
        if self._models and self._families[(best := self._models[0]).model]["overfits"]:
            notes.append(
                f"{best.model!r} is overfitting: it scores {self._shown(best.train[0])} on its "
                f"training rows, but {self._shown(best.cv[0])} in cross-validation. Expect the "
                "second. More rows or fewer columns may help."
            )
        if self._families[winner.model]["consistent"] is False and winner.test[0] < winner.cv[0]:
            notes.append(
                f"The winner scores {self._shown(winner.test[0])} on the test rows, worse than its "
                f"{self._shown(winner.cv[0])} in cross-validation by more than noise. The test "
                "rows may differ from the training rows."
            )
        return notes

    def _leads(self, pairs: list[tuple[Standing, Standing]]) -> list[dict[str, Any]]:
        if not pairs:
            return []
        with np.errstate(all="ignore"):
            differences = np.stack([one.folds - other.folds for one, other in pairs])
            found = corrected_differences(differences, self._overlap)
        is_real = found["significant"] & (found["difference"] > _LEAST_LEAD * self._scale)
        return found.assign(is_real=is_real).to_dict("records")

    def _of(self, own: Standing, places: np.ndarray) -> dict[str, Any]:
        sign, test, folds = self._metric.sign, self._setting.test, own.folds.size
        cv, train, tested = float(own.cv[0]), float(own.train[0]), float(own.test[0])
        spread = own.cv_std[0] * np.sqrt(folds / (folds - 1))
        cv_variance, consistent = 1 / folds + self._overlap, None  # in units of a fold's variance
        if test and np.isfinite(tested - cv):
            error = spread * np.sqrt(cv_variance + self._held_rows / len(test.y))
            margin = error * stats.t.isf((1 - _CONSISTENT_LEVEL) / 2, folds - 1)
            consistent = bool(abs(tested - cv) <= max(margin, _LEAST_TEST_GAP * self._scale))
        least_gap = max(
            (1 - _LEAST_KEPT) * (train - self._baseline.train[0]),
            _LEAST_TRAIN_GAP * self._scale,
            spread * np.sqrt(cv_variance),
        )
        lead = self._over_baseline.get(own.model)
        named = zip(self._setting.metrics, places.tolist(), np.isnan(own.cv), strict=True)
        return {
            "model": own.model,
            "test_score": sign * tested,
            "ranks": {metric.name: None if is_void else rank for metric, rank, is_void in named},
            "test_minus_cv": sign * (tested - cv),
            "consistent": consistent,
            "train_minus_cv": sign * (train - cv),
            "overfits": bool(lead and train - cv > least_gap),
            "beats_baseline": bool(lead and lead["is_real"]),
            "p_value": lead["p_value"] if lead else None,
        }

    def _doubts_of_the_lead(self) -> list[str]:
        name, rival = self._winner.model, self._over_runner_up
        if not self._models:
            return ["Only the baseline was tuned, so the saved model ignores every column."]
        if name == BASELINE:
            return ["No model beat the baseline, so the saved model ignores every column."]
        few = self._on_few_folds()
        if not (lead := self._over_baseline[name])["is_real"]:
            start = (
                "The winner is within noise of the baseline"
                if self._any_beats()
                else "No model beat the baseline by more than noise"
            )
            return [f"{start}: {self._lead_of(lead)}.{few}"]
        if not self._runner_up or not rival or rival["is_real"]:
            return []
        if rival["significant"] and rival["difference"] < 0:  # the test score picked the winner
            return [f"In cross-validation the runner-up, {self._runner_up.model!r}, is better."]
        return [
            f"The winner is within noise of the runner-up, {self._runner_up.model!r}: "
            f"{self._lead_of(rival)}.{few}"
        ]

    def _lead_of(self, lead: dict[str, Any]) -> str:
        size = _number(abs(lead["difference"]))
        side = "ahead" if lead["difference"] >= 0 else "behind"
        return f"{self._winner.model!r} is {size} {side} in cross-validated {self._metric.name}"

    def _on_few_folds(self) -> str:
        return " So few folds can confirm little: ask for more." * (self._winner.folds.size < 5)

    def _any_beats(self) -> bool:
        return any(lead["is_real"] for lead in self._over_baseline.values())

    def _on_the_lead(self) -> str:
        if not self._models:
            return "Only the baseline was tuned."
        if not self._any_beats():
            return f"Nothing beats the baseline by more than noise.{self._on_few_folds()}"
        if not self._families[self._winner.model]["beats_baseline"]:
            return "The winner does not beat the baseline by more than noise."
        if self._runner_up is None or self._runner_up is self._baseline:
            return "The winner clearly beats the baseline."
        is_clear = self._over_runner_up and self._over_runner_up["is_real"]
        link = "and" if is_clear else "but not clearly"
        return (
            f"The winner clearly beats the baseline, {link} the runner-up, {self._runner_up.model}."
        )

    def _on_the_winner(self) -> list[str]:
        if self._winner is self._baseline:
            return []
        own = self._families[self._winner.model]
        behind = [name for name, rank in own["ranks"].items() if rank and rank > 1]
        sentences = [
            f"Another model is better by {', '.join(behind)}."
            if behind
            else "The winner is first by every metric."
        ]
        if own["consistent"] is not None:
            side = "worse" if self._winner.test[0] < self._winner.cv[0] else "better"
            how = "agrees with" if own["consistent"] else f"is clearly {side} than in"
            sentences.append(f"The winner's test score {how} cross-validation.")
        return sentences

    def _on_overfitting(self) -> list[str]:
        names = ", ".join(name for name, own in self._families.items() if own["overfits"])
        sentence = f"Overfitting, with much of the training score lost on new rows: {names}."
        return [sentence] if names else []

    def _shown(self, score: float) -> str:
        return f"{self._metric.name} {_number(self._metric.sign * score)}"


def leak_notes(leaks: list[list[str]]) -> list[str]:
    alone = [names[0] for names in leaks if len(names) == 1]
    starts = [f"Columns {listing(names)} together give" for names in leaks if len(names) > 1]
    if alone:
        starts.insert(
            0,
            f"Columns {listing(alone)} each give"
            if alone[1:]
            else f"Column {listing(alone)} gives",
        )
    return [
        f"{start} the target away. This is a leak, and the scores mean nothing, unless such values "
        "are known before the target is. If they are not, drop them."
        for start in starts
    ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
