"""What the workflow asks of a model family.

The command line's help lists the families, so this module imports nothing heavy.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from torchml.auto.effort import BEST, QUICK, STANDARD

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile
    from torchml.preprocess.compose.table_encoder import TableEncoder

Grid = dict[str, list[Any]]

_EMBEDDING_COST, _GENERATING_COST = 60, 30


@dataclass(frozen=True)
class PenaltyPath:
    """A parameter of a grid that is followed only while the best score is at an end of it."""

    parameter: str  # whose values are in order
    start: int  # the index of the first value that is tried
    stride: int  # how many values are tried at a time, but at first two or more


@dataclass(frozen=True)
class SearchSpace:
    """A model, and the parameters to try. A tie goes to the earlier, so simple ones come first."""

    model: Any
    grid: Grid | list[Grid] = field(default_factory=dict)
    cost: float = 1.0  # the time of the whole grid, where that of a few linear fits is 1
    level: int = QUICK  # the least effort that tries it
    path: PenaltyPath | None = None
    stops_early: bool = False  # whether the held-out rows of the folds say how long to train
    is_rough: bool = False  # whether its solver is meant to stop before it has converged
    is_follow_up: bool = False  # tried only if the family has earned a place in the ensemble
    # The named steps before the model, in place of the family's encoder, and how to show them.
    head: list[tuple[str, Any]] | None = None
    labels: dict[str, str] = field(default_factory=dict)

    def follow_up(
        self, encoder: "TableEncoder", labels: dict[str, str], level: int, cost: float
    ) -> "SearchSpace":
        """The same search behind a more expensive ``encoder``, which adds its ``cost``."""
        return replace(
            self,
            cost=self.cost + cost,
            level=level,
            is_follow_up=True,
            head=[("encoder", encoder)],
            labels=labels,
        )


class Family(ABC):
    """A kind of model: which tables it suits, how it reads them, and what to try."""

    name: str
    options: Mapping[str, Any] = {}  # for its model, in a copy that the user has given them to
    settings: Sequence[dict[str, Any]] = ()  # likewise its only candidates, as a leaderboard shows
    default_from: ClassVar[int | None] = None  # the least effort that takes it without being asked
    # Whether it leads the search, as it has a model whenever a time limit stops it.
    goes_first: ClassVar[bool] = False
    takes_several_targets: ClassVar[bool] = False
    # Whether processes, or the chunks of a large table, can fit it together.
    can_share_rows: ClassVar[bool] = False
    # Whether it reads raw values, infinity included, and each category as one column of codes.
    splits_columns: ClassVar[bool] = False
    averages_targets: ClassVar[bool] = False  # so that it never leaves their range
    stores_rows: ClassVar[bool] = False  # whether its model holds the training rows themselves
    follows_paths: ClassVar[bool] = False  # for a numeric target, with a kernel of its own
    takes_classes: ClassVar[bool] = True
    most_columns: ClassVar[int | None] = None  # after encoding

    @abstractmethod
    def search_space(self, profile: "TableProfile") -> SearchSpace:
        """The model and a grid that suits the table's size and scale."""

    def portfolio(self, profile: "TableProfile") -> list[SearchSpace]:
        """All that it may try, the most promising first."""
        space = self.search_space(profile)
        return [space, *self.with_embeddings(space, profile)]

    def with_embeddings(self, space: SearchSpace, profile: "TableProfile") -> list[SearchSpace]:
        """``space`` once more on learned vectors, if the table has IDs that they could describe."""
        encoder = profile.with_embeddings(self.encoder(profile, takes_sparse(space.model)))
        if encoder is None:
            return []
        return [space.follow_up(encoder, {"encoder": "ids"}, STANDARD, _EMBEDDING_COST)]

    def with_generated(self, space: SearchSpace, profile: "TableProfile") -> SearchSpace:
        """``space`` once more, with any features that its folds can generate."""
        encoder = profile.with_generated(self.encoder(profile, takes_sparse(space.model)))
        return space.follow_up(encoder, {"features": "generated"}, BEST, _GENERATING_COST)

    def is_worth_trying(self, profile: "TableProfile") -> bool:
        """Whether it earns its time on this table, if nobody has asked for it."""
        return True

    def why_unsuitable(self, profile: "TableProfile") -> str | None:
        """A reason of its own to leave this family out, as a clause; None if there is none."""
        return None

    def has_log_link(self, power: float) -> bool:
        """Whether it fits the Tweedie deviance of this ``power``, with any exposure."""
        return False

    def takes_exposure(self) -> bool:
        return any(map(self.has_log_link, (1, 1.5, 2)))

    def predicts_positive(self, profile: "TableProfile") -> bool:
        """Whether it outputs a value above zero for any row, if the metric needs that."""
        return self.averages_targets and bool(profile.task.target.values.min() > 0)

    def encoder(self, profile: "TableProfile", takes_sparse: bool) -> "TableEncoder":
        """The step before the model. Families that give the same object share its work."""
        if self.splits_columns:
            return profile.ordinal
        return profile.one_hot if takes_sparse else profile.dense_one_hot

    def path_parameter(self, classify: bool) -> str | None:
        """The parameter along which the report draws the coefficients, if it does."""
        return None


def takes_sparse(model: Any) -> bool:
    return model.__sklearn_tags__().input_tags.sparse
