"""Two GPUs that are not there. They refuse what CUDA refuses, and count what it would cost.

A tensor on one wraps a CPU tensor. torch cannot take a device back, so ``install`` needs a
process of its own.
"""

import sys
import weakref
from collections import Counter
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.utils._mode_utils import no_dispatch
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from torchml.core import devices
from torchml.ops.cuda import driver

NAME = "simulated"
PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot"}
# Ops whose result or its size the host must wait for.
WAITING = {
    *("_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2"),
    *("unique_dim", "unique_consecutive", "_linalg_eigh", "_linalg_svd", "_linalg_check_errors"),
}
PACKAGE = f"{Path(devices.__file__).parents[1]}/"
# On floats these sum in an order that is left to chance, or refuse deterministic algorithms.
UNREPEATABLE = {"index_add", "scatter_add", "cumsum", "median"}
UNWRITTEN = {"empty", "empty_strided", "empty_like", "new_empty", "new_empty_strided"}


@dataclass
class Cost:
    launches: int = 0
    syncs: int = 0
    uploads: list = field(default_factory=list)  # the bytes of each
    downloads: list = field(default_factory=list)
    ops: Counter = field(default_factory=Counter)  # by name
    multiplications: Counter = field(default_factory=Counter)  # in matrix products, by dtype
    devices: set = field(default_factory=set)
    unrepeatable: set = field(default_factory=set)  # where such ops were called
    sites: Counter | None = None  # launches by the calls that led to them, and whether they wait

    def add(self, name, waits):
        self.launches += 1
        self.syncs += waits
        self.ops[name] += 1
        if self.sites is not None:
            self.sites[_calls(), waits] += 1


def _calls():
    """The product's own calls that are under way, innermost first: file, line and function."""
    frame, calls = sys._getframe(), []
    while frame := frame.f_back:
        if (code := frame.f_code).co_filename.startswith(PACKAGE):
            calls.append((code.co_filename[len(PACKAGE) :], frame.f_lineno, code.co_name))
    return tuple(calls)


class Machine(_DummyBackendModule):
    """What the product asks of ``torch.cuda``. Tests change the attributes."""

    capacity = 2**32
    free_claimed = None  # as if another program took memory after the product had looked
    capability = (7, 5)
    tf32 = False
    has_float64 = True
    failure = ""  # the error that every op then raises
    peak = refusals = 0

    def __init__(self):
        self.costs, self.held, self.used = [], set(), Counter()

    def is_initialized(self):
        return True

    def device_count(self):
        return 2

    def get_device_properties(self, device):
        major, minor = self.capability
        return SimpleNamespace(
            name="Simulated GPU",
            major=major,
            minor=minor,
            multi_processor_count=1,
            total_memory=self.free_claimed or self.capacity,
        )

    def mem_get_info(self, device):
        return self.free_claimed or self.capacity - self.used[device.index], self.capacity

    def memory_allocated(self, device):
        return self.used[device.index]

    memory_reserved = memory_allocated

    def empty_cache(self):
        pass

    def current_stream(self, device):
        return SimpleNamespace(cuda_stream=device.index + 1)

    def allocate(self, storage, index):
        key, size = storage._cdata, storage.nbytes()
        if key in self.held:
            return
        if self.used[index] + size > self.capacity:
            self.refusals += 1
            raise torch.OutOfMemoryError(f"Out of memory. Tried to allocate {size} bytes.")
        self.held.add(key)
        self.used[index] += size
        self.peak = max(self.peak, self.used[index])
        weakref.finalize(storage, self._free, key, size, index)

    def _free(self, key, size, index):
        self.held.discard(key)
        self.used[index] -= size


machine = Machine()
_guarded = ContextVar("guarded", default=0)


@contextmanager
def counting(by_site=False):
    cost = Cost(sites=Counter() if by_site else None)
    machine.costs.append(cost)
    try:
        yield cost
    finally:
        machine.costs.pop()


class OnDevice(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner, device):
        if inner.dtype == torch.float64 and not machine.has_float64:
            raise TypeError("This device does not support float64.")
        machine.allocate(inner.untyped_storage(), device.index)
        tensor = Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype,
            device=device,
        )  # fmt: skip
        tensor.inner = inner
        return tensor

    def __repr__(self):
        return f"OnDevice({self.inner!r}, {self.device})"

    def __reduce_ex__(self, protocol):
        return _uploaded, (self.cpu(), self.device)

    def __deepcopy__(self, memo):
        return self.clone()

    # For these, torch makes tensors from lists on the current device, which it sets to this one.
    def new_tensor(self, *args, **kwargs):
        with _current(self.device):
            return super().new_tensor(*args, **kwargs)

    def __getitem__(self, index):
        with _current(self.device):
            return super().__getitem__(index)

    def __setitem__(self, index, value):
        with _current(self.device):
            super().__setitem__(index, value)

    def data_ptr(self):
        return self.inner.data_ptr()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        raise TypeError("Can't convert a tensor on a GPU to NumPy. Use Tensor.cpu() first.")

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, *args, **(kwargs or {}))


@contextmanager
def _current(device):
    token = _guarded.set(device.index)
    try:
        yield
    finally:
        _guarded.reset(token)


def _uploaded(tensor, device):
    return tensor.to(device)


def _mapped(function, value):
    """``value`` with ``function`` applied to its tensors. torch's ``tree_map`` is far slower."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, list | tuple):
        return type(value)([_mapped(function, item) for item in value])
    return value


def _run(op, *args, **kwargs):
    name, tensors = op.overloadpacket.__name__, []
    if machine.failure:
        raise RuntimeError(machine.failure)

    def unwrapped(tensor):
        tensors.append(tensor)
        return tensor.inner if isinstance(tensor, OnDevice) else tensor

    inner_args = _mapped(unwrapped, args)
    inner_kwargs = {key: _mapped(unwrapped, value) for key, value in kwargs.items()}
    own = [tensor for tensor in tensors if isinstance(tensor, OnDevice)]
    device = kwargs.get("device") or (args[0] if name == "copy_" else own[0]).device
    if device.type == NAME and not device.index:
        device = torch.device(NAME, 0 if own else _guarded.get())
    indices = [i for i in args[1] if i is not None] if name in _INDEXING else []
    if name not in ("copy_", "_to_copy"):
        _check(name, args, tensors, own, indices)
    _count(op, name, args, kwargs, device, indices)

    args, kwargs = inner_args, inner_kwargs
    if "device" in kwargs:
        kwargs["device"] = devices.CPU
    if machine.tf32 and name.rstrip("_") in PRODUCTS:
        args = (*args[:-2], *map(_as_tf32, args[-2:]))
    if name in ("div", "div_") and isinstance(args[1], int | float) and args[1] and not kwargs:
        # CUDA multiplies by the reciprocal of a number, which can change the last bit.
        op, args = Tensor.mul_ if name == "div_" else Tensor.mul, (args[0], 1 / args[1])
    result = op(*args, **kwargs)
    if name in UNWRITTEN:
        result.untyped_storage().fill_(1 if result.dtype == torch.bool else 0xFB)
    if device.type != NAME:
        return result
    known = {id(tensor.inner): tensor for tensor in own}

    def wrapped(tensor):
        return _reshaped(known[id(tensor)]) if id(tensor) in known else OnDevice(tensor, device)

    return _mapped(wrapped, result)


def _reshaped(tensor):
    """``tensor`` with the shape of what it wraps, which an op may have changed in place."""
    if tensor.shape != tensor.inner.shape:
        with no_dispatch():
            tensor.as_strided_(tensor.inner.shape, tensor.inner.stride())
    return tensor


_INDEXING = ("index", "index_put_", "index_put", "_index_put_impl_")


def _check(name, args, tensors, own, indices):
    # A CPU tensor may be a scalar that is read, or an index into a tensor on the device.
    allowed = {id(index) for index in indices if isinstance(args[0], OnDevice)}
    written = id(args[0]) if name.endswith("_") else None
    found_on = {t.device for t in tensors if (t.ndim or id(t) == written) and id(t) not in allowed}
    if len(found_on | {tensor.device for tensor in own}) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")
    if name.rstrip("_") in PRODUCTS and not own[0].is_floating_point():
        raise RuntimeError(f"{name} is not implemented for integers on CUDA.")
    if name == "bmm" and args[0].shape[2] == 1:
        raise RuntimeError("On CUDA, a batch of outer products needs Triton and a C compiler.")
    if name == "sort" and (own[0].inner.isnan() & own[0].inner.signbit()).any():
        raise RuntimeError("On CUDA, a NaN with its sign bit set sorts first.")
    if name == "linalg_lstsq":
        raise RuntimeError("On CUDA, lstsq assumes full rank.")
    if any(index.dtype == torch.uint8 for index in indices):
        raise RuntimeError("A uint8 index is read as a mask.")


def _count(op, name, args, kwargs, device, indices):
    if not machine.costs or op.is_view or name in UNWRITTEN or name == "_unsafe_view":
        return
    origin = {"copy_": args[1:], "_to_copy": args}.get(name, [None])[0]
    uploads = [i.nbytes for i in indices if not isinstance(i, OnDevice)]
    if isinstance(origin, Tensor) and not isinstance(origin, OnDevice):
        uploads.append(origin.nbytes)
    downloads = [origin.nbytes] if device.type != NAME and origin is not None else []
    waits = (
        name in WAITING
        or any(index.dtype == torch.bool for index in indices)
        or (name == "repeat_interleave" and kwargs.get("output_size") is None)
    )
    # A copy from pageable memory waits too.
    is_queued = name == "copy_" and any(args[2:]) and getattr(origin, "is_page_locked", False)
    for cost in machine.costs:
        cost.add(name, bool(waits or downloads or (uploads and not is_queued)))
        cost.uploads += uploads
        cost.downloads += downloads
        if name.rstrip("_") in PRODUCTS:
            columns = args[-1].shape[-1] if args[-1].ndim > 1 else 1
            cost.multiplications[args[-1].dtype] += args[-2].numel() * columns
        if name.rstrip("_") in UNREPEATABLE and args[0].is_floating_point():
            cost.unrepeatable.add((name, *_calls()[:2]))
        cost.devices.add(device)


def _as_tf32(values):
    if values.dtype != torch.float32:
        return values
    return ((values.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)


def _copy_from(source, target, non_blocking=False):
    """``torch.tensor`` copies its values here, out of sight of a subclass."""
    return _run(torch.ops.aten.copy_.default, target, source, non_blocking)


def _pinned(tensor):
    copy = tensor.clone()
    copy.is_page_locked = True
    return copy


def _launch(self, name, *arguments, launch=driver.Launcher.launch, **options):
    launch(self, name, *arguments, **options)
    for cost in machine.costs:
        cost.add(name, False)


def install():
    """Put the simulated device where the product looks for CUDA."""
    _setup_privateuseone_for_python_backend(NAME, machine)
    torch.autograd.set_multithreading_enabled(False)
    aten, machine.library = torch.ops.aten, torch.library.Library("aten", "IMPL")
    factories = [
        *(aten.empty.memory_format, aten.empty_strided.default, aten.triu_indices.default),
        *(aten.arange.default, aten.arange.start, aten.arange.start_step),
        *(aten.eye.default, aten.eye.m, aten.linspace.default),
    ]
    for op in factories:
        machine.library.impl(op, lambda *a, op=op, **k: _run(op, *a, **k), "PrivateUse1")
    machine.library.impl("_efficientzerotensor", torch.zeros, "PrivateUse1")
    machine.library.impl("_copy_from", _copy_from, "PrivateUse1")
    Tensor.pin_memory, driver.Launcher.launch = _pinned, _launch
    devices.GPU, devices.LEAST_VALUES, devices.LEAST_WORK = NAME, 0, 0
