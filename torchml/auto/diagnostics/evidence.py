"""What a report draws: plain dicts, lists and arrays, small enough to save with the model."""

import platform
import warnings
from collections.abc import Callable
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor

import torchml
from torchml.auto.data.experiment import Setting, part_of
from torchml.auto.diagnostics import predictions as diagnostics
from torchml.auto.diagnostics.importance import TooSlowError, influence
from torchml.auto.diagnostics.lasso_path import lasso_path
from torchml.auto.ensemble.leaderboard import Judge, Standing
from torchml.auto.ensemble.thresholds import decided
from torchml.auto.search.families import BASELINE
from torchml.auto.search.trials import Tuned
from torchml.base.batches import Search, with_params
from torchml.base.looping import fit_rows
from torchml.core.tensors import to_numpy

# The study of the columns may take this share of the search's time, or else these seconds.
_SHARE_OF_SEARCH, _LEAST_SECONDS = 0.15, 20
NO_TIME, TOO_SLOW = "the time limit left no room for it", "the model predicts too slowly"


def gather_evidence(
    setting: Setting, searches: dict[str, Search], tuned: dict[str, Tuned], judge: Judge,
    standings: list[Standing], deadline: float,
) -> dict[str, Any]:  # fmt: skip
    """A part that fails or has no time is absent, and ``skipped`` has the reason by its name."""
    winner, classes, sample = standings[0], setting.posed.target.classes, setting.posed.sample
    roles = {"sample_weight": sample.weights, "groups": sample.groups, "time": sample.time}
    roles["test_data"] = setting.test if len(setting.train) == setting.rows else None
    evidence: dict[str, Any] = {
        "classes": None if classes is None else list(map(str, classes.tolist())),
        "folds": {own.model: setting.metrics[0].sign * own.folds for own in standings},
        "tuning": {name: _tried(setting, searches[name], own) for name, own in tuned.items()},
        "roles": [role for role, values in roles.items() if values is not None],
        "versions": {
            "torchml": torchml.__version__,
            "PyTorch": str(torch.__version__),
            "Python": platform.python_version(),
        },
        "skipped": {},
    }

    def in_time(_: float) -> None:
        if monotonic() > deadline:
            raise TooSlowError

    parts: dict[str, Callable[[], Any]] = {}
    parts["predictions"] = lambda: _predictions(setting, tuned, judge, winner)
    if winner.model != BASELINE:
        parts["columns"] = lambda: _columns(setting, searches, tuned, winner, deadline)
    if "lasso" in tuned:
        parts["path"] = lambda: lasso_path(
            setting, searches["lasso"], tuned["lasso"].place, in_time
        )
    for name, part in parts.items():
        try:
            if name != "predictions":
                in_time(0)
            with warnings.catch_warnings(action="ignore"):  # the search has reported its own
                evidence[name] = part()
        except TooSlowError:
            is_limit = deadline - monotonic() < _allowance(tuned)
            evidence["skipped"][name] = NO_TIME if is_limit else TOO_SLOW
        except Exception as error:  # the model matters more than its report
            evidence["skipped"][name] = f"it failed with {type(error).__name__}: {error}"[:300]
    return evidence


def _tried(setting: Setting, search: Search, tuned: Tuned) -> list[dict[str, Any]]:
    """Each candidate that was scored, with its mean over the folds in the metric's own sign."""
    return [
        {
            "params": {k.removeprefix("model__"): v for k, v in search.candidates[place].items()},
            "score": setting.metrics[0].sign * merit,
            "chosen": place == tuned.place,
        }
        for place, merit in sorted(tuned.merits)
    ]


def _predictions(
    setting: Setting, tuned: dict[str, Tuned], judge: Judge, winner: Standing
) -> dict[str, Any]:
    if setting.test:
        output: Any = sum(share * tuned[name].test for name, share in winner.shares.items())
        truth, weights = setting.test.vectors(output.device)
    else:
        truth, output, weights = judge.out_of_fold(winner)
    if setting.posed.target.class_count:
        found = _of_classes(truth, output, weights, setting.positive, winner.threshold)
    else:
        scale = setting.posed.scale
        values = (scale.back(own) if scale else own for own in (truth, output[:, 0]))
        found = diagnostics.of_numbers(*map(to_numpy, (*values, weights)))
    return found | {"rows": len(truth)}


def _of_classes(
    truth: Tensor, output: Tensor, weights: Tensor, positive: int, threshold: float | None
) -> dict[str, Any]:
    labels = (output if threshold is None else decided(output, positive, threshold)).argmax(1)
    places = to_numpy(truth).astype(np.int64)
    return diagnostics.of_classes(
        places, to_numpy(output), to_numpy(labels), to_numpy(weights), positive
    )


def _columns(
    setting: Setting, searches: dict[str, Search], tuned: dict[str, Tuned], winner: Standing,
    deadline: float,
) -> dict[str, Any]:  # fmt: skip
    """On the test rows or, with none, on the last fold. Either way by fits that never saw them."""
    rows, held = setting.train, setting.test
    fitted = {name: tuned[name].fitted if held else None for name in winner.shares}
    if not held:
        rows, last = setting.placed.splits[-1]
        held = part_of(setting.placed, last)
    unfitted = [name for name, own in fitted.items() if own is None]
    if monotonic() + sum(tuned[name].fit_seconds for name in unfitted) > deadline:
        raise TooSlowError
    for name in unfitted:
        search = searches[name]
        estimator = with_params(search.estimator, search.candidates[tuned[name].place])
        fitted[name] = fit_rows(estimator, setting.placed, rows)
    members = [(share, fitted[name]) for name, share in winner.shares.items()]
    seconds = min(_allowance(tuned), deadline - monotonic())
    return influence(setting, members, held, winner.threshold, seconds)


def _allowance(tuned: dict[str, Tuned]) -> float:
    return max(_LEAST_SECONDS, _SHARE_OF_SEARCH * sum(own.seconds for own in tuned.values()))
