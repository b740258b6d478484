"""Sharing one member's raw score among the user's columns: exactly, or along a few walks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np
import torch
from torch import Tensor

from torchml.auto.explaining.hybrids import Hybrids
from torchml.auto.explaining.leaves import (
    Leaves,
    LongPathError,
    add_coalition,
    add_shapley_values,
    leaves_of,
)
from torchml.auto.explaining.members import Member
from torchml.core.devices import CPU, slices
from torchml.core.sparse import Sparse, dense_tiles
from torchml.core.tensors import to_tensor
from torchml.linear.estimators.fitted import LinearState
from torchml.neural.tabular_model import TabularNetState
from torchml.trees.state import BoostingState, TreeState

Link = Callable[[Tensor], Tensor]  # from raw scores (..., R) to outputs (..., K)

# Of all of a member's walks together, if it is the whole model. There are always two walks.
_STEPS_A_ROW, _LEAST_WEIGHT = 768, 0.5
# With fewer walks it pays to take them in log odds, in which columns interact less.
_MANY_WALKS = 32
_CELLS_AT_ONCE, _LEAST_WIDTH = 2**20, 32


@dataclass(frozen=True)
class Limits:
    """For a summary, which need not be exact and must not take long."""

    deadline: float = math.inf  # past which the method for any model raises ``TimeoutError``
    most_leaves: float = math.inf  # of trees that get the exact method


def identity(scores: Tensor) -> Tensor:
    return scores


def _of_second(probabilities: Tensor) -> Tensor:
    return torch.cat([1 - probabilities, probabilities], -1)


def _of_logits(scores: Tensor) -> Tensor:
    return _of_second(scores.sigmoid()) if scores.shape[-1] == 1 else scores.softmax(-1)


def walk_orders(players: int, pairs: int) -> Tensor:
    """Random orders of the players, and then the same ones backwards: (2 * pairs, P)."""
    random = np.random.default_rng(0)
    orders = to_tensor(np.stack([random.permutation(players) for _ in range(pairs)]), CPU)
    return torch.cat([orders, orders.flip(1)])


class Method:
    """The method for any model: it changes background rows into the row, a column at a time.

    The background's own rows take the same walks, and their mean is subtracted. So however few the
    walks are, the effects of single columns are exact. Only their interactions are estimated.
    """

    is_exact = False
    link: Link

    def __init__(
        self, member: Member, hybrids: Hybrids, classes: np.ndarray | None, deadline: float
    ) -> None:
        self.member, self._hybrids, self._classes = member, hybrids, classes
        self._deadline, self._width = deadline, max(_LEAST_WIDTH, hybrids.table.shape[1])
        state = getattr(member.model, "state_", None)
        is_smooth = isinstance(state, LinearState | BoostingState | TabularNetState)
        steps = _STEPS_A_ROW * max(member.weight, _LEAST_WEIGHT)
        self._pairs = int(np.clip(steps // (2 * len(hybrids.players)), 1, len(hybrids.background)))
        in_logits = classes is not None and is_smooth and 2 * self._pairs < _MANY_WALKS
        self.link = _of_logits if in_logits else identity

    def scores(self, rows: Tensor) -> Tensor:
        """The raw scores (n, R) of some rows of the table."""
        return self._raw(self.member.outputs(self._hybrids.rows(rows), self._classes))

    def parts(self, rows: Tensor) -> Tensor:
        """Each player's part (n, P, R) in them, up to a constant. The background comes last."""
        orders, background = (
            walk_orders(len(self._hybrids.players), self._pairs),
            self._hybrids.background,
        )
        ends = background[torch.arange(len(orders)) % len(background)]
        starts = self.scores(ends)
        some = slices(len(rows), orders.numel() * self._width, 2 * _CELLS_AT_ONCE)
        return torch.cat([self._walk(rows[own], orders, ends, starts) for own in some])

    def coalitions(self, rows: Tensor, coalitions: Tensor) -> Iterator[Tensor]:
        """For each of ``coalitions`` (S, P), the scores (n, B, R) of its hybrids."""
        hybrids, background = self._hybrids, self._hybrids.background
        unequal = [hybrids.differ(own, own) for own in (rows, background)]
        for kept in coalitions:
            # Rows that are alike in the columns that they give are asked once.
            (x, of_x), (z, of_z) = _distinct(unequal[0], kept), _distinct(unequal[1], ~kept)
            here, there = torch.cartesian_prod(rows[x], background[z]).T
            found = self._mixed(here, there, kept.expand(len(here), -1).__getitem__)
            yield found.unflatten(0, (len(x), len(z)))[of_x][:, of_z]

    def _walk(self, rows: Tensor, orders: Tensor, ends: Tensor, starts: Tensor) -> Tensor:
        """The parts along W walks with ``orders`` (W, P), from the rows ``ends`` (W,)."""
        places, shape = orders.argsort(1), (len(rows), *orders.shape)
        changes = self._hybrids.differ(rows, ends).gather(2, orders.expand(shape))
        row, walk, step = changes.nonzero().T
        scores = starts[None, :, None].repeat(len(rows), 1, shape[2] + 1, 1)
        if len(row):
            scores[row, walk, step + 1] = self._mixed(
                rows[row], ends[walk], lambda some: places[walk[some]] <= step[some, None]
            )
        # A step that changes no cell keeps the score of the one before it.
        latest = (changes * torch.arange(1, shape[2] + 1)).cummax(2).values
        after = scores.gather(2, latest[..., None].expand(*shape, scores.shape[3]))
        steps = after.diff(dim=2, prepend=scores[:, :, :1])
        return steps.gather(2, places[None, ..., None].expand_as(steps)).mean(1)

    def _mixed(self, rows: Tensor, others: Tensor, kept: Callable[[slice], Tensor]) -> Tensor:
        found = []
        for some in slices(len(rows), self._width, _CELLS_AT_ONCE):
            if monotonic() > self._deadline:
                raise TimeoutError
            table = self._hybrids.mix(rows[some], others[some], kept(some))
            found.append(self._raw(self.member.outputs(table, self._classes)))
        return torch.cat(found)

    def _raw(self, outputs: Tensor) -> Tensor:
        return outputs if self.link is identity else outputs.clamp(min=1e-300).log()


def _distinct(unequal: Tensor, players: Tensor) -> tuple[Tensor, Tensor]:
    """The first row of each kind by ``players``, and each row's kind. ``unequal`` is (n, n, P)."""
    is_alike = ~unequal[..., players].any(2) | torch.eye(len(unequal), dtype=torch.bool)
    return is_alike.byte().argmax(1).unique(return_inverse=True)


class _ExactMethod(Method):
    """For a model that can be read, if each of its features comes from one player."""

    is_exact = True
    _owners: Tensor  # (D,) the player of each feature

    def applies(self, owners: Tensor) -> bool:
        """Whether a known link leads from its raw scores to the member's outputs. It takes that."""
        self._owners, rows = owners, self._hybrids.background
        scores, outputs = (
            self.scores(rows),
            self.member.outputs(self._hybrids.rows(rows), self._classes),
        )
        for self.link in (identity, torch.exp, _of_logits, _of_second):
            if (own := self.link(scores)).shape == outputs.shape and own.allclose(
                outputs, 1e-9, 1e-12
            ):
                return True
        return False

    def _features(self, rows: Tensor) -> Tensor | Sparse:
        features = self.member.features(self._hybrids.rows(rows))
        return (
            features.to(CPU) if isinstance(features, Sparse) else to_tensor(features, CPU).double()
        )


class _LinearMethod(_ExactMethod):
    def scores(self, rows: Tensor) -> Tensor:
        return self.parts(rows).sum(1) + self.member.model.state_.parameters(CPU)[1]

    def parts(self, rows: Tensor) -> Tensor:
        coef, features = self.member.model.state_.parameters(CPU)[0][0], self._features(rows)
        parts = coef.new_zeros(len(coef), len(rows), len(self._hybrids.players))
        for some, tile in dense_tiles(features):
            for into, own in zip(parts, coef, strict=True):
                into[some].index_add_(1, self._owners, tile * own)
        return parts.permute(1, 2, 0)

    def coalitions(self, rows: Tensor, coalitions: Tensor) -> Iterator[Tensor]:
        background = self._hybrids.background
        x, z, scores = self.parts(rows), self.parts(background), self.scores(background)
        return (x[:, None, kept].sum(2) + (scores - z[:, kept].sum(1)) for kept in coalitions)


class _TreeMethod(_ExactMethod):
    def applies(self, owners: Tensor) -> bool:
        try:
            return super().applies(owners) and bool(
                list(self._leaves(self._hybrids.background[:1]))
            )
        except LongPathError:
            return False

    def scores(self, rows: Tensor) -> Tensor:
        state = self.member.model.state_
        baseline = to_tensor(state.baseline, CPU)
        return baseline + (state.totals(self._features(rows)) - baseline) * state.tree_weight

    def parts(self, rows: Tensor) -> Tensor:
        state, hybrids = self.member.model.state_, self._hybrids
        totals = torch.zeros(
            len(hybrids.players), len(state.baseline), len(rows), dtype=torch.float64
        )
        for leaves in self._leaves(rows):
            add_shapley_values(leaves, len(hybrids.background), totals)
        return totals.permute(2, 0, 1) * state.tree_weight

    def coalitions(self, rows: Tensor, coalitions: Tensor) -> Iterator[Tensor]:
        state, background = self.member.model.state_, self._hybrids.background
        every, baseline = (
            list(self._leaves(torch.cat([rows, background]))),
            to_tensor(state.baseline, CPU),
        )
        for kept in coalitions:
            totals = baseline.new_zeros(len(rows), len(background), len(baseline))
            for leaves in every:
                add_coalition(leaves, len(background), kept, totals)
            yield baseline + totals * state.tree_weight

    def _leaves(self, rows: Tensor) -> Iterator[Leaves]:
        """The leaves, for only those features that are split on: a sparse table has many more."""
        state = self.member.model.state_
        features, forest = state.prepared(self._features(rows))
        used, index = forest.feature.clamp(min=0).long().unique(return_inverse=True)
        narrow = torch.cat([tile[:, used] for _, tile in dense_tiles(features)])
        forest = replace(forest, feature=index.where(forest.feature >= 0, -1))
        return leaves_of(forest, narrow, self._owners[used], len(state.baseline))


def method_for(
    member: Member, hybrids: Hybrids, classes: np.ndarray | None, limits: Limits
) -> Method:
    """The exact method for ``member`` if it has one, and else the one for any model."""
    given, state = (
        (member, hybrids, classes, limits.deadline),
        getattr(member.model, "state_", None),
    )
    exact: _ExactMethod | None = None
    if member.is_linear:
        exact = _LinearMethod(*given)
    elif member.encoder and isinstance(state, TreeState):
        exact = _TreeMethod(*given) if len(state.forest.feature) < 2 * limits.most_leaves else None
    if exact:
        made_from = member.feature_sources()
        owners = [{p for column in own for p in hybrids.sources[column]} for own in made_from]
        is_plain = all(len(own) == 1 for own in owners)
        if is_plain and exact.applies(torch.tensor([min(own) for own in owners])):
            return exact
    return Method(*given)
