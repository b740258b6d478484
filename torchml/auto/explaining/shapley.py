"""Shapley values of the final prediction, in the user's own columns.

The value of a set of columns is the mean prediction over the background's rows, when those columns
take the explained row's cells. With few columns every set is tried. With more, each member's raw
score is shared by its own method, and those parts are carried through the links and the blend.
"""

import math

import torch
from torch import Tensor

from torchml.auto.ensemble.blend import Blend, tempered, weighted_sum
from torchml.auto.ensemble.predictor import Predictor
from torchml.auto.explaining.hybrids import Hybrids
from torchml.auto.explaining.members import members_of
from torchml.auto.explaining.methods import Limits, identity, method_for, walk_orders
from torchml.auto.inputs.prepared import PreparedRows
from torchml.core.devices import CPU, slices
from torchml.core.settings import plain_pipelines
from torchml.core.tensors import to_tensor

MOST_ENUMERATED = 6  # columns: each one more doubles the work
_ROWS_AT_ONCE, _ENUMERATED_AT_ONCE, _NUMBERS_AT_ONCE = 2048, 256, 2**22


class Explainer:
    """Explains the ``rows`` against the ``background``."""

    @plain_pipelines()
    def __init__(
        self, predictor: Predictor, rows: PreparedRows, background: PreparedRows,
        limits: Limits,
    ) -> None:  # fmt: skip
        members, classes = members_of(predictor, ""), getattr(predictor, "classes_", None)
        self._hybrids = hybrids = Hybrids(predictor, members[0].steps[0], rows, background)
        self._methods = [method_for(own, hybrids, classes, limits) for own in members]
        self._link, self._rows, last = predictor.link, torch.arange(len(rows.frame)), predictor[-1]
        self._temperature = last.temperature if isinstance(last, Blend) else 1
        self._background = [own.scores(hybrids.background) for own in self._methods]
        self.players, is_plain = hybrids.players, self._link.is_identity
        is_plain &= self._temperature == 1
        self._is_linear = is_plain and all(own.link is identity for own in self._methods)

    @plain_pipelines()
    def predictions(self) -> Tensor:
        """The rows' values or probabilities (N, K)."""
        return self._predict([own.scores(self._rows) for own in self._methods])

    def baselines(self) -> Tensor:
        """The mean prediction (K,) of the background."""
        return self._predict(self._background).mean(0)

    @plain_pipelines()
    def contributions(self, outputs: Tensor, most_enumerated: int = MOST_ENUMERATED) -> Tensor:
        """Each player's contribution (N, C, P) to each row's ``outputs`` (N, C), by index."""
        explain, most = self._shared, _ROWS_AT_ONCE
        is_exact = self._is_linear and all(own.is_exact for own in self._methods)
        if len(self.players) <= most_enumerated and not is_exact:
            explain, most = self._enumerated, _ENUMERATED_AT_ONCE
        scores = sum(own.shape[1] for own in self._background)
        each = scores * max(len(self.players), len(self._hybrids.background))
        some = slices(len(self._rows), each, min(most * each, 4 * _NUMBERS_AT_ONCE))
        return torch.cat([explain(self._rows[own], outputs[own]) for own in some])

    def _predict(self, scores: list[Tensor]) -> Tensor:
        """The final prediction (..., K), given each member's raw ``scores`` (..., R)."""
        outputs = (own.link(raw) for own, raw in zip(self._methods, scores, strict=True))
        blend = weighted_sum((own.member.weight for own in self._methods), outputs)
        if self._temperature != 1:  # parts of a forest's probability may add up to less than zero
            blend = tempered(blend.clamp(min=0), self._temperature)
        return self._link.inverse(blend)

    def _enumerated(self, rows: Tensor, outputs: Tensor) -> Tensor:
        count = len(self.players)
        coalitions = (torch.arange(2**count)[:, None] >> torch.arange(count)) % 2 == 1
        scores = zip(*(own.coalitions(rows, coalitions) for own in self._methods), strict=True)
        values = torch.stack(
            [self._predict(list(own)).mean(1).gather(1, outputs) for own in scores], 2
        )
        weights = to_tensor(
            [1 / (count * math.comb(count - 1, size)) for size in range(count)], CPU
        )
        found = []
        for player in range(count):
            without = (~coalitions[:, player]).nonzero()[:, 0]
            gains = values[..., without + 2**player] - values[..., without]
            found.append(gains @ weights[coalitions[without].sum(1)])
        return torch.stack(found, 2)

    def _shared(self, rows: Tensor, outputs: Tensor) -> Tensor:
        """From the members' own parts, by which each background row is changed into the row."""
        both = torch.cat([rows, self._hybrids.background])
        parts = torch.cat([own.parts(both) for own in self._methods], 2)
        x, z = parts[: len(rows)], parts[len(rows) :]
        widths = [own.shape[1] for own in self._background]
        if self._is_linear:
            found = self._predict(list((x - z.mean(0)).split(widths, 2)))
        else:
            orders = walk_orders(len(self.players), len(z))
            some = slices(len(x), 2 * z.numel(), _NUMBERS_AT_ONCE // 8)
            found = torch.cat([self._through_links(x[own], z, orders, widths) for own in some])
        return found.gather(2, outputs[:, None].expand(-1, len(self.players), -1)).mT

    def _through_links(self, x: Tensor, z: Tensor, orders: Tensor, widths: list[int]) -> Tensor:
        """The mean step (n, P, K) of the prediction, as each player's parts take their turn."""
        each = torch.arange(len(orders))[:, None] % len(z)  # the background row of each walk
        start, first = torch.cat(self._background, 1)[each], self._predict(self._background)[each]
        scores = (x[:, orders] - z[each, orders]).cumsum_(2).add_(start)  # (n, 2B, P, R)
        found = self._predict(list(scores.split(widths, 3)))
        steps = found.diff(dim=2, prepend=first.expand(len(x), -1, -1, -1))
        return steps[:, torch.arange(len(orders))[:, None], orders.argsort(1)].mean(1)
