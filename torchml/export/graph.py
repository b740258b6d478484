"""An ONNX graph that is written as arithmetic on its values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from torchml.core.errors import InputError
from torchml.core.tensors import to_numpy

ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 20, ML: 4}, 9  # the first that trim text and look up doubles
MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for names


class Graph:
    """Collects the nodes and constants of an ONNX model, and gives each a free name."""

    def __init__(self, reserved: Sequence[str]) -> None:
        """No value gets one of the names ``reserved``, which are for the inputs."""
        self._taken = set(reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], TensorProto] = {}
        self._bytes = 0

    def free_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def value(self, values: Any) -> "Value":
        """``values`` as a ``Value``. Ints become constants of int64, and floats of double."""
        if isinstance(values, Value):
            return values
        array = to_numpy(values)
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        key = array.dtype, array.shape, content
        if key not in self._constants:
            self._count_bytes(array.nbytes)
            name = self.free_name(f"constant/{len(self._constants)}")
            self._constants[key] = numpy_helper.from_array(array, name)
        return Value(self, self._constants[key].name)

    def apply(
        self,
        operator: str,
        *inputs: Any,
        spare_outputs: int = 0,
        output: str = "",
        **attributes: Any,
    ) -> "Value":
        names = [self.value(own).name for own in inputs]
        output = output or self.free_name(f"{operator}/{len(self._nodes)}")
        spares = [self.free_name(output) for _ in range(spare_outputs)]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        self._nodes.append(helper.make_node(operator, names, [output, *spares], **attributes))
        self._count_bytes(self._nodes[-1].ByteSize())
        return Value(self, output)

    @contextmanager
    def at_start(self) -> Iterator[None]:
        """Put the nodes that are added meanwhile before all others, which may then read them."""
        count = len(self._nodes)
        yield
        self._nodes = self._nodes[count:] + self._nodes[:count]

    def _count_bytes(self, size: int) -> None:
        self._bytes += size
        check_size(self._bytes)

    def ancestors(self, outputs: Sequence["Value"]) -> set[str]:
        """The names of all that ``outputs`` are computed from."""
        names = {output.name for output in outputs}
        for node in reversed(self._nodes):
            if node.output[0] in names:
                names.update(node.input)
        return names

    def finished(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: dict["Value", onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        """The model, without the nodes that lead to no output."""
        used = self.ancestors(list(outputs))
        nodes = [node for node in self._nodes if node.output[0] in used]
        nodes += [helper.make_node("Identity", [v.name], [own.name]) for v, own in outputs.items()]
        constants = [own for own in self._constants.values() if own.name in used]
        graph = helper.make_graph(nodes, "model", inputs, list(outputs.values()), constants)
        domains = {node.domain for node in nodes}
        opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items() if pair[0] in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            "Cannot export this model: it is larger than the 2 GiB that an ONNX file can hold. "
            "Fit fewer or smaller trees."
        )


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. Both sides of an operator need one type, so write 1.0 for doubles."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # so that an array leaves ``array - value`` to the value

    def then(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)

    def _as_second_input(self, operator: str, other: Any) -> "Value":
        return self.graph.apply(operator, other, self)

    __add__ = __radd__ = partialmethod(then, "Add")
    __mul__ = __rmul__ = partialmethod(then, "Mul")
    __sub__, __rsub__ = partialmethod(then, "Sub"), partialmethod(_as_second_input, "Sub")
    __truediv__, __rtruediv__ = partialmethod(then, "Div"), partialmethod(_as_second_input, "Div")
    __mod__ = partialmethod(then, "Mod")  # of integers
    __or__ = partialmethod(then, "Or")

    def __floordiv__(self, other: int) -> "Value":
        return (self - self % other) / other

    def double(self) -> "Value":
        return self.then("Cast", to=TensorProto.DOUBLE)

    def long(self) -> "Value":
        return self.then("Cast", to=TensorProto.INT64)

    def floored(self) -> "Value":
        """The int64 at or below each double, and 0 for NaN. Older runtimes lack this Floor."""
        whole = self.filled(self.is_nan(), 0.0).long()
        return whole - whole.double().then("Greater", self).long()

    def is_nan(self) -> "Value":
        return self.then("IsNaN")

    def filled(self, where: "Value", other: Any) -> "Value":
        return where.then("Where", other, self)

    def finite(self) -> "Value":
        """The values, with NaN in place of infinity."""
        return self.filled(self.then("IsInf"), np.nan)

    def sigmoid(self) -> "Value":
        """The logistic function. ONNX Runtime's own loses the digits of small probabilities."""
        return 1.0 / (self.then("Neg").then("Exp") + 1.0)

    def in_order(self, width: int) -> "Value":
        """Each row of ``width`` values, from least to greatest."""
        return self.then("TopK", [width], largest=0, spare_outputs=1)

    def columns(self, indices: Sequence[int] | np.ndarray) -> "Value":
        return self.then("Gather", np.asarray(indices, np.int64), axis=1)

    def rows_of(self, table: Any) -> "Value":
        """The rows of the constant ``table`` at these integers."""
        return self._as_second_input("Gather", table)

    def times(self, matrix: Any) -> "Value":
        # ONNX Runtime would fold a factor beside a MatMul into it, as a float32.
        return self.then("Gemm", to_numpy(matrix).astype(np.float64))

    def as_column(self) -> "Value":
        return self.then("Unsqueeze", [1])

    def as_vector(self) -> "Value":
        return self.then("Squeeze", [1])


def side_by_side(values: Sequence[Value]) -> Value:
    return values[0].then("Concat", *values[1:], axis=1) if len(values) > 1 else values[0]


def total(values: Sequence[Value]) -> Value:
    return sum(values[1:], values[0])
