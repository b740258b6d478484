"""Going on in smaller pieces when a GPU's memory runs out."""

import ctypes
import gc
import platform
import re
from collections.abc import Callable
from typing import TypeVar

from rich.filesize import decimal

from torchml.core import devices
from torchml.core.devices import DeviceLike
from torchml.core.errors import InputError
from torchml.core.settings import full_precision

T = TypeVar("T")

_SHRINKAGES = (1, 2, 8, 64, 1024)
# The driver, cuBLAS and cuSOLVER allocate outside torch, and each fails in its own words.
_RAN_OUT = "(?i)out of memory|ALLOC_FAILED|cusolverDnCreate"
_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


class DeviceMemoryError(InputError):
    """The GPU cannot hold even the least piece of the work."""


@full_precision()
def within_memory(
    work: Callable[[], T], device: DeviceLike, what: str, size: Callable[[], int] = int
) -> T:
    """``work()``, again with smaller batches and tiles for as long as the GPU cannot hold them.

    ``what`` names the least piece of the work, and ``size`` estimates its bytes. All fitting,
    transforming and predicting passes through here, so this is also where autocast is turned off,
    and where ``"auto"`` goes on with the CPU if the GPU breaks down.
    """
    own = devices.resolve_device(device)
    if not devices.is_gpu(own):
        return work()
    gpus, outer = devices.gpus(), devices.shrinkage.get()
    for factor in _SHRINKAGES:
        token = devices.shrinkage.set(max(outer, factor))
        try:
            return work()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                if not devices.has_broken_down(own) or device != "auto":
                    raise
                devices.give_up(f"cuda:{own.index}", devices.card_fault(own.index))
                return work()
            reached = gpus.memory_allocated(own) + _asked_for(error)
        finally:
            devices.shrinkage.reset(token)
        gc.collect()  # the tensors of the failed attempt may be held in cycles
        gpus.empty_cache()
    needed = max(size(), reached - gpus.memory_allocated(own))
    raise DeviceMemoryError(
        f"{what} needs {decimal(needed)} or more on "
        f"{devices.device_name(own)}, which has {decimal(devices.free_bytes(own))} free. Use the "
        "device 'cpu', free the GPU's memory, or pass fewer rows or columns."
    )


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, RuntimeError) and bool(re.search(_RAN_OUT, str(error)))


def is_fault_of_gpu(error: Exception, device: DeviceLike) -> bool:
    """Whether ``error`` comes of the GPU and not of the work, and so is for ``within_memory``."""
    if is_out_of_memory(error) or not isinstance(error, RuntimeError):
        return is_out_of_memory(error)
    own = devices.resolve_device(device)
    return devices.is_gpu(own) and devices.has_broken_down(own)


def _asked_for(error: Exception) -> int:
    found = re.search(r"Tried to allocate ([\d.]+) (bytes|[KMG]iB)", str(error))
    return round(float(found[1]) * _UNITS[found[2]]) if found else 0


def release_freed() -> None:
    """Have glibc give the system back what it keeps of freed memory. Others do so unasked."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
