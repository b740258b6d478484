"""What the workflow asks of a model family.

The command line's help lists the families, so this module imports nothing heavy.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from torchml.auto.search.profile import TableProfile
    from torchml.core.devices import DeviceLike
    from torchml.preprocess.compose.table_encoder import TableEncoder

Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class SearchSpace:
    """A model, and the parameters to try. A tie goes to the earlier, so simple ones come first."""

    model: Any
    grid: Grid | list[Grid] = field(default_factory=dict)
    cost: float = 1.0  # the time of the whole grid, where that of a few linear fits is 1


@dataclass(frozen=True)
class ComparisonRole:
    """How a family takes part in the comparison of encodings."""

    order: int  # among the results
    cost: float
    most_rows: int | None = None  # past which it runs only if it is named


class Family(ABC):
    """A kind of model: which tables it suits, how it reads them, and what to try."""

    name: ClassVar[str]
    is_default: ClassVar[bool] = False
    # Whether processes, or the chunks of a large table, can fit it together.
    can_share_rows: ClassVar[bool] = False
    # Whether it reads raw values, infinity included, and each category as one column of codes.
    splits_columns: ClassVar[bool] = False
    averages_targets: ClassVar[bool] = False  # so that it never leaves their range
    stores_rows: ClassVar[bool] = False  # whether its model holds the training rows themselves
    takes_classes: ClassVar[bool] = True
    most_columns: ClassVar[int | None] = None  # after encoding
    comparison: ClassVar[ComparisonRole | None] = None

    @abstractmethod
    def search_space(self, profile: "TableProfile") -> SearchSpace:
        """The model and a grid that suits the table's size and scale."""

    def why_unsuitable(self, profile: "TableProfile") -> str | None:
        """A reason of its own to leave this family out, as a clause; None if there is none."""
        return None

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

    def comparison_space(self, profile: "TableProfile", native: list[int]) -> SearchSpace:
        """The search for every encoding in a comparison. ``native`` has the columns of codes."""
        return self.search_space(profile)

    def warm_up(self, device: "DeviceLike", classify: bool) -> None:  # noqa: B027 (most have none)
        """Load or compile the kernels that only this family uses."""
