"""Vectors for levels, learned by a network that predicts the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torchml.base.data.device_table import FIRST_LEVEL, DeviceTable
from torchml.base.data.standardising import mean_and_variance, scale_of
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError, check_choice, check_integer, check_number
from torchml.core.random import RandomState, centred_uniform, draw, resolve_seed
from torchml.core.tensors import like_input
from torchml.losses import default_loss
from torchml.neural.network import Inputs, Network
from torchml.neural.training import Course, train
from torchml.preprocess.encoders.base import Lesson
from torchml.preprocess.encoders.embedder import Columns, Embedder

CLIP = 5.0  # the furthest that the network sees a number from its mean, in standard deviations
_WIDEST = 16
# With few levels and many rows in each, a vector says next to nothing about any one row's target.
_FEW_LEVELS, _MANY_ROWS = 100, 100
_LEAST_ROWS_TO_CHECK = 200
# The spread that their vectors start with. A wide one lets the network tell levels apart sooner,
# but stays in the vectors as noise.
_START = {"vectors": 0.1, "prediction": 1.0}


class NeuralEmbedder(Embedder):
    """Trains a small network with a table of vectors for each column, and gives those vectors.

    Vectors carry the targets of the rows that they were trained on. So the network is then
    frozen, and the tables of columns with many or thin levels are trained afresh ``cv`` times,
    each without a part of the rows. ``fit_transform`` gives a row the vectors that did not see
    it: use it on the rows that the next model trains on. ``transform`` gives their mean. Missing
    values are a level, and an unseen level gets zeros.

    Parameters
    ----------
    n_components : int, optional
        The numbers in a vector. By default 2, 4, 8 or 16, by the column's levels.
    columns : list of names or positions, optional
        The columns to embed. By default all of text or categories; in a table of numbers alone,
        those of integer type, else all. The network reads the other columns too. Numbers and
        date parts follow the vectors in the output.
    output : "vectors" or "prediction"
        "prediction" trains ``cv`` whole networks, and gives their raw prediction instead.
    epochs : int
        The best is kept, by the loss on a tenth of the rows that is held out.
    alpha : float
        Each table is penalised by ``alpha * levels * sum(vectors ** 2) / rows``.
    target_type : "auto", "continuous", "binary" or "multiclass"

    Attributes
    ----------
    validation_loss_ : (epochs,)
        Empty under 200 rows, where none are held out.

    Examples
    --------
    >>> import pandas as pd
    >>> days = pd.DataFrame({"day": ["Mon", "Tue", "Sat", "Sun"] * 200})
    >>> embedder = NeuralEmbedder().fit(days, [1.5, 1.6, 9.5, 9.4] * 200)
    >>> embedder.nearest("day", "Sat").index[0]
    'Sun'
    """

    _needs_target = True

    def __init__(
        self,
        n_components: int | None = None,
        *,
        columns: Columns = None,
        output: str = "vectors",
        hidden_layer_sizes: Sequence[int] = (64, 32),
        epochs: int = 12,
        learning_rate: float = 0.01,
        alpha: float = 0.1,
        cv: int = 5,
        target_type: str = "auto",
        random_state: RandomState = 0,
        device: DeviceLike = "auto",
    ) -> None:
        self._keep(locals())

    n_components: int | None
    output: str
    hidden_layer_sizes: Sequence[int]
    epochs: int
    learning_rate: float
    alpha: float
    cv: int
    random_state: RandomState

    def to_module(self) -> torch.nn.Module:
        """A trainable copy of the vectors, which takes what its ``indices(X)`` gives."""
        if getattr(self, "_network", None) is not None:
            raise InputError("to_module gives the vectors, so fit with output='vectors'.")
        return super().to_module()

    def _check_options(self) -> None:
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        check_choice("output", self.output, ("vectors", "prediction"))
        for size in self._hidden():
            check_integer("Each of hidden_layer_sizes", size, 1)
        check_integer("epochs", self.epochs, 1)
        check_number("learning_rate", self.learning_rate, 0, ends="()")
        check_number("alpha", self.alpha, 0)
        check_integer("cv", self.cv, 2, 100)

    def _hidden(self) -> list[int]:
        return np.ravel(self.hidden_layer_sizes).tolist()

    def _as_categories(self, table: Any) -> list[int]:
        if named := super()._as_categories(table):
            return named
        if isinstance(table, pd.DataFrame):
            if any(dtype.kind not in "biufmM" for dtype in table.dtypes):
                return []
            if whole := [place for place, dtype in enumerate(table.dtypes) if dtype.kind in "biu"]:
                return whole
        return [] if getattr(table, "categories", None) else list(range(table.shape[1]))

    def _learn(self, lesson: Lesson) -> Tensor:
        self._choose_columns(lesson)
        if not self._embedded:
            raise InputError("The table has no text or categories. Name the columns to embed.")
        key, numbers = resolve_seed(self.random_state), self._finite_numbers(lesson.cells)
        self._mean, variance = mean_and_variance(numbers, lesson.weights)
        self._scale = scale_of(variance)
        thin = self._group_columns(len(numbers))
        course, part = self._course(lesson, key), lesson.parts(draw(key, 1), self.cv)
        apart = lesson.weights * (part != torch.arange(self.cv, device=part.device)[:, None])
        weights = apart if self.output == "prediction" else lesson.weights[None]
        checking = None
        if len(numbers) >= _LEAST_ROWS_TO_CHECK:
            checking = (lesson.parts(draw(key, 2), 10) == 0).nonzero()[:, 0]
        start = self._start(lesson, course, len(weights), thin, draw(key, 4))
        network, losses = train(start, course, weights, self.epochs, checking)
        self.validation_loss_ = like_input(losses.mean(1), lesson.X)
        self._suffixes, self._network = lesson.outcome_names(), None
        if self.output == "prediction":
            # The members' spaces do not line up, so the first one's vectors stand for all.
            self._network = network
            self._tables = [table[:, 0].clone() for table in self._by_column(network)]
            raw = network.outputs(course.inputs)[part, torch.arange(len(part), device=part.device)]
            return self._in_target_units(raw)
        network = _repeated(network, self.cv, emptied=thin)
        if thin:
            network = train(network, course, apart, (self.epochs + 1) // 2, only_tables=thin)[0]
        tables = self._by_column(network)
        self._tables = [table.mean(1) for table in tables]
        pairs = zip(self._embedded, tables, strict=True)
        vectors = [table[lesson.cells.slots(place)[0], part] for place, table in pairs]
        return torch.cat([*vectors, self._numbers(lesson.cells)], dim=1)

    def _group_columns(self, rows: int) -> list[int]:
        """Let columns that are alike share a table. Returns the tables that need cross-fitting."""
        groups: dict[tuple[int, bool], list[int]] = {}
        for place in self._places("category"):
            levels = max(1, len(self._columns()[place].levels))
            width = self.n_components or min(_WIDEST, max(2, 2 ** (levels.bit_length() - 1)))
            is_thin = levels > min(_FEW_LEVELS, rows / _MANY_ROWS)
            groups.setdefault((int(width), is_thin), []).append(place)
        self._groups, self._widths = list(groups.values()), [width for width, _ in groups]
        return [table for table, (_, is_thin) in enumerate(groups) if is_thin]

    def _sizes(self, group: list[int]) -> list[int]:
        return [FIRST_LEVEL + len(self._columns()[place].levels) for place in group]

    def _by_column(self, network: Network) -> list[Tensor]:
        tables: dict[int, Tensor] = {}
        for group, table in zip(self._groups, network.tables, strict=True):
            tables.update(zip(group, table.split(self._sizes(group)), strict=True))
        return [tables[place] for place in self._embedded]

    def _finite_numbers(self, cells: DeviceTable) -> Tensor:
        return self._numbers(cells).nan_to_num(torch.nan, torch.nan, torch.nan)

    def _inputs(self, cells: DeviceTable) -> Inputs:
        numbers = self._finite_numbers(cells)
        numbers = (numbers - self._mean.to(numbers.device)) / self._scale.to(numbers.device)
        slots = [cells.all_slots(group)[0] for group in self._groups]
        return Inputs(slots, numbers.nan_to_num_(0).clamp_(-CLIP, CLIP).float())

    def _course(self, lesson: Lesson, key: int) -> Course:
        assert lesson.target is not None
        lesson.target.check_learnable()
        target, classes = lesson.weights.new_tensor(lesson.target.values), lesson.target.class_count
        self._units = (0.0, 1.0)
        if not classes:
            mean, variance = mean_and_variance(target[:, None], lesson.weights)
            self._units = float(mean), float(scale_of(variance))
        # Half the squared error is the loss, and so half the penalty goes with it.
        sizes = (np.array(self._sizes(group)) for group in self._groups)
        strengths = [np.repeat(self.alpha * own / len(target), own) for own in sizes]
        penalties = [target.new_tensor(own).float()[:, None, None] for own in strengths]
        target = ((target - self._units[0]) / self._units[1]).float()
        inputs, loss = self._inputs(lesson.cells), default_loss(classes)
        return Course(inputs, target, loss, penalties, self.learning_rate, draw(key, 3))

    def _start(
        self, lesson: Lesson, course: Course, members: int, thin: list[int], key: int
    ) -> Network:
        tables, inputs = [], course.inputs.numbers.shape[1]
        for number, (group, width) in enumerate(zip(self._groups, self._widths, strict=True)):
            is_held = torch.cat([lesson.slot_weights(place) for place in group]) > 0
            shape, own = (len(is_held), members, width), draw(key, 100 + number)
            spread = is_held[:, None, None] * (0.01 if number in thin else _START[self.output])
            tables.append(centred_uniform(own, shape, is_held.device) * spread)
            inputs += width * len(group)
        bias = course.loss.baseline(course.target.double(), lesson.weights).float()
        return Network.started(tables, [inputs, *self._hidden(), len(bias)], bias, key)

    def _in_target_units(self, raw: Tensor) -> Tensor:
        return raw.double() * self._units[1] + self._units[0]

    def _encode(self, cells: DeviceTable) -> Tensor:
        if self._network is None:
            return super()._encode(cells)
        parts = [part.to(cells.values.device) for part in self._network.parts]
        raw = self._network.with_parts(parts).outputs(self._inputs(cells))
        return self._in_target_units(raw.mean(0))

    def _output_names(self, names: list[str]) -> list[str]:
        if self._network is None:
            return super()._output_names(names)
        return [f"network{suffix}" for suffix in self._suffixes]


def _repeated(network: Network, members: int, emptied: list[int]) -> Network:
    """Copies of a single network, with zeros in the tables ``emptied``."""
    tables = [t.repeat(1, members, 1) * (n not in emptied) for n, t in enumerate(network.tables)]
    rest = [part.repeat(members, 1, 1) for part in network.parts[len(tables) :]]
    return network.with_parts(tables + rest)
