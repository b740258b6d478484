"""``torchml doctor``: which device and kernels will be used, and why."""

import os
import platform
import subprocess
from collections.abc import Iterator

import torch
from rich.filesize import decimal

import torchml
from torchml import ops
from torchml.core import devices
from torchml.core.errors import InputError
from torchml.core.warnings import collecting
from torchml.ops.cuda import nvrtc, self_check

_JOBS = {
    "bin_values": "Binning",
    "grow_trees": "Growing trees",
    "FusedRounds": "Rounds of boosting",
    "add_leaves": "Predicting with trees",
    "exponentiate": "The exponential",
    "follow_paths": "Paths of Lasso",
    "manhattan_distances": "Manhattan distances",
}
_GET_TORCH = "https://pytorch.org/get-started/locally/"


def findings(device: str) -> Iterator[str]:
    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    yield (
        f"torchml {torchml.__version__}, Python {platform.python_version()}, "
        f"torch {torch.__version__} ({build})"
    )
    try:
        with collecting():  # the reason says what the warning would
            chosen = devices.resolve_devices(device)
    except InputError:
        if not devices.gpus().is_available():
            yield _why_no_cuda()
        raise
    name = devices.device_name(device)
    yield f"Device: {name}. {_reason(device, name)}"
    for own in chosen:
        yield from (f"  {line}" for line in (_gpu(own) if devices.is_gpu(own) else _cpu()))


def _reason(asked: str, name: str) -> str:
    if name == "mps":
        return "It has no float64, so it takes the float32 products of logistic regression only."
    if asked != "auto":
        return "It was asked for."
    if name == "cpu":
        return (
            devices.choose_device(asked).reason if devices.gpus().is_available() else _why_no_cuda()
        )
    rule = (
        f"A job too small to gain from it runs on the CPU: one on under {devices.LEAST_VALUES:,} "
        "values, or with little work for each. Name the device to overrule that."
    )
    count = devices.gpus().device_count()
    if count == 1:
        return rule
    every = ",".join(f"cuda:{index}" for index in range(count))
    return f"{rule} To spread a search over all {count} GPUs, use --device {every}"


def _why_no_cuda() -> str:
    cards = _nvidia_cards()
    if not cards:
        apple = getattr(torch, devices.APPLE).is_available()
        return "No NVIDIA card was found." + " For the Apple GPU, use --device mps" * apple
    found = f"This machine has an NVIDIA card ({cards[0]}), but"
    if not torch.version.cuda:
        return f"{found} this torch is a CPU-only build. Install a CUDA build: {_GET_TORCH}"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"{found} torch sees none. Check CUDA_VISIBLE_DEVICES, which is {visible!r}."
    return (
        f"{found} torch cannot start it. The driver may be too old for CUDA {torch.version.cuda}: "
        f"update it, or install a torch built for an older CUDA: {_GET_TORCH}"
    )


def _nvidia_cards() -> list[str]:
    """The cards that NVIDIA's driver lists, whatever torch can do with them."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [", driver ".join(line.rsplit(", ", 1)) for line in listed.stdout.strip().splitlines()]


def _cpu() -> Iterator[str]:
    yield f"CPU threads: {torch.get_num_threads()}"
    yield _plain_by_choice() or "Tree kernels: fused, compiled for this CPU by Numba at first use."


def _plain_by_choice() -> str:
    return "" if ops.may_fuse() else "Tree kernels: plain torch ops, as TORCHML_KERNELS asks."


def _gpu(device: torch.device) -> Iterator[str]:
    card = devices.properties(device)
    yield (
        f"{devices.device_name(device)} is {card.name} (sm_{card.major}{card.minor}), with "
        f"{decimal(devices.free_bytes(device))} free of {decimal(card.total_memory)}."
    )
    if devices.float32_device(device):
        yield "float64 is slow on it, so logistic regression proposes its steps in float32."
    if line := _plain_by_choice():
        yield line
        return
    with collecting():  # rounds are checked at their first use
        torchml.GradientBoostingRegressor(n_estimators=1, device=device).fit([[0], [1]], [0, 1])
    faults = {op: self_check.fault(device, op) for op in _JOBS}
    for op, job in _JOBS.items():
        verdict = (
            f"plain torch ops. {faults[op]}" if faults[op] else "fused, and equal to its reference."
        )
        yield f"{job}: {verdict}"
    if not all(faults.values()):
        major, minor = nvrtc.version()
        yield f"Compiled by NVRTC {major}.{minor}, and kept in {nvrtc.cache_folder()}"
