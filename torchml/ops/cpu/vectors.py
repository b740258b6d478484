"""Short vectors for kernels, which LLVM turns into whatever instructions the processor has.

Arithmetic and comparisons work lane by lane, and a number stands for a vector full of it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import signature
from numba.extending import intrinsic, lower_builtin, models, register_model

from torchml.ops.cpu.records import WORD, typing_rule

_LANE = ir.IntType(32)
# The instruction for integers and for floats. A shift to the right brings in zeros.
_ARITHMETIC: dict[Any, tuple[str, ...]] = {
    operator.add: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: ("sdiv", "fdiv"),
    operator.and_: ("and_",),
    operator.rshift: ("lshr",),
}
_COMPARISONS = {operator.ge: ">=", operator.gt: ">", operator.le: "<=", operator.ne: "!="}


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.lanes))


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    """A vector as it is, and a number in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, _LANE(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_LANE, lanes), None))


def _define(function: Any) -> None:
    def rule(one: Any, other: Any = None) -> Any:
        if not isinstance(one, VectorType):
            return None
        result = VectorType(types.boolean, one.lanes) if function in _COMPARISONS else one
        return signature(result, one, one if isinstance(other, VectorType) else one.dtype)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        dtype, other = call.args[0].dtype, _spread(builder, args[1], call.args[0].lanes)
        is_float = isinstance(dtype, types.Float)
        if function in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[function][is_float])(args[0], other)
        name = "fcmp_ordered" if is_float else "icmp_signed" if dtype.signed else "icmp_unsigned"
        return getattr(builder, name)(_COMPARISONS[function], args[0], other)

    typing_rule(function, rule)
    lower_builtin(function, VectorType, types.Any)(emit)


for _function in (*_ARITHMETIC, *_COMPARISONS):
    _define(_function)


@intrinsic(prefer_literal=True)
def load(typing: Any, pointer: Any, lanes: Any) -> Any:
    """The values from ``pointer`` on. ``lanes`` is a constant."""
    kind = VectorType(pointer.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        at = builder.bitcast(args[0], context.get_value_type(kind).as_pointer())
        return builder.load(at, align=1)

    return kind(pointer, lanes), emit


@intrinsic
def load_word(typing: Any, pointer: Any) -> Any:
    """The eight bytes from ``pointer`` on, with the first as the lowest."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], WORD.as_pointer()), align=1)

    return types.int64(pointer), emit


@intrinsic
def store(typing: Any, pointer: Any, vector: Any) -> Any:
    """Write the bytes of ``vector`` from ``pointer`` on."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        builder.store(args[1], builder.bitcast(args[0], args[1].type.as_pointer()), align=1)

    return types.void(pointer, vector), emit


@intrinsic
def add_to(typing: Any, pointer: Any, vector: Any) -> Any:
    """Add a ``vector`` of integers to the values from ``pointer`` on."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        at = builder.bitcast(args[0], args[1].type.as_pointer())
        builder.store(builder.add(builder.load(at, align=8), args[1]), at, align=8)

    return types.void(pointer, vector), emit


@intrinsic
def positions(typing: Any, like: Any) -> Any:
    """0, 1, 2 and so on, in a vector ``like`` this one of integers."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return ir.Constant(args[0].type, list(range(like.lanes)))

    return like(like), emit


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """The lanes of the vector ``chosen`` where ``mask`` is true, and else ``other``."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _spread(builder, args[2], mask.lanes))

    return chosen(mask, chosen, other if isinstance(other, VectorType) else chosen.dtype), emit


@intrinsic
def as_mask(typing: Any, mask: Any) -> Any:
    """An integer with a bit for each lane of a comparison."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(mask.lanes))
        return bits if mask.lanes == WORD.width else builder.zext(bits, WORD)

    return types.int64(mask), emit


@intrinsic
def bits_as_bytes(typing: Any, bits: Any) -> Any:
    """A byte of 0 or 1 for each of 64 ``bits``."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        mask = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), 64))
        return builder.zext(mask, ir.VectorType(ir.IntType(8), 64))

    return VectorType(types.uint8, 64)(types.int64), emit


@intrinsic
def to_floats(typing: Any, words: Any) -> Any:
    """Each int64 as its nearest float64, from two exact halves: AVX2 has no instruction for it."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        def whole(value: int) -> Any:
            return ir.Constant(args[0].type, [value] * words.lanes)

        floats = ir.VectorType(ir.DoubleType(), words.lanes)
        low = builder.or_(builder.and_(args[0], whole(2**32 - 1)), whole(0x433 << 52))
        high = builder.xor(builder.lshr(args[0], whole(32)), whole(0x453 << 52 | 2**31))
        origins = ir.Constant(floats, [2.0**84 + 2.0**63 + 2.0**52] * words.lanes)
        high = builder.fsub(builder.bitcast(high, floats), origins)
        return builder.fadd(high, builder.bitcast(low, floats))

    return VectorType(types.float64, words.lanes)(words), emit


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The greatest of some floats."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        values = [builder.extract_element(args[0], _LANE(lane)) for lane in range(vector.lanes)]
        while len(values) > 1:
            one, other, *rest = values
            values = [*rest, builder.select(builder.fcmp_ordered(">", one, other), one, other)]
        return values[0]

    return vector.dtype(vector), emit
