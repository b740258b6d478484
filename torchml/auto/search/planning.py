"""From the families that were asked for to a search for each of those that suit the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from torchml.auto.data.experiment import Experiment
from torchml.auto.search.families import BASELINE
from torchml.auto.search.family import Family, SearchSpace
from torchml.auto.search.profile import TableProfile
from torchml.base.engine import Candidate, FoldSource, Params
from torchml.core.errors import InputError
from torchml.core.warnings import SearchWarning, warn
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.preprocess.compose.table_encoder import TableEncoder

_LONGEST_CAUSE = 300  # characters of an error's message


@dataclass(frozen=True)
class Search:
    """A family's candidates for one table. Each is a pipeline of the encoder and the model."""

    family: Family
    encoder: TableEncoder
    model: Any
    params: list[Params]  # the model's, for each candidate
    candidates: list[Candidate]
    cost: float  # of all the candidates
    source: FoldSource | None = None  # of its rows, if they are not the dataset's alone

    @classmethod
    def of(
        cls, family: Family, encoder: TableEncoder, space: SearchSpace,
        source: FoldSource | None = None,
    ) -> Self:  # fmt: skip
        """The search of ``space``, whose model follows ``encoder`` on its device."""
        model, grid = space.model.set_params(device=encoder.device), list(ParameterGrid(space.grid))
        pipeline, cost = Pipeline([("encoder", encoder), ("model", model)]), space.cost / len(grid)
        candidates = [
            Candidate(pipeline, {f"model__{name}": value for name, value in params.items()}, cost)
            for params in grid
        ]
        return cls(family, encoder, model, grid, candidates, space.cost, source)


Searches = dict[str, Search]  # by the family's name, simplest first


def plan_searches(experiment: Experiment, families: Sequence[Family]) -> Searches:
    """A search for the baseline and for each family that suits. The others get a warning."""
    profile = TableProfile(
        experiment.task,
        experiment.dataset,
        experiment.train,
        experiment.folds,
        experiment.encoder,
        experiment.metrics[0],
        experiment.options.time_limit,
        experiment.shares,
    )
    searches = {BASELINE.name: _plan(BASELINE, profile)}
    left_out: dict[str, list[str]] = {}
    failures: dict[str, Exception] = {}
    for family in _scorable(families, profile):
        try:
            if reason := _why_left_out(family, profile, experiment.infinite_column):
                left_out.setdefault(reason, []).append(family.name)
            else:
                searches[family.name] = _plan(family, profile)
        except Exception as error:  # some plans take a trial fit
            failures[family.name] = error
    reasons = [
        f"Left out {', '.join(names)}. {why[0].upper()}{why[1:]}."
        for why, names in left_out.items()
    ]
    if len(searches) == 1:
        unsuited = InputError(f"None of the models asked for can run. {' '.join(reasons)}")
        raise next(iter(failures.values()), unsuited)
    for name, failure in failures.items():
        warn_of_failure(name, failure)
    for message in reasons:
        warn(message, SearchWarning)
    return searches


def warn_of_failure(name: str, error: Exception, is_partly_tuned: bool = False) -> None:
    """Say that the workflow goes on without a family, or without the rest of its candidates."""
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    outcome = "is only partly tuned" if is_partly_tuned else "was left out"
    warn(f"The family {name!r} failed, so it {outcome}. {cause[:_LONGEST_CAUSE]}", SearchWarning)


def _scorable(families: Sequence[Family], profile: TableProfile) -> Sequence[Family]:
    """``families`` without those whose predictions the metric may not score, if any other runs."""
    risky = [
        own for own in families if profile.needs_positive and not own.predicts_positive(profile)
    ]
    if not risky:
        return families
    names, rest = ", ".join(own.name for own in risky), [f for f in families if f not in risky]
    cause = f"can predict zero or less, which {profile.metric.name} cannot score"
    if all(family.why_unsuitable(profile) for family in rest):
        warn(f"The families asked for {cause}. Add poisson or boosting.", SearchWarning)
        return families
    warn(f"Left out {names}. Such models {cause}.", SearchWarning)
    return rest


def _plan(family: Family, profile: TableProfile) -> Search:
    space = family.search_space(profile)
    encoder = family.encoder(profile, get_tags(space.model).input_tags.sparse)
    source = profile.shares.source if profile.shares and family.can_share_rows else None
    return Search.of(family, encoder, space, source)


def _why_left_out(family: Family, profile: TableProfile, infinite: str | None) -> str | None:
    if profile.shares and not family.can_share_rows:
        return "only linear models and boosting can be split by rows, across processes or chunks"
    if infinite is not None and not family.splits_columns:
        return f"column {infinite!r} holds infinity, which only tree models can take"
    if profile.class_count and not family.takes_classes:
        may_be_amounts = profile.class_order is not None and profile.class_count > 2
        advice = "; set the task to regression if they are amounts" * may_be_amounts
        return f"the target is classes, not a number{advice}"
    return family.why_unsuitable(profile) or _why_too_wide(family, profile)


def _why_too_wide(family: Family, profile: TableProfile) -> str | None:
    is_summed = profile.shares and not family.splits_columns
    if is_summed and profile.width >= min(profile.least_rows, MAX_GRAM_SIZE):
        return f"the {profile.width:,} encoded columns are too many to sum over shares of the rows"
    if (most := family.most_columns) and profile.width > most:
        return f"the {profile.width:,} encoded columns are past the limit of {most:,}"
    return None
