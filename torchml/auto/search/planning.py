"""From the families that were asked for to a search for each of those that suit the table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from torchml.auto.data.experiment import Experiment
from torchml.auto.effort import BEST, QUICK
from torchml.auto.search.encoders import native_columns
from torchml.auto.search.families import BASELINE
from torchml.auto.search.family import Family, SearchSpace, takes_sparse
from torchml.auto.search.options import portfolio_with_options
from torchml.auto.search.profile import TableProfile
from torchml.auto.search.settings import as_shown, narrowed
from torchml.base.engine import Candidate, FoldSource, Params
from torchml.core.errors import InputError
from torchml.core.warnings import SearchWarning, warn
from torchml.linear.datafits.moments import MAX_GRAM_SIZE
from torchml.preprocess.compose.table_encoder import TableEncoder

_LONGEST_CAUSE = 300  # characters of an error's message


@dataclass(frozen=True, eq=False)
class CandidateSet:
    """The candidates of one search space, which race each other."""

    family: str
    space: SearchSpace
    indices: range  # among the family's candidates
    shares_folds: int  # equal for sets that read the same prepared folds


@dataclass(frozen=True)
class Search:
    """A family's candidates for one table. Each is a pipeline that ends in the model."""

    family: Family
    source: FoldSource | None = None  # of its rows, if they are not the dataset's alone
    sets: list[CandidateSet] = field(default_factory=list)
    params: list[Params] = field(default_factory=list)  # to show, for each candidate
    candidates: list[Candidate] = field(default_factory=list)

    def add(self, space: SearchSpace, head: list[tuple[str, Any]]) -> None:
        """Add the candidates of ``space``, whose model follows the steps ``head``."""
        grid, first = list(ParameterGrid(space.grid)), len(self.candidates)
        pipeline = Pipeline([*head, ("model", space.model)])
        for params in grid:
            named = {f"model__{name}": value for name, value in params.items()}
            cost = space.cost / len(grid)
            self.candidates.append(Candidate(pipeline, named, cost, space.stops_early))
            shown = {**self.family.options, **params}
            self.params.append({k: as_shown(v) for k, v in shown.items()} | space.labels)
        indices, folds = range(first, len(self.candidates)), id(head[0][1] if head else self)
        self.sets.append(CandidateSet(self.family.name, space, indices, folds))

    def set_of(self, candidate: int) -> CandidateSet:
        return next(own for own in self.sets if candidate in own.indices)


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
        experiment.options.is_frugal,
        experiment.level,
        experiment.last_season,
    )
    searches = {BASELINE.name: _plan(BASELINE, profile)}
    left_out: dict[str, list[str]] = {}
    unpromising = [
        own
        for own in families
        if profile.is_frugal
        and own.name != experiment.options.select
        and not own.is_worth_trying(profile)
    ]
    for family in _scorable([own for own in families if own not in unpromising], profile):
        if reason := _why_left_out(family, profile, experiment.infinite_column):
            left_out.setdefault(reason, []).append(family.name)
        else:
            searches[family.name] = _plan(family, profile)
    for family in (
        unpromising if profile.level >= BEST else ()
    ):  # a time limit may leave time for it
        if not _is_risky(family, profile) and not _why_left_out(
            family, profile, experiment.infinite_column
        ):
            searches[family.name] = _plan(family, profile, least_level=BEST)
    reasons = [
        f"Left out {', '.join(names)}. {why[0].upper()}{why[1:]}."
        for why, names in left_out.items()
    ]
    if len(searches) == 1:
        raise InputError(f"None of the models asked for can run. {' '.join(reasons)}")
    for message in reasons:
        warn(message, SearchWarning)
    return searches


def warn_of_failure(name: str, error: Exception, is_partly_tuned: bool = False) -> None:
    """Say that the workflow goes on without a family, or without the rest of its candidates."""
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    outcome = "is only partly tuned" if is_partly_tuned else "was left out"
    warn(f"The family {name!r} failed, so it {outcome}. {cause[:_LONGEST_CAUSE]}", SearchWarning)


def _is_risky(family: Family, profile: TableProfile) -> bool:
    """Whether the family may predict what the metric cannot score."""
    return (
        not profile.has_exposure
        and profile.needs_positive
        and not family.predicts_positive(profile)
    )


def _scorable(families: Sequence[Family], profile: TableProfile) -> Sequence[Family]:
    """``families`` without those whose predictions the metric may not score, if any other runs."""
    risky = [own for own in families if _is_risky(own, profile)]
    if not risky:
        return families
    names, rest = ", ".join(own.name for own in risky), [f for f in families if f not in risky]
    cause = f"can predict zero or less, which {profile.metric.name} cannot score"
    if all(family.why_unsuitable(profile) for family in rest):
        warn(f"The families asked for {cause}. Add poisson or boosting.", SearchWarning)
        return families
    warn(f"Left out {names}. Such models {cause}.", SearchWarning)
    return rest


def _plan(family: Family, profile: TableProfile, least_level: int = QUICK) -> Search:
    search = Search(
        family, profile.shares.source if profile.shares and family.can_share_rows else None
    )
    spaces = portfolio_with_options(family, profile)
    spaces = [narrowed(spaces, own, list(family.options)) for own in family.settings] or spaces
    for space in (own for own in spaces if own.level <= profile.level):
        head, space = space.head, replace(space, level=max(space.level, least_level))
        if head is None:
            head = [("encoder", family.encoder(profile, takes_sparse(space.model)))]
        if head and isinstance(head[-1][1], TableEncoder):
            space = replace(space, model=_behind(head[-1][1], space))
        search.add(space, head)
    return search


def _behind(encoder: TableEncoder, space: SearchSpace) -> Any:
    """The model of ``space``, on the encoder's device and told of its columns of codes."""
    model = space.model.set_params(device=encoder.device)
    if space.head and getattr(model, "categorical_features", None):
        return clone(model).set_params(categorical_features=native_columns(encoder))
    return model


def _why_left_out(family: Family, profile: TableProfile, infinite: str | None) -> str | None:
    if profile.shares and not family.can_share_rows:
        return "only linear models and boosting can be split by rows, across processes or chunks"
    if profile.has_exposure and not family.takes_exposure():
        return "only models with a log link take an exposure: poisson, gamma, tweedie and boosting"
    if profile.task.link.targets and not family.takes_several_targets:
        return "such models take one target, and there are several"
    if infinite is not None and not family.splits_columns:
        return f"column {infinite!r} holds infinity, which only trees and the network can take"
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
