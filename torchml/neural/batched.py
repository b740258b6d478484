"""Networks that are trained together, each on its own fold and with its own settings."""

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
from torchml.neural.training_data import TrainingData

# Predictions come from the weights' mean over this share of the steps. That removes the noise of
# small batches as a falling rate would, without knowing in advance when training will end.
_AVERAGED = 0.1
_INITIAL_WEIGHTS = 2**31  # their counter of the key; epochs use the lower ones


@dataclass(frozen=True)
class BatchPlan:
    """What all networks of a batch share."""

    hidden: tuple[int, ...]
    activation: str
    classes: int
    steps: int  # in an epoch
    key: int


class BatchedNetworks:
    """H networks on each of F folds, fold after fold. ``penalties`` and ``rates`` are (F * H,).

    Folds are padded to one size with columns of zeros and rows of no weight. They are trained
    in the precision of the features. Steps amplify rounding, which depends on the size of the
    batch, so only in float64 does a member come out as it would alone.
    """

    def __init__(
        self, folds: Sequence[TrainingData], plan: BatchPlan, penalties: Tensor, rates: Tensor
    ) -> None:
        self._data, self._plan, self._loss = folds, plan, default_loss(plan.classes)
        self._fold_of = [n for n in range(len(folds)) for _ in range(len(rates) // len(folds))]
        starts = [self._initial_parts(data) for data in folds]
        dtype = stored(folds[0].rows.source).dtype
        parts = [stack_padded(own)[self._fold_of].to(dtype) for own in zip(*starts, strict=True)]
        depth, self._penalties = len(plan.hidden) + 1, penalties
        self._template = Network([], parts[:depth], parts[depth:], plan.activation)
        strengths = [penalties[:, None, None]] * depth
        self._adam = Adam(parts, range(len(parts)), strengths, rates[:, None, None])

    @property
    def averaged(self) -> Network:
        """The members as they would predict now. Training goes on to overwrite it."""
        return self._template.with_parts(self._adam.averages)

    def keep(self, members: Tensor) -> None:
        """Go on with only ``members`` (M,), a mask."""
        self._adam, self._penalties = self._adam.select(members), self._penalties[members]
        self._fold_of = [n for n, kept in zip(self._fold_of, members.tolist(), strict=True) if kept]

    def train_epoch(self, epoch: int) -> Tensor:
        """Go through the rows once. Returns each member's penalised loss (M,) on the way."""
        adam, steps, key = self._adam, self._plan.steps, draw(self._plan.key, epoch)
        network = self._template.with_parts(adam.parts)
        sizes = {len(data.training) for data in self._data}
        orders = {size: shuffled(key, size, self._penalties.device) for size in sizes}
        indices = [data.training.index_select(0, orders[len(data.training)]) for data in self._data]
        total = torch.zeros_like(self._penalties)
        for features, target, shares in self._mini_batches(indices, steps):
            outputs = []
            for first, wanted, share in zip(features, target, shares * steps, strict=True):
                activations = network.forward(first)
                outputs.append(raw := activations[-1].mT.contiguous())
                gradient = self._gradient(raw, wanted).mul_(share)
                network.backward(activations, gradient.mT, adam.gradients)
                adam.step(1)
                adam.average(_AVERAGED)
            total += _weighted_sum(self._row_losses(torch.stack(outputs), target), shares)
        squares = sum(layer.double().square().sum((1, 2)) for layer in network.layers)
        return total + self._penalties / 2 * squares

    def validate(self) -> tuple[Tensor, Tensor]:
        """Each member's loss (M,) on the rows that its fold held out, and its R² or accuracy."""
        network, indices = self.averaged, [data.validation for data in self._data]
        widest = max(max(layer.shape[1:]) for layer in network.layers)
        row_bytes, budget = (
            8 * len(self._template.layers[0]) * widest,
            tile_bytes(indices[0].device),
        )
        count = len(slices(max(map(len, indices)), row_bytes, budget))
        sums = []
        for features, target, shares in self._mini_batches(indices, count):
            raw = torch.stack([network.forward(first)[-1].mT for first in features])
            if self._plan.classes:
                best = raw > 0 if self._plan.classes == 2 else raw.max(2, keepdim=True).indices
                terms = [best == target]
            else:
                terms = [(raw - target).square(), target, target.square()]
            terms = [self._row_losses(raw, target), *terms]
            sums.append([(term.double() * shares).sum((0, 3)) for term in terms])
        loss, *rest = (torch.stack(own).sum(0) for own in zip(*sums, strict=True))
        if self._plan.classes:
            return loss[:, 0], rest[0][:, 0]
        spread = rest[2] - rest[1].square()
        return loss[:, 0], (1 - rest[0] / spread).where(spread > 1e-7 * rest[2], 0).mean(1)

    def _initial_parts(self, data: TrainingData) -> list[Tensor]:
        """Random layers and biases, that depend on nothing but the seed and this fold."""
        rows, key = data.rows, draw(self._plan.key, _INITIAL_WEIGHTS)
        last = data.target.new_zeros(len(data.target))
        if self._plan.classes:
            last = self._loss.baseline(rows.target, rows.weights)
        layers, biases = [], []
        for depth, shape in enumerate(pairwise([rows.width, *self._plan.hidden, len(last)])):
            values = centred_uniform(draw(key, depth), (shape[0] + 1, shape[1]), last.device)
            values *= (2 / sum(shape)) ** 0.5
            layers.append(values[1:])
            biases.append(values[:1])
        layers[0] = layers[0] * (data.factor > 0)[:, None]
        return [*layers, *biases[:-1], last.float()[None]]

    def _mini_batches(
        self, indices: list[Tensor], count: int
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each fold's rows at ``indices``, dealt into ``count`` batches of B, a few at a time.

        Features (·, M, B, D), targets (·, M, K, B), and each row's share (·, M, 1, B) of its
        fold's weight. B and the tiles do not depend on which members still run, so that stopping
        one does not reorder the others' sums.
        """
        live, like = sorted(set(self._fold_of)), self._adam.parts[0]
        size = -(-max(map(len, indices)) // count)
        dealt, wanted, portions = [], [], []
        for fold in live:
            data, own, spare = self._data[fold], indices[fold], count * size - len(indices[fold])
            weights = data.rows.weights.index_select(0, own)
            portions.append(pad(weights / weights.sum(), (0, spare)).view(size, count).T[:, None])
            at = torch.cat([own, own[:1].expand(spare)]).view(size, count).T.contiguous()
            wanted.append(data.target[:, at].transpose(0, 1))
            dealt.append((data, at))
        owners = to_tensor([live.index(fold) for fold in self._fold_of], like.device)
        targets, shares = (torch.stack(own, 1).to(like.dtype) for own in (wanted, portions))
        width = like.shape[1]
        for some in slices(count, 8 * len(indices) * size * width, tile_bytes(like.device)):
            features = like.new_zeros(len(live), (some.stop - some.start) * size, width)
            for block, (data, at) in zip(features, dealt, strict=True):
                data.fill(at[some].flatten(), block[:, : data.rows.width])
            features = features.view(len(live), -1, size, width)
            if len(owners) > len(live):
                features = features.index_select(0, owners)
            yield features.transpose(0, 1), targets[some, owners], shares[some, owners]

    def _gradient(self, raw: Tensor, target: Tensor) -> Tensor:
        return self._loss.gradient(raw, target[..., 0, :]) if self._plan.classes else raw - target

    def _row_losses(self, raw: Tensor, target: Tensor) -> Tensor:
        """The loss of each row (..., 1, B)."""
        if self._plan.classes:
            return self._loss.value(raw, target[..., 0, :]).unsqueeze(-2)
        return (raw - target).square_().sum(-2, keepdim=True) / 2


def _weighted_sum(values: Tensor, shares: Tensor) -> Tensor:
    return (values.double() * shares).sum((0, 2, 3))
