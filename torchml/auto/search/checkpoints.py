"""Keeping tuned families on disk, so that an interrupted run can go on where it stopped."""

import json
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from torchml.auto.search.trials import Tuned
from torchml.base.batches import Search
from torchml.base.data.cache import fingerprint
from torchml.core.files import write_atomically

_SUFFIX = ".torchml-checkpoint"
_TENSORS = ("folds", "train", "test")
_FACTS = ("place", "merit", "seconds", "fit_seconds", "notes", "merits")


class Checkpoints:
    """A safetensors file for each family. ``key`` stands for the data and for every option."""

    def __init__(self, folder: Path, key: bytes) -> None:
        self._folder, self._key = folder, key
        self.resumed: list[str] = []
        self.written: list[str] = []

    def write(self, name: str, search: Search, tuned: Tuned) -> None:
        tensors = {part: getattr(tuned, part).contiguous() for part in _TENSORS}
        facts = json.dumps({fact: getattr(tuned, fact) for fact in _FACTS})
        metadata = {"facts": facts, "seal": self._seal(name, search, facts, tensors)}
        write_atomically({self._path(name): safetensors.torch.save(tensors, metadata)})
        self.written.append(name)

    def read(self, name: str, search: Search) -> Tuned | None:
        """None if the file is absent, damaged, or from another run."""
        try:
            with safetensors.safe_open(self._path(name), framework="pt", device="cpu") as file:
                metadata = file.metadata() or {}
                tensors = {part: file.get_tensor(part).double().clone() for part in _TENSORS}
        except (safetensors.SafetensorError, OSError):
            return None
        if metadata.get("seal") != self._seal(name, search, metadata.get("facts", ""), tensors):
            return None
        self.resumed.append(name)
        return Tuned(**json.loads(metadata["facts"]), **tensors)

    def remove(self) -> None:
        for path in self._folder.glob(f"*{_SUFFIX}"):
            path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}{_SUFFIX}"

    def _seal(self, name: str, search: Search, facts: str, tensors: dict[str, Tensor]) -> str:
        arrays = (tensors[part].numpy() for part in _TENSORS)
        return fingerprint(self._key, name, search.candidates, facts, *arrays).hex()
