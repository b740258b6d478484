"""Choosing a device, and how much of its memory a batch may take."""

import torch

from torchml.core.errors import InputError

DeviceLike = str | torch.device

_CPU_BATCH_BYTES = 512 * 2**20
_CPU_TILE_BYTES = 4 * 2**20

# glibc returns freed memory to the system until it has seen a block this large freed. Without
# this, every tile-sized temporary is paged in afresh, which can double the time of a fit.
torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def resolve_device(device: DeviceLike) -> torch.device:
    """The device that ``device`` names: ``"auto"`` is CUDA when available, else the CPU."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise InputError(f"Unknown device {str(device)!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    if kind == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "torch finds no GPU" if torch.version.cuda else "this build of torch has no CUDA"
        raise InputError(f"Device {str(device)!r} is not available: {cause}. Use 'auto' or 'cpu'.")
    count = torch.cuda.device_count()
    if index and int(index) >= count:
        raise InputError(
            f"Device {str(device)!r} is not available: the last GPU here is 'cuda:{count - 1}'."
        )
    return torch.device("cuda", int(index) if index else torch.cuda.current_device())


def batch_bytes(device: torch.device) -> int:
    """The memory that one chunk of a batch aims to stay within."""
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return (free + cached) // 4
    # Larger chunks are no faster on a CPU.
    return _CPU_BATCH_BYTES


def tile_bytes(device: torch.device) -> int:
    """The best size for a short-lived tensor: within the cache of a CPU, large on a GPU."""
    return _CPU_TILE_BYTES if device.type == "cpu" else batch_bytes(device) // 16


def slices(count: int, item_bytes: int, budget: int) -> list[slice]:
    """Cut ``count`` items into even runs of at most ``budget`` bytes, and at least one item."""
    most = max(1, budget // max(1, item_bytes))
    runs = -(-count // most)
    return [slice(count * i // runs, count * (i + 1) // runs) for i in range(runs)]
