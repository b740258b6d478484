"""Compiling a kernel file with the NVRTC that torch brings along, and keeping the result."""

import ctypes
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import torch

from torchml.core.errors import InputError
from torchml.core.files import write_atomically
from torchml.ops.cuda.source import Source, with_includes

# A fused multiply-add rounds once, where the CPU kernels round twice.
_OPTIONS = ("--std=c++17", "--fmad=false")
_DIGEST_BYTES = 32


class KernelError(RuntimeError):
    """A kernel cannot be compiled, loaded or launched."""


def candidates(
    platform: str, major: str, torch_home: Path, packages: Iterable[str]
) -> Iterator[Path]:
    """Where NVRTC of the CUDA version ``major`` may be. A bare name is the system's to find."""
    windows = platform == "win32"
    name = f"nvrtc64_{major}0_0.dll" if windows else f"libnvrtc.so.{major}"
    yield from (torch_home / "lib").glob(name)
    for folder in packages:
        yield from sorted(Path(folder).glob(f"nvidia/cu*/{'bin/**' if windows else 'lib'}/{name}"))
    if major.isdecimal():
        yield Path(name)


@cache
def _library() -> ctypes.CDLL:
    # One of another major version than torch's could build what this driver cannot load.
    major, home = (torch.version.cuda or "*").split(".")[0], Path(torch.__file__).parent
    failure = "it was not found"
    for path in candidates(sys.platform, major, home, [str(home.parent), *sys.path]):
        try:
            # NVRTC opens this part of itself by name alone, and so finds one that is loaded.
            for builtins in path.parent.glob("*nvrtc-builtins*") if path.is_absolute() else ():
                if ".alt" not in builtins.name and builtins.suffix not in (".a", ".lib"):
                    ctypes.CDLL(str(builtins))
            library = ctypes.CDLL(str(path))
        except OSError as error:
            failure = str(error)
        else:
            library.nvrtcGetErrorString.restype = c_char_p
            return library
    raise KernelError(f"NVRTC cannot be loaded: {failure}")


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise KernelError(f"{name}: {_library().nvrtcGetErrorString(status).decode()}")


def version() -> tuple[int, int]:
    major, minor = c_int(), c_int()
    _call("nvrtcVersion", byref(major), byref(minor))
    return major.value, minor.value


def architecture(capability: tuple[int, int]) -> str:
    """Machine code for the card if NVRTC knows it, else the newest PTX that the card can run."""
    count, wanted = c_int(), 10 * capability[0] + capability[1]
    _call("nvrtcGetNumSupportedArchs", byref(count))
    known = (c_int * count.value)()
    _call("nvrtcGetSupportedArchs", known)
    if wanted < min(known):
        raise KernelError(f"NVRTC {version()[0]} needs sm_{min(known)} or later, not sm_{wanted}")
    return f"sm_{wanted}" if wanted in known else f"compute_{max(k for k in known if k < wanted)}"


def compile_file(source: Source, file: str, target: str) -> bytes:
    """Compile one kernel file into what the driver loads, for an ``architecture``."""
    program, headers = c_void_p(), source.headers
    _call(
        *("nvrtcCreateProgram", byref(program), source.texts[file].encode(), file.encode()),
        *(len(headers), _strings(headers.values()), _strings(headers)),
    )
    try:
        options = _strings([*_OPTIONS, f"--gpu-architecture={target}"])
        try:
            _call("nvrtcCompileProgram", program, len(options), options)
        except KernelError as error:
            log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
            raise KernelError(f"{file} does not compile for {target}: {log or error}") from None
        return _output(program, "CUBIN" if target.startswith("sm_") else "PTX")
    finally:
        _call("nvrtcDestroyProgram", byref(program))


def _strings(texts: Iterable[str]) -> ctypes.Array[c_char_p]:
    encoded = [text.encode() for text in texts]
    return (c_char_p * len(encoded))(*encoded)


def _output(program: c_void_p, kind: str) -> bytes:
    size = c_size_t()
    _call(f"nvrtcGet{kind}Size", program, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    _call(f"nvrtcGet{kind}", program, buffer)
    return buffer.raw


def cache_folder() -> Path:
    if os.environ.get("TORCHML_CACHE"):
        return Path(os.environ["TORCHML_CACHE"])
    usual = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(usual or os.path.expanduser("~/.cache")) / "torchml"  # noqa: PTH111


def image(source: Source, file: str, capability: tuple[int, int]) -> bytes:
    """The compiled file, from the cache if it is there whole. A cache that fails is ignored."""
    target = architecture(capability)
    recipe = repr((with_includes(file, source.texts), _OPTIONS, version())).encode()
    path = cache_folder() / f"{file}-{target}-{hashlib.sha256(recipe).hexdigest()[:24]}"
    with suppress(OSError):
        kept = path.read_bytes()
        if hashlib.sha256(kept[_DIGEST_BYTES:]).digest() == kept[:_DIGEST_BYTES]:
            return kept[_DIGEST_BYTES:]
    compiled = compile_file(source, file, target)
    with suppress(InputError, OSError):
        write_atomically({path: hashlib.sha256(compiled).digest() + compiled})
    return compiled
