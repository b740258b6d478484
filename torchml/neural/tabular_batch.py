"""The members of tabular networks on several folds, as the members of one trainer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchml.core.devices import capability, is_gpu
from torchml.core.random import centred_uniform, draw
from torchml.core.tensors import stack_padded
from torchml.neural.adam import Adam, Update
from torchml.neural.member_rows import MemberRows
from torchml.neural.network import Inputs, Network
from torchml.neural.tabular_data import FoldData
from torchml.neural.tabular_layout import BINS
from torchml.neural.tabular_network import TabularNetwork, first_inputs
from torchml.neural.training import Architecture, Trainer, TrainingPlan

# These follow RealMLP where it has them, and were then chosen on the arena's development tables.
_AVERAGED, _SQUARE_DECAY = 0.2, 0.95
# The rates of the other parts, as multiples of that of a layer with one input.
_SCALE_RATE, _BIAS_RATE, _CURVE_RATE, _TABLE_RATE = 6.0, 0.1, 0.07, 0.2
# The spreads at the start. Vectors are small, so that the network first learns from plain numbers.
_LAYER_SPREAD, _LAST_SPREAD, _CURVE_SPREAD, _TABLE_SPREAD = 1.0, 0.1, 0.02, 0.02
_TABLE_PENALTY = 0.05  # times a column's levels over the rows
# On the inputs' scales, times the inputs over the rows. With the decay of the first layer it acts
# as a lasso, and switches off the columns of a wide table that say nothing.
_SCALE_PENALTY = 0.002
_MASK_ROWS = 1024  # that dropout draws once; each step takes a stretch of them
# A step's products are in bfloat16 from so many multiplications. Below, launches take the time.
_LEAST_BFLOAT16_WORK = 2**31
_FIRST_BFLOAT16_GPU = (8, 0)
_WEIGHTS, _MASKS, _ORDERS = range(2**31, 2**31 + 3)  # counters of the key; epochs use lower ones


@dataclass(frozen=True)
class TabularPlan:
    """What all networks of a batch share."""

    members: int  # on each fold, for each candidate
    hidden: tuple[int, ...]
    activation: str
    level_width: int
    number_width: int
    dropout: float
    steps: int  # in an epoch
    pooled: int  # members in a row that validate on the same rows
    key: int


class TabularBatch(Architecture):
    """H candidates by F folds by the members of each, in that order.

    The parts are a scale for each input, the slopes and the offsets of the ramps, the curves, and
    those of a ``Network``. Folds are padded to one shape with inputs and weights of zero, which get
    no gradient.
    """

    def __init__(self, folds: Sequence[FoldData], plan: TabularPlan) -> None:
        self._folds, self._plan = folds, plan
        self._sizes = [self._block_sizes(data) for data in folds]
        self._padded = [max(own) for own in zip(*self._sizes, strict=True)]
        self._inputs = self._joined_inputs()
        like, depth = self._inputs.numbers, len(plan.hidden) + 1
        tables, layers = [like] * len(self._inputs.slots), [like] * depth
        self._template = Network(tables, layers, layers, plan.activation)  # only their counts
        curved = self._padded[2] // max(1, plan.number_width)
        self.widest = max(sum(self._padded), curved * BINS, *plan.hidden)
        self._masks: list[Tensor] = []
        self._dtype = torch.float32

    def _block_sizes(self, data: FoldData) -> list[int]:
        """How many inputs of the first layer are levels' vectors, numbers, and numbers' vectors."""
        layout, plan = data.layout, self._plan
        vectors = len(layout.embedded) * plan.level_width
        return [vectors, layout.number_count, len(layout.edges) * plan.number_width]

    def _positions(self, fold: int) -> Tensor:
        """Where a fold's own inputs are among the padded ones."""
        spans = zip([0, *accumulate(self._padded)], self._sizes[fold], strict=False)
        device = self._inputs.numbers.device
        return torch.cat([torch.arange(first, first + n, device=device) for first, n in spans])

    def _joined_inputs(self) -> Inputs:
        columns, width = self._padded[0] // self._plan.level_width, self._padded[1]
        numbers, slots = [], []
        for inputs in (data.inputs for data in self._folds):
            numbers.append(pad(inputs.numbers, (0, width - inputs.numbers.shape[1])))
            own = inputs.slots[0] if inputs.slots else inputs.numbers[:, :0].long()
            slots.append(pad(own, (0, columns - own.shape[1])))
        return Inputs([torch.cat(slots)] if columns else [], torch.cat(numbers))

    def read(self, rows: Tensor, members: list[int]) -> Iterator[Inputs]:
        return (self._inputs[batch] for batch in rows)

    def forward(self, parts: Sequence[Tensor], inputs: Inputs, step: int | None) -> Tensor:
        scales, slopes, offsets, curves, *rest = parts
        network = self._template.with_parts(rest)
        first = first_inputs(network, curves, slopes, offsets, inputs) * scales
        if step is None:
            return network.through_layers(first)
        start = draw(self._plan.key, step) % _MASK_ROWS
        masks = [own[:, start : start + first.shape[1]] for own in self._masks]
        if self._dtype != first.dtype:
            network = network.with_parts([part.to(self._dtype) for part in rest])
        return network.through_layers(first.to(self._dtype), masks).float()

    def trainer(self, rates: Tensor, decays: Tensor) -> Trainer:
        """For the candidates with these learning ``rates`` and weight ``decays`` (H,)."""
        plan, count = self._plan, len(rates)
        by_fold = [self._initial_parts(fold) for fold in range(len(self._folds))]
        parts = [_for_candidates(own, count) for own in zip(*by_fold, strict=True)]
        training = self._training_plan(count)
        size = -(-training.training.rows.shape[1] // plan.steps)
        device, layers = rates.device, self._template.with_parts(parts[4:]).layers
        is_large = size * sum(layer.numel() for layer in layers) >= _LEAST_BFLOAT16_WORK
        if is_large and is_gpu(device) and capability(device) >= _FIRST_BFLOAT16_GPU:
            self._dtype = torch.bfloat16
        with torch.inference_mode(False):  # since autograd keeps them
            self._masks = self._dropout_masks(size) if plan.dropout else []
        return Trainer(self, parts, self._updates(rates, decays), training)

    def _dropout_masks(self, size: int) -> list[Tensor]:
        """For each hidden layer, factors (1, _MASK_ROWS + ``size``, units) with a mean of 1."""
        plan, masks = self._plan, []
        for depth, units in enumerate(plan.hidden):
            cells = torch.arange((_MASK_ROWS + size) * units, device=self._inputs.numbers.device)
            is_kept = draw(draw(draw(plan.key, _MASKS), depth), cells) >= plan.dropout * 2**32
            masks.append((is_kept.float() / (1 - plan.dropout)).view(1, -1, units).to(self._dtype))
        return masks

    def _training_plan(self, candidates: int) -> TrainingPlan:
        folds, plan = self._folds, self._plan
        weights = torch.cat([data.weights for data in folds])
        starts = [0, *accumulate(len(data.weights) for data in folds)]

        def by_member(rows: list[list[Tensor]]) -> MemberRows:
            numbered = [own + n for fold, n in zip(rows, starts, strict=False) for own in fold]
            found = MemberRows.of(numbered, weights, torch.float32)
            return found.select(list(range(len(numbered))) * candidates)

        key, validates = draw(plan.key, _ORDERS), bool(folds[0].validation)
        return TrainingPlan(
            target=torch.cat([data.target for data in folds]),
            classes=folds[0].classes,
            training=by_member([data.training_rows(plan.members, key) for data in folds]),
            validation=by_member([data.validation for data in folds]) if validates else None,
            steps=plan.steps,
            key=plan.key,
            averaged=_AVERAGED,
            optimiser=partial(Adam, square_decay=_SQUARE_DECAY),
            pooled=plan.pooled,
        )

    def _initial_parts(self, fold: int) -> list[Tensor]:
        """The parts of one fold's members, which depend on nothing but the seed and that fold."""
        plan, data, positions = self._plan, self._folds[fold], self._positions(fold)
        key, device, layout = draw(plan.key, _WEIGHTS), positions.device, data.layout

        def noise(counter: int, spread: float, *shape: int) -> Tensor:
            return centred_uniform(draw(key, counter), (plan.members, *shape), device) * spread

        curved = len(layout.edges) if plan.number_width else 0
        ramps = [own[:curved].float().expand(plan.members, -1, -1) for own in layout.ramps()]
        curves = noise(0, _CURVE_SPREAD, curved, plan.number_width, BINS)
        tables = []
        if self._inputs.slots:  # a slot that no row holds starts, and so stays, at zero
            is_present = data.present_slots()[:, None]
            tables.append(noise(1, _TABLE_SPREAD, len(is_present), plan.level_width) * is_present)
        shapes = list(pairwise([len(positions), *plan.hidden, len(data.baseline)]))
        spreads = [_LAYER_SPREAD] * len(plan.hidden) + [_LAST_SPREAD]
        layers = [
            noise(2 + depth, spread / shape[0] ** 0.5, *shape)
            for depth, (shape, spread) in enumerate(zip(shapes, spreads, strict=True))
        ]
        padded = layers[0].new_zeros(plan.members, sum(self._padded), shapes[0][1])
        layers[0] = padded.index_copy_(1, positions, layers[0])
        biases = [padded.new_zeros(plan.members, 1, outputs) for _, outputs in shapes]
        biases[-1] += data.baseline
        scales = padded.new_ones(plan.members, 1, sum(self._padded))
        return [scales, *ramps, curves, *tables, *layers, *biases]

    def _updates(self, rates: Tensor, decays: Tensor) -> list[Update | None]:
        """A layer's rate is in proportion to the size that its weights start with."""
        plan, count, size = self._plan, len(rates), len(self._folds) * self._plan.members
        rate, decay = (
            own[:, None].expand(-1, size).reshape(-1, 1, 1) for own in (rates, rates * decays)
        )

        def by_fold(values: list[Tensor]) -> Tensor:
            return _for_candidates([own.expand(plan.members, -1, -1) for own in values], count)

        first = by_fold([rate.new_full((1, 1), sum(own)) for own in self._sizes])
        layers = [Update(rate / first.sqrt(), decay=decay)]
        layers += [Update(rate / inputs**0.5, decay=decay) for inputs in plan.hidden]
        tables = []
        if self._inputs.slots:
            penalty = by_fold([data.levels_per_row()[:, None] for data in self._folds])
            tables.append(Update(rate * _TABLE_RATE, penalty * _TABLE_PENALTY))
        curves = Update((rate * _CURVE_RATE)[..., None], decay=(decay * _CURVE_RATE)[..., None])
        rows = by_fold([rate.new_full((1, 1), data.own_count) for data in self._folds])
        scales = Update(
            rate * _SCALE_RATE, _SCALE_PENALTY * first / rows, (decay * _SCALE_RATE).clamp(max=1)
        )
        biases = [Update(rate * _BIAS_RATE)] * len(layers)
        return [scales, None, None, curves if self._padded[2] else None, *tables, *layers, *biases]

    def network(self, parts: Sequence[Tensor], candidate: int, fold: int) -> TabularNetwork:
        """One ensemble out of the trained ``parts``, with no padding and its own memory."""
        plan, data = self._plan, self._folds[fold]
        first = (candidate * len(self._folds) + fold) * plan.members
        scales, _, _, curves, *rest = (part[first : first + plan.members] for part in parts)
        padded, layout = self._template.with_parts(rest), data.layout
        tables = [own[: 1 + sum(layout.slot_counts)] for own in padded.tables if layout.embedded]
        layer = (padded.layers[0] * scales.mT).index_select(1, self._positions(fold))
        tables, layers, biases, (curves,) = (
            [part.clone(memory_format=torch.contiguous_format) for part in own]
            for own in (
                tables,
                [layer, *padded.layers[1:]],
                padded.biases,
                [curves[:, : len(layout.edges)]],
            )
        )
        dense = Network(tables, layers, biases, plan.activation)
        return TabularNetwork(layout, curves, dense, data.target_centre, data.target_scale)


def _for_candidates(by_fold: Sequence[Tensor], candidates: int) -> Tensor:
    """The folds' tensors (members, ...) padded and joined, once for each candidate."""
    return torch.cat([stack_padded(by_fold).flatten(0, 1)] * candidates)
