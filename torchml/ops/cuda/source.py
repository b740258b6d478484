"""The kernels' source, and what a launch has to know of it."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import torch

_DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "float": torch.float32,
    "double": torch.float64,
}


@dataclass(frozen=True)
class Kernel:
    file: str
    threads: int
    struct: str  # the type of its one argument


class Source:
    """The text of each kernel file, with the constants, kernels and structs that it declares."""

    def __init__(self, texts: dict[str, str]) -> None:
        self.texts = texts
        self.headers = {name: text for name, text in texts.items() if name.endswith(".cuh")}
        self._code = re.sub("//.*", "", "\n".join(texts.values()))

    @cached_property
    def constants(self) -> dict[str, float]:
        lines = "".join(re.findall(r"^constexpr .*", self._code, re.MULTILINE))
        return {name: float(n) for name, n in re.findall(r"(\w+) = (-?[\d.e-]+)[,;]", lines)}

    def __getitem__(self, constant: str) -> int:
        return int(self.constants[constant])

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        return {
            name: Kernel(file, self[threads], struct)
            for file, text in self.texts.items()
            for threads, name, struct in re.findall(r"KERNEL\((\w+)\) (\w+)\(const (\w+)", text)
        }

    @cached_property
    def structs(self) -> dict[str, dict[str, torch.dtype | None]]:
        """The fields of each kernel's argument, with what they point to; None for a number.

        A struct that extends another begins with that one's fields, and so can stand for it.
        """
        found = re.findall(r"struct (\w+)(?: : (\w+))? \{(.*?)\};", self._code, re.DOTALL)
        own = {name: body for name, _, body in found}
        bodies = {name: own.get(base, "") + body for name, base, body in found}
        return {
            kernel.struct: {
                name: _DTYPES[kind] if star else None
                for kind, star, name in re.findall(r"(\w+)(\*?) (\w+);", bodies[kernel.struct])
            }
            for kernel in self.kernels.values()
        }


def with_includes(file: str, texts: dict[str, str]) -> dict[str, str]:
    """The text of ``file`` and of all that it includes, directly or not."""
    found = {file: texts[file]}
    for name in re.findall(r'^#include "(.*)"', texts[file], re.MULTILINE):
        found |= with_includes(name, texts)
    return found


@cache
def source() -> Source:
    folder = files("torchml.ops.cuda") / "kernels"
    paths = sorted(folder.iterdir(), key=lambda path: path.name)
    return Source({p.name: p.read_text("utf-8") for p in paths if p.name.endswith((".cu", ".cuh"))})
