"""The parameters of an ``AutoModel``, checked and resolved for one fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any, Self

import numpy as np

from torchml.auto.data.metrics import Metrics, names_deviance
from torchml.auto.data.task import check_task, implied_task
from torchml.auto.decisions import DecisionRule
from torchml.auto.effort import BEST, EFFORTS, QUICK, Effort
from torchml.core.devices import resolve_device
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.random import resolve_seed
from torchml.preprocess.cleaning.cleaner import TableCleaner
from torchml.preprocess.compose.encoder_choice import check_encoder_options
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.preprocess.features.builder import FeatureBuilder
from torchml.preprocess.text.text_embedder import TextEmbedder

# What the search gets of a time limit that starting up has already spent.
_GRACE_SECONDS = 2
_QUICK_PASSES, _MORE_PASSES = 4000, 5  # the second for each further level of effort


def passes_of(encoder: TableEncoder, effort: Effort) -> float:
    """About how often a search goes through its table; endlessly, if a language model reads it."""
    named = (
        encoder.encoders.values() if isinstance(encoder.encoders, Mapping) else [encoder.encoders]
    )
    if any(own == "sentences" or isinstance(own, TextEmbedder) for own in named):
        return math.inf
    return _QUICK_PASSES * _MORE_PASSES ** (effort.level - QUICK)


@dataclass(frozen=True)
class Options:
    """Each field is ``AutoModel``'s parameter of the same name, but for the last four."""

    task: str | None
    metric: Metrics
    effort: Effort
    folds: int | None
    test_size: float
    log_target: bool
    positive: Any
    goal: float | None
    select: str
    time_limit: float  # infinite if there is none
    clean: bool | TableCleaner
    features: FeatureBuilder | None
    horizon: int | None
    rule: DecisionRule | None  # of ``costs``, ``min_precision`` or ``min_recall``
    is_frugal: bool  # whether the families are the usual ones, at less than the best effort
    seed: int
    encoder: TableEncoder  # with ``categorical``, ``encoders`` and ``device``

    @classmethod
    def of(cls, model: Any) -> Self:
        """The options of an ``AutoModel``. One that is out of range raises ``InputError``."""
        if not isinstance(model.log_target, bool | np.bool_):
            raise InputError(f"log_target takes True or False, not {model.log_target!r}.")
        check_task(model.task, bool(model.log_target))
        check_choice("effort", model.effort, EFFORTS)
        effort = EFFORTS[model.effort]
        if model.folds is not None:
            check_integer("folds", model.folds, 2)
        check_number("test_size", model.test_size, 0, 1)
        if model.horizon is not None:
            check_integer("horizon", model.horizon, 1)
        of_numbers = {
            "A log target": model.log_target,
            "A forecast": model.horizon,
            "A deviance": names_deviance(model.metric),
        }
        if model.goal is not None:
            check_number("goal", model.goal, -math.inf, ends="()")
        if model.time_limit is not None:
            check_number("time_limit", model.time_limit, 0, ends="()")
        if not isinstance(model.clean, bool | TableCleaner):
            raise InputError(f"clean takes True, False or a TableCleaner, not {model.clean!r}.")
        if not isinstance(model.features, FeatureBuilder | None):
            raise InputError(f"features takes a FeatureBuilder, not {model.features!r}.")
        if model.device != "auto":  # which would start a GPU that a small job does not need
            resolve_device(model.device)
        seed = resolve_seed(model.random_state)
        encoder = TableEncoder(
            categorical=model.categorical,
            encoders=model.encoders,
            random_state=seed,
            device=model.device,
        )
        check_encoder_options(encoder)
        return cls(
            task=implied_task(model.task, of_numbers),
            metric=model.metric,
            effort=effort,
            folds=model.folds,
            test_size=model.test_size,
            log_target=bool(model.log_target),
            positive=model.positive,
            goal=model.goal,
            select=model.select,
            time_limit=model.time_limit or math.inf,
            clean=model.clean,
            features=model.features,
            horizon=model.horizon or getattr(model.features, "horizon", None),
            rule=DecisionRule.of(model.costs, model.min_precision, model.min_recall),
            is_frugal=model.models is None and effort.level < BEST,
            seed=seed,
            encoder=encoder,
        )

    @property
    def passes(self) -> float:
        """About how often the search goes through the table, which decides if a GPU is worth it."""
        return passes_of(self.encoder, self.effort)

    def deadline(self, started: float) -> float:
        """When a search that begins now must end, if the time limit counts from ``started``."""
        return max(started + self.time_limit, monotonic() + min(self.time_limit, _GRACE_SECONDS))
