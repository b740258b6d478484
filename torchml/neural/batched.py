"""Networks that take their steps together, each on its own fold and with its own settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.core.devices import slices, tile_bytes
from torchml.core.random import centred_uniform, draw, shuffled
from torchml.core.sparse import stored
from torchml.core.tensors import stack_padded, to_tensor
from torchml.losses import default_loss
from torchml.neural.adam import Adam
from torchml.neural.network import Network
from torchml.neural.training_data import Feed

# Predictions come from the weights' mean over this share of the steps. That removes the noise of
# small batches as a falling rate would, without knowing in advance when training will end.
_AVERAGED = 0.1


@dataclass(frozen=True)
class Plan:
    """What all members of a cohort share."""

    hidden: tuple[int, ...]
    activation: str
    classes: int
    steps: int  # in an epoch
    key: int


class Cohort:
    """H networks on each of F folds, fold after fold. ``penalties`` and ``rates`` are (F * H,).

    Folds are padded to one size with columns of zeros and rows of no weight. They are trained
    in the precision of the features. Steps amplify rounding, which depends on the size of the
    batch, so only in float64 does a member come out as it would alone.
    """

    def __init__(self, feeds: Sequence[Feed], plan: Plan, penalties: Tensor, rates: Tensor) -> None:
        self._feeds, self._plan, self._loss = feeds, plan, default_loss(plan.classes)
        self._folds = [n for n in range(len(feeds)) for _ in range(len(rates) // len(feeds))]
        starts = [self._started(feed) for feed in feeds]
        dtype = stored(feeds[0].rows.source).dtype
        parts = [stack_padded(own)[self._folds].to(dtype) for own in zip(*starts, strict=True)]
        depth, self._penalties = len(plan.hidden) + 1, penalties
        self._form = Network([], parts[:depth], parts[depth:], plan.activation)
        strengths = [penalties[:, None, None]] * depth
        self._adam = Adam(parts, range(len(parts)), strengths, rates[:, None, None])

    @property
    def network(self) -> Network:
        """The members as they would predict now. Training goes on to overwrite it."""
        return self._form.with_parts(self._adam.averages)

    def keep(self, members: Tensor) -> None:
        """Go on with only ``members`` (M,), a mask."""
        self._adam, self._penalties = self._adam.among(members), self._penalties[members]
        self._folds = [n for n, kept in zip(self._folds, members.tolist(), strict=True) if kept]

    def train(self, epoch: int) -> Tensor:
        """Go through the rows once. Returns each member's penalised loss (M,) on the way."""
        adam, steps, key = self._adam, self._plan.steps, draw(self._plan.key, epoch)
        network, sizes = self._form.with_parts(adam.parts), {len(f.training) for f in self._feeds}
        orders = {size: shuffled(key, size, self._penalties.device) for size in sizes}
        places = [feed.training.index_select(0, orders[len(feed.training)]) for feed in self._feeds]
        total = torch.zeros_like(self._penalties)
        for features, target, shares in self._batches(places, steps):
            outputs = []
            for first, wanted, share in zip(features, target, shares * steps, strict=True):
                activations = network.forward(first)
                outputs.append(raw := activations[-1].mT.contiguous())
                slope = self._gradient(raw, wanted).mul_(share)
                network.backward(activations, slope.mT, adam.gradients)
                adam.step(1)
                adam.average(_AVERAGED)
            total += _summed(self._values(torch.stack(outputs), target), shares)
        squares = sum(layer.double().square().sum((1, 2)) for layer in network.layers)
        return total + self._penalties / 2 * squares

    def check(self) -> tuple[Tensor, Tensor]:
        """Each member's loss (M,) on the rows that its fold held out, and its R² or accuracy."""
        network, places = self.network, [feed.checking for feed in self._feeds]
        widest = max(max(layer.shape[1:]) for layer in network.layers)
        row_bytes, budget = 8 * len(self._folds) * widest, tile_bytes(places[0].device)
        count = len(slices(max(map(len, places)), row_bytes, budget))
        sums = []
        for features, target, shares in self._batches(places, count):
            raw = torch.stack([network.forward(first)[-1].mT for first in features])
            if self._plan.classes:
                best = raw > 0 if self._plan.classes == 2 else raw.max(2, keepdim=True).indices
                terms = [best == target]
            else:
                terms = [(raw - target).square(), target, target.square()]
            terms = [self._values(raw, target), *terms]
            sums.append([(term.double() * shares).sum((0, 3)) for term in terms])
        loss, *rest = (torch.stack(own).sum(0) for own in zip(*sums, strict=True))
        if self._plan.classes:
            return loss[:, 0], rest[0][:, 0]
        spread = rest[2] - rest[1].square()
        return loss[:, 0], (1 - rest[0] / spread).where(spread > 1e-7 * rest[2], 0).mean(1)

    def _started(self, feed: Feed) -> list[Tensor]:
        """Random layers and biases, that depend on nothing but the seed and this fold."""
        rows, key = feed.rows, draw(self._plan.key, 2**31)
        last = feed.target.new_zeros(len(feed.target))
        if self._plan.classes:
            last = self._loss.baseline(rows.target, rows.weights)
        layers, biases = [], []
        for depth, shape in enumerate(pairwise([rows.width, *self._plan.hidden, len(last)])):
            values = centred_uniform(draw(key, depth), (shape[0] + 1, shape[1]), last.device)
            values *= (2 / sum(shape)) ** 0.5
            layers.append(values[1:])
            biases.append(values[:1])
        layers[0] = layers[0] * (feed.factor > 0)[:, None]
        return [*layers, *biases[:-1], last.float()[None]]

    def _batches(self, places: list[Tensor], count: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each fold's rows at ``places``, dealt into ``count`` batches of B, a few at a time.

        Features (·, M, B, D), targets (·, M, K, B), and each row's share (·, M, 1, B) of its
        fold's weight.
        """
        live, like = sorted(set(self._folds)), self._adam.parts[0]
        size = max(-(-len(places[fold]) // count) for fold in live)
        dealt, wanted, portions = [], [], []
        for fold in live:
            feed, own, spare = self._feeds[fold], places[fold], count * size - len(places[fold])
            weights = feed.rows.weights.index_select(0, own)
            portions.append(pad(weights / weights.sum(), (0, spare)).view(size, count).T[:, None])
            at = torch.cat([own, own[:1].expand(spare)]).view(size, count).T.contiguous()
            wanted.append(feed.target[:, at].transpose(0, 1))
            dealt.append((feed, at))
        owners = to_tensor([live.index(fold) for fold in self._folds], like.device)
        targets, shares = (torch.stack(own, 1).to(like.dtype) for own in (wanted, portions))
        width = like.shape[1]
        for some in slices(count, 8 * len(live) * size * width, tile_bytes(like.device)):
            features = like.new_zeros(len(live), (some.stop - some.start) * size, width)
            for block, (feed, at) in zip(features, dealt, strict=True):
                feed.fill(at[some].flatten(), block[:, : feed.rows.width])
            features = features.view(len(live), -1, size, width)
            if len(owners) > len(live):
                features = features.index_select(0, owners)
            yield features.transpose(0, 1), targets[some, owners], shares[some, owners]

    def _gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self._loss.gradient(raw, target[..., 0, :]) if self._plan.classes else raw - target

    def _values(self, raw: Tensor, target: Tensor) -> Tensor:
        """The loss of each row (..., 1, B)."""
        if self._plan.classes:
            return self._loss.value(raw, target[..., 0, :]).unsqueeze(-2)
        return (raw - target).square_().sum(-2, keepdim=True) / 2


def _summed(values: Tensor, shares: Tensor) -> Tensor:
    return (values.double() * shares).sum((0, 2, 3))
