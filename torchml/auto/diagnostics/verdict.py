"""How far a leaderboard can be trusted, as data and in plain words."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from torchml.auto.data.experiment import Experiment
from torchml.auto.diagnostics.leaks import warn_of_leaks
from torchml.auto.diagnostics.significance import corrected_differences, fold_variance
from torchml.auto.ensemble.leaderboard import ScoredModel
from torchml.auto.search.families import BASELINE
from torchml.auto.summary import FamilyVerdict, Verdict
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics.user_function import UserFunction
from torchml.selection.results import ranks

# A model overfits if held-out rows keep less than this of its lead over the baseline in training.
_LEAST_KEPT = 0.7
_CONSISTENT_LEVEL = 0.99
# As shares of the way from the baseline's score to a perfect one: the least lead and gap to the
# training score that are worth a word, however steady they are, and the gaps to the test score
# that are too small to doubt and small enough to call an agreement.
_LEAST_LEAD, _LEAST_TRAIN_GAP, _LEAST_TEST_GAP, _CLOSE_TEST_GAP = 1e-4, 0.15, 0.02, 0.06


def give_verdict(
    experiment: Experiment, leaderboard: list[ScoredModel], leaks: list[list[str]]
) -> Verdict:
    """Test the leaderboard's differences against noise, and warn of whatever is doubtful."""
    analysis = _Analysis(leaderboard, experiment)
    warn_of_leaks(leaks)
    for message in analysis.doubts():
        warn(message, ScoreWarning)
    return analysis.verdict(leaks)


@dataclass(frozen=True)
class _Lead:
    """By how much one model's cross-validated score is above another's."""

    difference: float
    p_value: float
    is_significant: bool
    is_real: bool  # significant, and above by enough to be worth a word


class _Analysis:
    """Compares the models of a leaderboard, which runs from the winner down."""

    def __init__(self, leaderboard: list[ScoredModel], experiment: Experiment) -> None:
        self._experiment, self._metric = experiment, experiment.metrics[0]
        self._winner = winner = leaderboard[0]
        self._baseline = next(own for own in leaderboard if own.model == BASELINE.name)
        others = (own for own in leaderboard if own.mixture.weights != winner.mixture.weights)
        self._runner_up = next(others, None)
        self._models = [own for own in leaderboard if own is not self._baseline]
        sizes = np.mean([(len(fold.train), len(fold.test)) for fold in experiment.folds], axis=0)
        self._held_rows, self._overlap = sizes[1], sizes[1] / sizes[0]
        self._is_forward = bool((groups := experiment.splitter.groups) and groups.is_time)
        self._is_chosen = experiment.options.select == winner.model
        base = self._baseline.cv[0]
        is_ours = not isinstance(self._metric.formula, UserFunction)
        room = abs(base - (is_ours and self._metric.sign > 0))  # the best is 1, or 0 for an error
        self._is_trivial = is_ours and not room and self._metric.reads == "class"
        self._scale = max(room, abs(winner.cv[0] - base))
        # Every family had its chance against the baseline, so the tests are adjusted together.
        leads = self._leads([(own.pieces, self._unskilled(own)) for own in self._models])
        self._over_baseline = dict(zip((own.model for own in self._models), leads, strict=True))
        self._over_runner_up = (
            self._leads([(winner.pieces, self._runner_up.pieces)])[0] if self._runner_up else None
        )
        by_metric = np.stack(
            [ranks(cv.round(10)) for cv in np.stack([s.cv for s in leaderboard]).T], 1
        )
        self._families = {
            s.model: self._assess(s, own) for s, own in zip(leaderboard, by_metric, strict=True)
        }

    def verdict(self, leaks: list[list[str]]) -> Verdict:
        return Verdict(
            text=" ".join(
                [
                    self._on_the_lead(),
                    *self._on_the_winner(),
                    *self._on_overfitting(),
                    *self._on_skew(),
                ]
            ),
            beats_baseline=self._families[self._winner.model].beats_baseline,
            runner_up=self._runner_up.model if self._runner_up else None,
            beats_runner_up=bool(self._over_runner_up and self._over_runner_up.is_real),
            families=list(self._families.values()),
            leaks=leaks,
        )

    def doubts(self) -> list[str]:
        winner, messages = self._winner, self._doubts_of_the_lead()
        if self._models and self._families[(best := self._models[0]).model].overfits:
            messages.append(
                f"{best.model!r} is overfitting: it scores {self._shown(best.train[0])} on its "
                f"training rows, but {self._shown(best.cv[0])} in cross-validation. Expect the "
                "second. More rows or fewer columns may help."
            )
        if self._families[winner.model].consistent is False and winner.test[0] < winner.cv[0]:
            messages.append(
                f"The winner scores {self._shown(winner.test[0])} on the test rows, worse than its "
                f"{self._shown(winner.cv[0])} in cross-validation by more than chance. The test "
                "rows may differ from the training rows."
            )
        return messages

    def _gains_by_guessing(self, own: ScoredModel) -> bool:
        return bool(own.shuffled.mean() > self._baseline.cv[0] + _LEAST_LEAD * self._scale)

    def _unskilled(self, own: ScoredModel) -> np.ndarray:
        """The scores that ``own`` must beat to have learned anything."""
        return own.shuffled[:, None] if self._gains_by_guessing(own) else self._baseline.pieces

    def _leads(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> list[_Lead]:
        if not pairs:
            return []
        with np.errstate(all="ignore"):
            differences = np.stack([one - other for one, other in pairs])
            # Forward in time no fold trains on a later one's rows, so their errors are apart.
            found = corrected_differences(differences, 0 if self._is_forward else self._overlap)
        is_real = found["significant"] & (found["difference"] > _LEAST_LEAD * self._scale)
        columns = found["difference"], found["p_value"], found["significant"], is_real
        return [_Lead(*row) for row in zip(*columns, strict=True)]

    def _assess(self, own: ScoredModel, by_metric: np.ndarray) -> FamilyVerdict:
        sign, test, folds = self._metric.sign, self._experiment.test, own.folds.size
        cv, train, tested = float(own.cv[0]), float(own.train[0]), float(own.test[0])
        with np.errstate(all="ignore"):
            spread = np.sqrt(fold_variance(own.pieces))
        cv_variance = 1 / folds + self._overlap  # in units of a fold's variance
        consistent = is_close = None
        # The folds' spread is no measure of noise where a few rows decide every score.
        if test and np.isfinite(tested - cv) and not self._experiment.task.is_skewed:
            error = spread * np.sqrt(cv_variance + self._held_rows / len(test))
            margin = error * stats.t.isf((1 - _CONSISTENT_LEVEL) / 2, own.pieces.size - 1)
            # An error that doubles is far off, however small it is beside the baseline's.
            scale = np.clip(-2 * cv, self._scale / 1000, self._scale) if sign < 0 else self._scale
            consistent = bool(abs(tested - cv) <= max(margin, _LEAST_TEST_GAP * scale))
            is_close = consistent and bool(abs(tested - cv) <= _CLOSE_TEST_GAP * scale)
        least_gap = max(
            (1 - _LEAST_KEPT) * (train - self._baseline.train[0]),
            _LEAST_TRAIN_GAP * self._scale,
            spread * np.sqrt(cv_variance),
        )
        # Early folds have few rows to learn from, and periods differ, which is not overfitting.
        held_out = np.nanmax([*own.folds, tested]) if self._is_forward else cv
        lead = self._over_baseline.get(own.model)
        named = zip(self._experiment.metrics, by_metric.tolist(), np.isnan(own.cv), strict=True)
        return FamilyVerdict(
            model=own.model,
            test_score=sign * tested,
            ranks={metric.name: None if is_void else rank for metric, rank, is_void in named},
            test_minus_cv=sign * (tested - cv),
            consistent=consistent,
            close=is_close,
            train_minus_cv=sign * (train - cv),
            overfits=bool(lead and train - held_out > least_gap),
            beats_baseline=bool(lead and lead.is_real),
            p_value=lead.p_value if lead else None,
        )

    def _doubts_of_the_lead(self) -> list[str]:
        name, other = self._winner.model, self._over_runner_up
        does = (
            "repeats earlier values" if self._experiment.options.horizon else "ignores every column"
        )
        if not self._models:
            return [f"Only the baseline was tuned, so the saved model {does}."]
        if name == BASELINE.name and self._is_chosen:
            return []
        if name == BASELINE.name:
            why = (
                f" Always predicting one class is perfect by {self._metric.name}: choose f1 or "
                "balanced_accuracy."
            ) * self._is_trivial
            return [f"No model beat the baseline, so the saved model {does}.{why}"]
        few = self._on_few_folds()
        if not (lead := self._over_baseline[name]).is_real:
            start = (
                "The winner's lead over the baseline could be chance"
                if self._any_beats()
                else "No model beat the baseline by more than chance"
            )
            guess = " of random guesses" * self._gains_by_guessing(self._winner)
            return [f"{start}: {self._lead_of(lead, guess)}.{few}"]
        if not self._runner_up or not other or other.is_real or self._is_chosen:
            return []
        if other.is_significant and other.difference < 0:  # the test score picked the winner
            return [f"In cross-validation the runner-up, {self._runner_up.model!r}, is better."]
        return [
            f"The runner-up, {self._runner_up.model!r}, may be just as good: "
            f"{self._lead_of(other)}, which chance can explain.{few}"
        ]

    def _lead_of(self, lead: _Lead, other: str = "") -> str:
        size = _number(abs(lead.difference))
        side = f"ahead{other}" if lead.difference >= 0 else f"behind{other.removeprefix(' of')}"
        return f"{self._winner.model!r} is {size} {side} in cross-validated {self._metric.name}"

    def _on_few_folds(self) -> str:
        return " More folds would give a sharper test." * (self._winner.folds.size < 5)

    def _any_beats(self) -> bool:
        return any(lead.is_real for lead in self._over_baseline.values())

    def _on_the_lead(self) -> str:
        if not self._models:
            return "Only the baseline was tuned."
        if not self._any_beats():
            is_steady = (self._winner.folds > self._unskilled(self._winner).mean(1)).all()
            though = ", though the winner is ahead in every fold" * bool(is_steady)
            return f"Nothing beats the baseline by more than chance{though}.{self._on_few_folds()}"
        if self._is_chosen and (lead := self._over_runner_up) and lead.difference < 0:
            return self._on_the_choice(lead)
        if not self._families[self._winner.model].beats_baseline:
            return "The winner does not beat the baseline by more than chance."
        if self._runner_up is None or self._runner_up is self._baseline:
            return "The winner clearly beats the baseline."
        other = f"the runner-up, {self._runner_up.model}"
        if self._over_runner_up and self._over_runner_up.is_real:
            return f"The winner clearly beats the baseline and {other}."
        return f"The winner clearly beats the baseline, but {other}, may be just as good."

    def _on_the_choice(self, lead: _Lead) -> str:
        """On a model that the user named, and that another is ahead of."""
        assert self._runner_up is not None
        name, size = self._winner.model, _number(-lead.difference)
        beats = "clearly beats" if self._families[name].beats_baseline else "does not clearly beat"
        start = f"You chose {name}" + f", which {beats} the baseline" * (name != BASELINE.name)
        return (
            f"{start}. It is {size} behind {self._runner_up.model} in cross-validated "
            f"{self._metric.name}, which chance can{'not' * bool(lead.is_significant)} explain."
        )

    def _on_the_winner(self) -> list[str]:
        if self._winner is self._baseline:
            return []
        own = self._families[self._winner.model]
        behind = [name for name, rank in own.ranks.items() if rank and rank > 1]
        sentences = [
            f"Another model has a better {' and '.join(behind)}."
            if behind
            else "The winner is the best by every metric."
        ] * (not self._is_chosen)
        if own.consistent is not None:
            side = "worse" if self._winner.test[0] < self._winner.cv[0] else "better"
            how = f"is clearly {side} than in cross-validation"
            if own.close:
                how = "is close to its cross-validated one"
            elif own.consistent:
                gap = _number(abs(own.test_minus_cv))
                how = f"is {gap} {side} than in cross-validation, which chance can explain"
            whose = "Its" if self._is_chosen else "The winner's"
            sentences.append(f"{whose} test score {how}.")
        return sentences

    def _on_overfitting(self) -> list[str]:
        names = ", ".join(name for name, own in self._families.items() if own.overfits)
        sentence = (
            f"These do much better on their training rows than on new ones (overfitting): {names}."
        )
        return [sentence] if names else []

    def _on_skew(self) -> list[str]:
        sentence = (
            "A few huge targets decide these scores, so the test score and the cross-validated one "
            "cannot be compared: try --log-target."
        )
        return [sentence] if self._experiment.task.is_skewed else []

    def _shown(self, score: float) -> str:
        return f"{self._metric.name} {_number(self._metric.sign * score)}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
