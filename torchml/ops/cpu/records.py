"""Pointers, and records of them, as kernels see memory.

Numba passes an array as seven words, builds another for each slice, and tests each index for a
negative one. A record is one word, so kernels compile several times as fast, and a node of a few
rows costs no more than its work. Integers and floats are read as 64 bits, whatever their storage.
"""

import ctypes
import operator
import struct
from typing import Any, ClassVar, get_args, get_origin

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
    signature,
)
from numba.extending import intrinsic, lower_builtin, models, register_model

from torchml.ops.cpu.compiler import emit_prefetch

WORD = ir.IntType(64)
_LINE_BYTES = 64


class Pointer:
    """The start of a row-major array. It takes an index, and adding to it moves it on.

    Outside kernels, such a field of a record is the array that it was given.
    """

    dtype: ClassVar[Any]
    tensor_types: ClassVar[tuple[torch.dtype, ...]]

    def __getitem__(self, at: Any) -> Any: ...
    def __setitem__(self, at: Any, value: Any) -> None: ...
    def __add__(self, count: int) -> Any: ...


class Bytes(Pointer):
    dtype, tensor_types = np.uint8, (torch.uint8, torch.bool)


class Indices(Pointer):
    dtype, tensor_types = np.int32, (torch.int32,)


class Words(Pointer):
    dtype, tensor_types = np.int64, (torch.int64,)


class Singles(Pointer):
    dtype, tensor_types = np.float32, (torch.float32,)


class Floats(Pointer):
    dtype, tensor_types = np.float64, (torch.float64,)


class PointerType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.wide = types.int64 if isinstance(dtype, types.Integer) else dtype
        self.wide = types.float64 if isinstance(dtype, types.Float) else self.wide
        super().__init__(f"pointer({dtype})")


class RecordType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


def numba_type(annotation: Any) -> Any:
    """The type that an annotation of a field or of a kernel stands for."""
    if annotation in (None, int, float):
        return {None: types.none, int: types.int64, float: types.float64}[annotation]
    if get_origin(annotation) is list:
        return PointerType(numba_type(*get_args(annotation)))
    if issubclass(annotation, Pointer):
        return PointerType(numba.from_dtype(annotation.dtype))
    return annotation.numba_type


class Record:
    """Numbers, arrays and other records, by the annotations of a subclass. No field can change."""

    numba_type: ClassVar[RecordType]
    _format: ClassVar[struct.Struct]

    def __init_subclass__(cls) -> None:
        fields = cls.__annotations__
        cls.numba_type = RecordType(cls.__name__, {n: numba_type(a) for n, a in fields.items()})
        cls._format = struct.Struct("".join("d" if a is float else "q" for a in fields.values()))

    def __init__(self, **values: Any) -> None:
        """Arrays are not copied, and None is one that no kernel will read."""
        vars(self).update(values)
        words, self._lists = [], []
        for name, kind in self.__annotations__.items():
            value = values[name]
            if kind is int or kind is float:
                words.append(kind(value))
            elif type(value) is list:
                self._lists.append((ctypes.c_int64 * len(value))(*(own.address for own in value)))
                words.append(ctypes.addressof(self._lists[-1]))
            else:
                words.append(address(kind, value))
        self._words = (ctypes.c_int64 * len(words)).from_buffer_copy(self._format.pack(*words))
        self.address: int = ctypes.addressof(self._words)


def address(kind: Any, value: Any) -> int:
    """Where a record or an array starts, once it is known to be what ``kind`` says."""
    if type(value) is np.ndarray:
        if value.dtype == kind.dtype and value.flags.c_contiguous:
            return value.ctypes.data
    elif value is None or type(value) is kind:
        return value.address if value else 0
    elif value.dtype in kind.tensor_types and value.is_contiguous() and value.is_cpu:
        return value.data_ptr()
    raise TypeError(f"A kernel needs contiguous {kind.__name__}, not these of {value.dtype}.")


def room(count: int, dtype: Any = np.int64, make: Any = np.empty) -> np.ndarray:
    """An array on cache lines of its own, with one to spare for a vector that reads past it."""
    size = np.dtype(dtype).itemsize
    memory = make(count + 3 * _LINE_BYTES // size, dtype)
    skipped = -memory.ctypes.data % _LINE_BYTES // size
    return memory[skipped : skipped + count]


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PointerType) -> None:
        super().__init__(manager, kind, manager.lookup(kind.dtype).get_data_type().as_pointer())


@register_model(RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RecordType) -> None:
        super().__init__(manager, kind, WORD.as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        return record.fields.get(name)


@lower_getattr_generic(RecordType)
def _field(context: Any, builder: Any, record: RecordType, value: Any, name: str) -> Any:
    at = builder.gep(value, [WORD(list(record.fields).index(name))])
    kind = context.get_value_type(record.fields[name])
    field = builder.load(builder.bitcast(at, kind.as_pointer()))
    field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


def typing_rule(function: Any, rule: Any) -> None:
    """Type calls of ``function`` by ``rule``, which gives a signature, or None to pass."""
    members = {"key": function, "generic": lambda self, args, kws: rule(*args)}
    infer_global(function, types.Function(type("Rule", (AbstractTemplate,), members)))


def _indexing(result: Any) -> Any:
    def rule(pointer: Any, at: Any = None, *value: Any) -> Any:
        if isinstance(pointer, PointerType) and isinstance(at, types.Integer | types.Boolean):
            return signature(result(pointer), pointer, types.int64, *[pointer.wide] * len(value))
        return None

    return rule


typing_rule(operator.getitem, _indexing(lambda pointer: pointer.wide))
typing_rule(operator.setitem, _indexing(lambda pointer: types.none))
typing_rule(operator.add, _indexing(lambda pointer: pointer))


@lower_builtin(operator.add, PointerType, types.Integer)
def _moved(context: Any, builder: Any, call: Any, args: Any) -> Any:
    return builder.gep(args[0], [args[1]], inbounds=True)


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _read(context: Any, builder: Any, call: Any, args: Any) -> Any:
    value = builder.load(_moved(context, builder, call, args))
    return context.cast(builder, value, call.args[0].dtype, call.return_type)


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _write(context: Any, builder: Any, call: Any, args: Any) -> None:
    value = context.cast(builder, args[2], call.args[2], call.args[0].dtype)
    builder.store(value, _moved(context, builder, call, args))


def _bytes(builder: Any, pointer: PointerType, count: Any) -> Any:
    return builder.mul(count, WORD(pointer.dtype.bitwidth // 8))


@intrinsic
def copy(typing: Any, source: Any, target: Any, count: Any) -> Any:
    """Copy so many values. The two ranges may overlap."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        size = _bytes(builder, source, args[2])
        cgutils.raw_memmove(builder, args[1], args[0], size, 1)

    return types.void(source, source, types.int64), emit


@intrinsic
def clear(typing: Any, target: Any, count: Any) -> Any:
    """Set so many values to zero."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        cgutils.memset(builder, args[0], _bytes(builder, target, args[1]), 0)

    return types.void(target, types.int64), emit


@intrinsic
def fetch(typing: Any, pointer: Any) -> Any:
    """Start to bring the value at ``pointer`` into the cache."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        emit_prefetch(builder, args[0])

    return types.void(pointer), emit
