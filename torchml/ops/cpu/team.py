"""Threads: side by side on separate jobs, or as a team that takes the parts of one kernel's steps.

A team's leader runs the kernel. At each long step it offers parts, takes some itself, and waits
only for those that others have begun, so a thread that the system holds up delays little.
"""

import ctypes
import platform
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from torchml.ops.cpu.linking import emit_call, helper, kernel
from torchml.ops.cpu.records import Words, room

# A team's words: parts that nobody has taken, what to call, and, on another cache line, parts done.
_WAITING, _KERNEL, _RECORD, _IS_OVER, _DONE = 0, 1, 2, 3, 8
# A waiting thread lets others run only after about half a millisecond, which few waits last: on a
# busy machine it would not be back for several.
_CAN_PAUSE = platform.machine().lower() in ("x86_64", "amd64")
_SPINS = 20_000 if _CAN_PAUSE else 1_000_000
_NANOSECONDS_PER_THREAD = 300_000  # a few times what it takes to start one
_YIELD = "torchml.yield"

if sys.platform == "win32":
    _system = ctypes.windll.kernel32.SwitchToThread
else:
    _system = ctypes.CDLL(None).sched_yield
binding.add_symbol(_YIELD, ctypes.cast(_system, ctypes.c_void_p).value)


@contextmanager
def _running(
    work: Callable[[int], Any], numbers: range, stop: Callable[[], Any] = lambda: None
) -> Iterator[None]:
    """Call ``work`` with each of ``numbers`` on a thread of its own; at the end, ``stop`` and wait.

    An executor would refuse once the main thread has ended, as a server's may have.
    """
    started, failures = [], []

    def guarded(number: int) -> None:
        try:
            work(number)
        except BaseException as error:
            failures.append(error)

    try:
        for number in numbers:
            thread = threading.Thread(target=guarded, args=[number])
            thread.start()
            started.append(thread)
        yield
    finally:
        stop()
        for thread in started:
            thread.join()
    if failures:
        raise failures[0]


def side_by_side(work: Callable[[int], Any], workers: int) -> None:
    """Call ``work`` with each number below ``workers``, all at once."""
    with _running(work, range(1, workers)):
        work(0)


def in_stretches(work: Callable[[int, int], Any], count: int, cost: float) -> None:
    """Call ``work(start, stop)`` for stretches of ``count`` items, each of ``cost`` nanoseconds."""
    workers = max(
        1, min(torch.get_num_threads(), count, int(count * cost / _NANOSECONDS_PER_THREAD))
    )
    if workers == 1:
        work(0, count)
        return
    side_by_side(lambda own: work(count * own // workers, count * (own + 1) // workers), workers)


def new_team() -> np.ndarray:
    return room(2 * _DONE, make=np.zeros)


@contextmanager
def assisted(team: Any, threads: int) -> Iterator[None]:
    """Have so many ``threads``, this one included, take the parts that are offered to ``team``."""
    if threads > 1:
        _assist.load()
    team[_IS_OVER] = False
    with _running(lambda _: _assist(team), range(1, threads), lambda: team.put(_IS_OVER, True)):
        yield


@intrinsic
def add_atomically(typing: Any, pointer: Any, amount: Any) -> Any:
    """Add ``amount`` to the word at ``pointer``, and return what it was."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", *args, "acq_rel")

    return types.int64(pointer, types.int64), emit


@intrinsic
def _observe(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", 8)

    return types.int64(pointer), emit


@intrinsic
def _publish(typing: Any, pointer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        builder.atomic_rmw("xchg", *args, "acq_rel")

    return types.void(pointer, types.int64), emit


@intrinsic
def _pause(typing: Any) -> Any:
    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        if _CAN_PAUSE:
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(builder.module.declare_intrinsic("llvm.x86.sse2.pause", fnty=kind), [])

    return types.void(), emit


@intrinsic
def _let_others_run(typing: Any) -> Any:
    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return types.void(), emit


@intrinsic
def _call_part(typing: Any, function: Any, record: Any, part: Any) -> Any:
    def emit(context: Any, builder: Any, call: Any, args: Any) -> None:
        emit_call(context, builder, args[0], types.void(types.int64, types.int64), args[1:])

    return types.void(types.int64, types.int64, types.int64), emit


@helper
def _take_part(team: Words, spins: int) -> int:
    """Do a part if there is one, and else wait a moment. Returns the tries since the last pause."""
    if _observe(team + _WAITING) > 0:
        part = add_atomically(team + _WAITING, -1) - 1
        if part >= 0:
            _call_part(_observe(team + _KERNEL), _observe(team + _RECORD), part)
            add_atomically(team + _DONE, 1)
    elif spins < _SPINS:
        _pause()
        return spins + 1
    else:
        _let_others_run()
    return 0


@kernel
def _assist(team: Words) -> None:
    spins = 0
    while not _observe(team + _IS_OVER):
        spins = _take_part(team, spins)


@kernel
def share_out(team: Words, function: int, record: int, parts: int) -> None:
    """Call the kernel at ``function`` with the ``record`` and each number below ``parts``."""
    if parts == 1:
        _call_part(function, record, 0)
        return
    team[_KERNEL], team[_RECORD], team[_DONE], spins = function, record, 0, 0
    _publish(team + _WAITING, parts)
    while _observe(team + _DONE) < parts:
        spins = _take_part(team, spins)
