"""The model file: safetensors, with a versioned JSON manifest in its metadata."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

import torchml
from torchml.base.serialization import format_1
from torchml.base.serialization.manifest import decode, encode, tensor_digest
from torchml.base.serialization.objects import build
from torchml.core.devices import CPU, DeviceLike, resolve_device
from torchml.core.errors import InputError
from torchml.core.files import write_atomically
from torchml.core.memory import within_memory

FORMAT_VERSION = 2
FILE_NAME = "model.safetensors"  # in the folder that ``torchml fit`` writes
# For each older format, what turns its stored values into those of the next.
_MIGRATIONS = {1: format_1.migrate}


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write an estimator of this package, or a pipeline of them, to one file.

    Parameters
    ----------
    model : estimator or Pipeline
        Fitted or not.
    path : str or path
        The file to write. One that is there is replaced only once the new one is whole.

    Examples
    --------
    >>> import tempfile, torchml
    >>> path = tempfile.mkdtemp() + "/model.safetensors"
    >>> save(torchml.LinearRegression().fit([[0], [1]], [1, 3]), path)
    >>> load(path).predict([[2]]).round(6)
    array([5.])
    """
    write_atomically({Path(path): to_bytes(model)})


def to_bytes(model: Any) -> bytes:
    if not hasattr(model, "fit"):
        raise InputError(f"save takes an estimator and then a path, not {type(model).__name__}.")
    encoded, tensors = encode(model)
    manifest = json.dumps(encoded, allow_nan=False)
    metadata = {
        "torchml.format": str(FORMAT_VERSION),
        "torchml.release": torchml.__version__,
        "torchml.manifest": manifest,
        "torchml.sha256": _checksum(manifest, tensors),
    }
    try:
        return safetensors.torch.save(tensors, metadata)
    except safetensors.SafetensorError as error:
        raise InputError(f"This model is too large for a model file: {error}.") from error


def load(path: str | PathLike[str], device: DeviceLike = "auto") -> Any:
    """Open a file that ``save`` or ``torchml fit`` wrote. No code in it is ever run.

    Parameters
    ----------
    path : str or path
        A model file of this release or an earlier one, or the folder that ``torchml fit`` wrote.
    device : str or torch.device, default="auto"
        Where the model computes, wherever it was trained.
    """
    # With "auto", each prediction moves what it needs to the device that suits its rows.
    home = CPU if device == "auto" else resolve_device(device)
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, framework="pt", device="cpu") as file:
            metadata = file.metadata() or {}
            version = _version(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(
            f"{path} is not a torchml model file, or it is truncated ({error})."
        ) from error
    manifest = metadata.get("torchml.manifest", "")

    def read(onto: torch.device) -> Any:
        stored = decode(json.loads(manifest), tensors, onto)
        for older in range(version, FORMAT_VERSION):
            stored = _MIGRATIONS[older](stored)
        return build(stored, device)

    try:
        if _checksum(manifest, tensors) != metadata.get("torchml.sha256"):
            raise ValueError("its checksum does not match")
        model = read(CPU)
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        raise InputError(f"The model file {path} is damaged: {error}.") from error
    # The file is sound, so whatever fails from here on is the device's.
    return model if home == CPU else within_memory(lambda: read(home), device, "This model")


def _version(path: Any, metadata: dict[str, str]) -> int:
    version = metadata.get("torchml.format", "")
    if not version.isdecimal():
        raise InputError(f"{path} is a safetensors file, but not a torchml model.")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer torchml; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade torchml to open it."
        )
    return int(version)


def _checksum(manifest: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(manifest.encode())
    for name, tensor in sorted(tensors.items()):
        form, content = tensor_digest(tensor)
        digest.update(f"{name} {form}".encode())
        digest.update(content)
    return digest.hexdigest()
