"""Tuning the families step by step, so that a failure or the clock ends only what is unfinished."""

import math
from dataclasses import replace
from time import monotonic, perf_counter
from typing import Any

import numpy as np

from torchml.auto.data.experiment import Setting
from torchml.auto.failures import failure_note
from torchml.auto.notes import noting_warnings
from torchml.auto.search.checkpoints import Checkpoints
from torchml.auto.search.families import BASELINE
from torchml.auto.search.scheduling import Step, quickest_first, quickest_overall, separate_fits
from torchml.auto.search.trials import Tuned
from torchml.base.batches import Search, with_params
from torchml.base.looping import predict_rows
from torchml.base.runner import Shelf
from torchml.core.errors import InputError, listing
from torchml.core.progress import OutOfTimeError, Progress, portion
from torchml.core.tensors import stack_padded
from torchml.selection.search import ranks

# Past this, a step keeps no predictions, and its best candidates are then run again.
_MOST_KEPT_BYTES = 256 * 2**20


class Tuner:
    """``deadline`` is on the clock of ``time.monotonic``, and includes the winner's last fit."""

    def __init__(
        self,
        setting: Setting,
        searches: dict[str, Search],
        deadline: float,
        checkpoints: Checkpoints | None,
    ) -> None:
        self._setting, self._searches = setting, searches
        self._deadline, self._checkpoints = deadline, checkpoints
        self._metric = (
            setting.thresholds.for_candidates() if setting.thresholds else setting.scorers[0]
        )
        self._tuned: dict[str, Tuned] = {}
        self._untried = {name: len(search.candidates) for name, search in searches.items()}
        self._failures: dict[str, Exception] = {}
        self._shelf: Shelf = {}

    def run(self, progress: Progress, notes: list[str]) -> dict[str, Tuned]:
        """The best candidate of each family that could be tried, in the order of the searches."""
        for name, search in self._searches.items():
            if self._checkpoints and (kept := self._checkpoints.read(name, search)):
                self._tuned[name], self._untried[name] = kept, 0
        left = {name: search for name, search in self._searches.items() if self._untried[name]}
        steps = (quickest_overall if self._deadline == math.inf else quickest_first)(left)
        efforts = [sum(search.effort for search in self._parts(step)) for step in steps]
        try:
            for number, step in enumerate(steps):
                done, own = sum(efforts[:number]), efforts[number]
                self._try(step, portion(progress, done / sum(efforts), own / sum(efforts)))
        except OutOfTimeError:
            pass
        self._shelf.clear()
        if len(self._failures) == len(self._searches) - 1 > 0 and len(self._tuned) == 1:
            raise next(iter(self._failures.values()))
        tuned = {name: self._tuned[name] for name in self._searches if name in self._tuned}
        notes += dict.fromkeys(note for own in tuned.values() for note in own.notes)
        notes += [failure_note(name, e, name in tuned) for name, e in self._failures.items()]
        notes += self._time_notes()
        return tuned

    @property
    def unfinished(self) -> list[str]:
        return [name for name, count in self._untried.items() if count]

    def _time_notes(self) -> list[str]:
        late = [name for name in self.unfinished if name not in self._failures]
        kinds = {
            "only partly tuned": [name for name in late if name in self._tuned],
            "left out": [name for name in late if name not in self._tuned],
        }
        parts = "; ".join(f"{kind}: {listing(names)}" for kind, names in kinds.items() if names)
        return [f"The time limit ended the search early ({parts})."] if late else []

    def _parts(self, step: Step) -> list[Search]:
        searches = (self._searches[name] for name in step)
        return [
            Search(
                s.estimator, [s.candidates[p] for p in own], s.effort * len(own) / len(s.candidates)
            )
            for s, own in zip(searches, step.values(), strict=True)
        ]

    def _try(self, step: Step, progress: Progress) -> None:
        if self._failures.keys() >= step.keys():
            return
        notes: list[str] = []
        try:
            with noting_warnings(notes):
                found = self._best_of(step, progress)
        except OutOfTimeError:
            raise
        except Exception as error:
            if BASELINE in step:  # so the fault is in the data or in the metric
                raise
            if len(step) == 1:
                self._failures[next(iter(step))] = error.with_traceback(None)
            found = {}
        for name, places in step.items():
            if name in found:
                self._keep(name, replace(found[name], notes=notes), len(places))
            elif len(step) > 1:  # one of them failed
                self._try({name: places}, lambda done: progress(1))

    def _keep(self, name: str, new: Tuned, tried: int) -> None:
        if old := self._tuned.get(name):
            pair = sorted([old, new], key=lambda own: own.place)
            best = pair[ranks(np.array([own.merit for own in pair])).argmin()]
            summed = ("seconds", "notes", "merits")
            new = replace(best, **{own: getattr(old, own) + getattr(new, own) for own in summed})
        self._tuned[name], self._untried[name] = new, self._untried[name] - tried
        if self._checkpoints and name != BASELINE and not self._untried[name]:
            self._checkpoints.write(name, self._searches[name], new)

    def _end_of(self, step: Step) -> float:
        """When to stop ``step``, so that there is still time for the last fits."""
        if self._deadline == math.inf or BASELINE in step:
            return math.inf
        setting, start = self._setting, monotonic()
        fits = sum(len(separate_fits(search)) for search in self._parts(step))
        one_fit = len(setting.train) / sum(len(rows) for rows, _ in setting.placed.splits) / fits
        if extent := setting.extent:  # whose folds may train on a part of their rows
            one_fit *= extent.train / extent.tuned
        last_fit = setting.rows / len(setting.train) * (setting.rows > len(setting.train))
        reserve = last_fit * sum(own.fit_seconds for own in self._tuned.values())
        return start + (self._deadline - reserve - start) / (1 + one_fit * (1 + last_fit))

    def _best_of(self, step: Step, progress: Progress) -> dict[str, Tuned]:
        end = self._end_of(step)

        def report(done: float) -> None:
            if end < math.inf and self._setting.agreed(monotonic() > end):
                raise OutOfTimeError
            progress(done)

        report(0)
        problem, counts = self._setting.placed, [len(places) for places in step.values()]
        held = sum(len(rows) for _, rows in problem.splits)
        size = 8 * held * max(1, self._setting.posed.target.class_count) * sum(counts)
        keeps = size <= _MOST_KEPT_BYTES or max(counts) == 1
        runner = self._setting.runner([self._metric], keep_outputs=keeps, shelf=self._shelf)
        share = 1 if keeps else 0.75
        scores = runner.run(self._parts(step), portion(report, 0, share), end - monotonic())
        if BASELINE in step:
            self._count_folds(scores.test[0, 0])
        starts, merits = np.cumsum([0, *counts[:-1]]), scores.test[0][:, self._counted].mean(1)
        by_family = np.split(merits, starts[1:])
        picks = [int(ranks(own).argmin()) for own in by_family]
        best = {name: [step[name][pick]] for name, pick in zip(step, picks, strict=True)}
        seconds = np.add.reduceat((scores.fit_seconds + scores.score_seconds).sum(1), starts)
        outputs = scores.outputs[starts + picks]
        if not keeps:
            runner = self._setting.runner([], keep_outputs=True, shelf=self._shelf)
            scores = runner.run(self._parts(best), portion(report, 0.75, 0.25), end - monotonic())
            outputs = scores.outputs
            seconds += (scores.fit_seconds + scores.score_seconds).sum(1)
        del scores, runner
        tried = (
            dict(zip(places, own.tolist(), strict=True))
            for places, own in zip(step.values(), by_family, strict=True)
        )
        found = zip(best.items(), tried, outputs, seconds, strict=True)
        return {
            name: self._refitted(name, place, own, folds, spent)
            for (name, (place,)), own, folds, spent in found
        }

    def _count_folds(self, baseline: np.ndarray) -> None:
        """A fold on which even the baseline has no score says nothing about any candidate."""
        self._counted = ~np.isnan(baseline)
        if self._counted.sum() < 2:
            raise InputError(
                f"The metric {self._metric.name} is undefined for this target: it cannot score "
                "even the baseline on two folds. Choose another."
            )

    def _refitted(
        self, name: str, place: int, merits: dict[int, float], folds: Any, seconds: float
    ) -> Tuned:
        setting, search, start = self._setting, self._searches[name], perf_counter()
        estimator = with_params(search.estimator, search.candidates[place])
        fitted = setting.fit(estimator, setting.placed, setting.train)
        fit_seconds = perf_counter() - start
        train = predict_rows(fitted, setting.placed, setting.train).cpu()
        test = predict_rows(fitted, setting.test, None).cpu() if setting.test else train[:0].clone()
        return Tuned(
            place,
            merits[place],
            stack_padded([output.cpu() for output in folds]),
            train,
            test,
            float(seconds) + perf_counter() - start,
            fit_seconds,
            [],
            list(merits.items()),
            fitted,
        )
