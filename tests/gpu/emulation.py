"""Building the kernels' own source, with g++, into a library that stands in for the driver."""

import hashlib
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torchml.ops.cuda import driver, nvrtc, self_check
from torchml.ops.cuda.source import Source, source, with_includes

HERE = Path(__file__).parent / "emulator"
BUILD = Path(__file__).parents[2] / "build" / "emulator"
COMMON = ["-std=c++17", "-fPIC", "-g1", "-ffp-contract=off", "-fcf-protection=none"]
COMPILE = nvrtc.image
# "serial" gives each block and warp one thread. It shows no race, and is many times as fast.
MODES = {
    "": ["-O1"],
    "serial": ["-O2", "-fno-strict-aliasing", "-DSERIAL"],
    "address": ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-O1", "-fsanitize=thread"],
}


def edited(file, old, new):
    """The source with a fault planted in it."""
    texts = source().texts
    assert texts[file].count(old) == 1, f"{file} has {texts[file].count(old)} of {old!r}"
    return Source(texts | {file: texts[file].replace(old, new)})


def build(code, mode=""):
    flags = MODES[mode]
    headers = code.headers | {"device.h": (HERE / "device.h").read_text()}
    if mode == "serial":
        headers["common.cuh"] = headers["common.cuh"].replace("WARP = 32", "WARP = 1")
    own = {"thread": ["-DRACES"], "serial": ["-DSERIAL"]}.get(mode, [])
    units = [((HERE / "driver.cpp").read_text(), ["-O2", *own])]
    for file in code.texts.keys() - code.headers:
        entries = "".join(
            f'extern "C" void enter_{name}(void* a) {{ {name}(*({kernel.struct}*)a); }}\n'
            for name, kernel in code.kernels.items()
            if kernel.file == file
        )
        units.append((f'#include "device.h"\n#line 1 "{file}"\n{code.texts[file]}{entries}', flags))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = pool.map(
            lambda u: _made(
                with_includes("u.cpp", headers | {"u.cpp": u[0]}), ["-c", "u.cpp", *u[1]]
            ),
            units,
        )
    return _made({}, ["-shared", "-Wl,-Bsymbolic", *sorted(map(str, objects)), *flags, "-ldl"])


def _made(files, arguments):
    path = BUILD / hashlib.sha256(repr((files, COMMON, arguments)).encode()).hexdigest()[:24]
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text)
            subprocess.run(["g++", *COMMON, *arguments, "-o", "made"], cwd=folder, check=True)
            Path(folder, "made").replace(path)
    return path


def use(library):
    """Have the product load ``library`` as its driver, and forget what it knew of another."""
    driver.LIBRARY = str(library)
    for cached in (driver._library, driver._context, driver._module, driver._function):
        cached.cache_clear()
    self_check._faults.clear()
    self_check._warned.clear()


def install(mode, code=None):
    """NVRTC takes long, and the stand-in runs nothing of its output, so that is left out."""
    nvrtc.image = lambda *_: b"\x7fELF"
    os.environ["TORCHML_CACHE"] = str(BUILD / "cache")
    use(build(code or source(), mode))
