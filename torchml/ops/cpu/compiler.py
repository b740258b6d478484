"""How kernels on arrays are compiled and given threads, and a few instructions that Numba lacks.

The kernels of trees work on records instead, and go through ``linking.py``.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from torchml.core.settings import after_fork, is_forked
from torchml.ops.cpu.caching import can_cache, versioned

OPTIONS: dict[str, Any] = {"cache": can_cache(), "nogil": True, "error_model": "numpy"}


def _kernel(variant: str = "", **options: Any) -> Callable[[Callable[..., Any]], Any]:
    return lambda function: numba.njit(**OPTIONS, **options)(versioned(function, variant))


# Kernels get all their memory from the caller, so they need no reference counts, which would
# cost more than the work itself in a node of a few rows.
inner = _kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = _kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True)
reordered = _kernel(_nrt=False, fastmath={"reassoc"}, no_cpython_wrapper=True)
serial = _kernel(_nrt=False, no_cfunc_wrapper=True)
_parallel = _kernel(parallel=True, no_cfunc_wrapper=True)
_unthreaded = _kernel("_alone", no_cfunc_wrapper=True)

# Numba's fallback thread pool aborts the process if two Python threads enter it at once.
_pool = threading.Lock()


def _free_pool() -> None:
    global _pool
    _pool = threading.Lock()  # the thread that may have held it is not in this process


after_fork(_free_pool)


def threaded(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that Python calls, whose ``prange`` is a plain loop in a forked process."""
    parallel, alone = _parallel(function), cache(lambda: _unthreaded(function))
    return lambda *arguments: (alone() if is_forked() else parallel)(*arguments)


@contextmanager
def torch_threads() -> Iterator[int]:
    """Run kernels on as many threads as torch uses, and yield that number."""
    wanted = torch.get_num_threads()
    with _pool:
        threads = 1 if is_forked() else min(wanted, numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(threads)
        try:
            yield threads
        finally:
            # Numba and torch can share one OpenMP runtime, whose count Numba sets as it starts.
            if torch.get_num_threads() != wanted:
                torch.set_num_threads(wanted)


def array(tensor: Tensor) -> np.ndarray:
    """A row-major view or copy: one layout means one compilation."""
    return tensor.contiguous().numpy()


def address(context: Any, builder: Any, kind: Any, values: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, values).data, [at])


@intrinsic
def peek(typing: Any, values: Any, at: Any) -> Any:
    """``values.flat[at]`` for a row-major array, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, signature.args[0], *args))

    return values.dtype(values, types.int64), emit


def emit_prefetch(builder: Any, pointer: Any) -> None:
    byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
    builder.call(function, [builder.bitcast(pointer, byte), word(0), word(3), word(1)])


@intrinsic
def prefetch(typing: Any, values: Any, at: Any) -> Any:
    """Start to bring ``values.flat[at]`` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, address(context, builder, signature.args[0], *args))

    return types.void(values, types.int64), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero ``word``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), emit


@intrinsic
def as_float(typing: Any, bits: Any) -> Any:
    """The float64 that has the same ``bits`` as an int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), emit


@intrinsic
def as_bits(typing: Any, value: Any) -> Any:
    """The inverse of ``as_float``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit
