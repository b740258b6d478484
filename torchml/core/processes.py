"""Sums across the processes that each hold a share of the rows.

They act only inside ``together()``, and do nothing for a process that runs alone. Shares follow
one another in the order of the ranks, and may be empty. All processes must make the same calls in
the same order, so no call may depend on a process's own rows, clock or free memory.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
import torch.distributed as group
from torch import Tensor

T = TypeVar("T")

_is_together = ContextVar("is_together", default=False)


class LostProcessError(BaseException):
    """Another process has ended. No handler of a failed fit may catch this and go on."""


def launched() -> int:
    """How many processes ``torchrun`` has started; 0 without it."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 0


@contextmanager
def joined(on_gpus: bool) -> Iterator[None]:
    """Join the other processes that ``torchrun`` has started, each on the GPU of its local rank."""
    if launched() < 2 or group.is_initialized():
        yield
        return
    if on_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    with _noticing_loss():
        group.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
    yield
    # After a failure this could wait for ever. The end of the process tells the others instead.
    group.destroy_process_group()


@contextmanager
def together(is_on: bool = True) -> Iterator[None]:
    """Have this module act across the processes or, with ``False``, in this one alone."""
    token = _is_together.set(is_on and group.is_available() and group.is_initialized())
    try:
        yield
    finally:
        _is_together.reset(token)


def rank() -> int:
    return group.get_rank() if _is_together.get() else 0


def count() -> int:
    return group.get_world_size() if _is_together.get() else 1


def total(values: Tensor) -> Tensor:
    """The sum of every process's ``values``, with the same bits in each."""
    return _reduced(values, "SUM")


def greatest(values: Tensor) -> Tensor:
    return _reduced(values, "MAX")


def gathered(value: T) -> list[T]:
    """Every process's ``value``, by rank. A tensor should be on the CPU."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    with _noticing_loss():
        group.all_gather_object(values, value)
    return values


def span(rows: int) -> tuple[int, int]:
    """The number, among all, of the first of this process's ``rows``; and how many all hold."""
    sizes = gathered(rows)
    return sum(sizes[: rank()]), sum(sizes)


def _reduced(values: Tensor, operation: str) -> Tensor:
    if count() == 1:
        return values
    device = values.device if values.is_cuda and "nccl" in group.get_backend() else "cpu"
    result = values.to(device, copy=True, memory_format=torch.contiguous_format)
    with _noticing_loss():
        group.all_reduce(result, getattr(group.ReduceOp, operation))
    return result.to(values.device)


@contextmanager
def _noticing_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise LostProcessError(str(error)) from None
