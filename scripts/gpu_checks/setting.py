"""Where and how large the stages run, and keeping what they find."""

import json
import shutil
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torchml

_LEAST_ROWS = 300


@dataclass(frozen=True)
class Setting:
    """What the command line asked for, as far as this machine allows."""

    device: str  # "cpu" where there is neither a GPU nor the simulated one
    has_card: bool
    share: float
    repeats: int
    path: Path

    def rows(self, usual: int) -> int:
        return max(_LEAST_ROWS, round(usual * self.share)) if self.has_card else _LEAST_ROWS

    @property
    def length(self) -> float:
        """The share of the usual rounds, trees or epochs."""
        return 1 if self.has_card else 0

    @property
    def label(self) -> str:
        return self.device if self.has_card or self.device == "cpu" else "simulated"

    def report(self, **row: Any) -> None:
        print(", ".join(f"{name}: {value}" for name, value in row.items()), flush=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    @contextmanager
    def trying(self, **row: Any) -> Iterator[dict[str, Any]]:
        """Report ``row``, with any failure. It is one if a kernel gives way to plain ops."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", torchml.DeviceWarning)
                yield row
        except Exception as error:
            traceback.print_exc()
            row["failure"] = describe(error)
        self.report(**row)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".strip().splitlines()[0][:200]


def can_simulate() -> bool:
    return sys.platform == "linux" and bool(shutil.which("g++"))


def simulate() -> Any:
    """Put the simulated device in the place of CUDA, and return its module."""
    from tests.gpu import emulation, simulation

    simulation.install()
    emulation.install("serial")
    return simulation
