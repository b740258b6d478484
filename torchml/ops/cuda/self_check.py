"""Checking each fused op against its reference implementation, on a small input, before use."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from torchml.core import processes
from torchml.core.devices import CPU, device_name
from torchml.core.random import draw
from torchml.core.warnings import DeviceWarning, warn
from torchml.ops import cuda, plain
from torchml.ops.cuda.nvrtc import KernelError
from torchml.ops.layout import BINS, Bins, Forest, SparseBins, TreeJobs, on_device

_ROWS, _WIDTH = 1300, 7  # enough for stored histograms, and for two groups of features
_faults: dict[tuple[torch.device, str], str] = {}
_warned: set[torch.device] = set()
_lock = threading.Lock()


def fault(device: torch.device, op: str) -> str:
    """Why the fused ``op`` cannot be used on ``device``; empty if it can."""
    with _lock, processes.together(False):
        if (device, op) not in _faults:
            _faults[device, op] = _check(device, op)
        return _faults[device, op]


def is_trusted(device: torch.device, op: str) -> bool:
    """Whether the fused ``op`` can be used. The first fault on a device gives a warning."""
    reason = fault(device, op)
    if reason and device not in _warned:
        _warned.add(device)
        warn(
            f"A fused kernel cannot be used on {device_name(device)}, so plain torch ops take its "
            f"place. They give the same results, more slowly. The reason: {reason}",
            DeviceWarning,
        )
    return not reason


def _check(device: torch.device, op: str) -> str:
    try:
        for arguments in _INPUTS[op]():
            found = [own.cpu() for own in _results(cuda, op, arguments, device)]
            wanted = _results(plain, op, arguments, CPU)
            if not all(torch.equal(*pair) for pair in zip(found, wanted, strict=True)):
                return f"{op} disagrees with its reference implementation"
    except KernelError as error:
        return str(error)
    return ""


def _results(ops: ModuleType, op: str, arguments: Any, device: torch.device) -> list[Tensor]:
    arguments = [on_device(argument, device, copy=True) for argument in arguments]
    result = getattr(ops, op)(*arguments)
    if result is None:  # it writes to its last argument
        return arguments[-1:]
    return [result] if isinstance(result, Tensor) else list(vars(result).values())


def _noise(key: int, below: int, *shape: int) -> Tensor:
    return (draw(key, torch.arange(torch.Size(shape).numel(), device=CPU)) % below).view(shape)


def _values() -> Tensor:
    values = _noise(0, 40, 50, 3).double() / 4
    return values.masked_fill_(values == 3, torch.nan)


def _for_binning() -> Iterator[tuple[Any, ...]]:
    edges = torch.arange(BINS, dtype=torch.float64, device=CPU).expand(3, -1) / 25
    for values in (_values(), _values().float()):
        yield values, edges.where(edges < 9, torch.inf)


def _for_exponential() -> Iterator[tuple[Any, ...]]:
    yield ((_noise(9, 2000, 600).double() - 1000) ** 3 / 2**20,)


def _for_prediction() -> Iterator[tuple[Any, ...]]:
    trees = 6
    whole = _noise(1, 3, trees, 3).int()
    real = _noise(2, 100, trees * 3).double() / 10
    inner = whole.new_tensor([1, 0, 0]).expand(trees, 3)
    forest = Forest(
        feature=whole.where(inner > 0, -1).flatten(),
        threshold=real,
        set_number=(whole.flatten().roll(1) - 1).clamp(max=0),
        sets=_noise(3, 2**31, 1, 4),
        missing_left=real > 5,
        left=inner.flatten(),
        value=real[:, None] / 7,
        count=whole.flatten(),
        cover=real,
        gain=real,
        starts=torch.arange(trees + 1, device=CPU) * 3,
    )
    for values in (_values(), _values().float()):
        yield values, forest, range(1, trees), real.new_ones(len(values), 2)


def _for_growing() -> Iterator[tuple[Any, ...]]:
    sizes = torch.tensor([[BINS, 9, 40, 3, BINS, 20, 5]], device=CPU)
    by_row = (_noise(4, BINS, 1, _ROWS, _WIDTH) % sizes).byte()
    bins = Bins(by_row, sizes, sizes.new_tensor([[0, 2, 1, 0, -1, 2, 0]]))
    limits = sizes.new_tensor([[0, 3, 1, 2, _WIDTH, 7, 7, 0], [0, 9, 20, 2, _WIDTH, 3, 7, 4]])
    signal = by_row[..., [1, 4]] % 7 + _noise(5, 9, 2, _ROWS, 2) - 7
    penalties = torch.tensor([[0, 0, 0, 0], [2**33, 2**34, 2**30, 2**36]], device=CPU).double()
    hessians = _noise(6, 9, 2, _ROWS) * (2**31 - 1)
    jobs = TreeJobs(signal * (2**33 + 1), hessians, limits, _noise(7, 2**32, 2), penalties)
    yield bins, jobs
    held = by_row[0] % 3 > 0
    starts = torch.nn.functional.pad(held.sum(1).cumsum(0), (1, 0))[None]
    entries = SparseBins(
        starts, held.nonzero()[:, 1].int(), by_row[0][held], (0 * sizes + 1).byte()
    )
    sparse = replace(bins, by_row=by_row[..., :0], sparse=entries)
    penalties = penalties.where(penalties != 2**36, torch.inf)
    yield sparse, replace(jobs, penalties=penalties, targets=_noise(8, 2, 1, _ROWS).double())


_INPUTS: dict[str, Callable[[], Iterator[tuple[Any, ...]]]] = {
    "add_leaves": _for_prediction,
    "bin_values": _for_binning,
    "exponentiate": _for_exponential,
    "grow_trees": _for_growing,
}
