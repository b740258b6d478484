"""Keeping each family's trials on disk, so that an interrupted run can resume."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import safetensors
import safetensors.torch
import sklearn.exceptions
from torch import Tensor

import torchml
from torchml.auto.data.experiment import Experiment
from torchml.auto.search.planning import Search, Searches
from torchml.auto.search.trials import FamilyTrials, Key, Trial
from torchml.base.data.cache import fingerprint
from torchml.base.data.device_table import DeviceTable
from torchml.base.engine import Dataset
from torchml.core import warnings
from torchml.core.devices import CPU, device_name
from torchml.core.errors import InputError
from torchml.core.files import write_atomically
from torchml.core.tensors import to_numpy

_SUFFIX = ".torchml-checkpoint"
_PIECES = 64  # that a table is hashed in, since each is copied
_CATEGORIES = vars(sklearn.exceptions) | vars(warnings)


class Checkpoints:
    """A safetensors file for each family, which serves only the same data and options.

    A run that resumes takes the same steps again, and finds their trials here.
    """

    def __init__(
        self,
        folder: str | PathLike[str],
        experiment: Experiment,
        searches: Searches,
        baseline: Sequence[float],
    ) -> None:
        """The ``baseline``'s scores show a metric function that was edited under the same name."""
        self.folder, self._key = Path(folder), (_fingerprint_of(experiment), *searches, *baseline)
        self._waiting: dict[Key, dict[int, Trial]] = {}  # read, and not yet taken
        # The families that have been read or written.
        self.kept = [name for name, search in searches.items() if self._read(search)]

    def take(self, key: Key, folds: Iterable[int]) -> list[tuple[int, Trial]]:
        """The trials that an earlier run has left of a candidate on ``folds``, once."""
        known = self._waiting.get(key, {})
        return [(fold, known.pop(fold)) for fold in folds if fold in known]

    def write(self, families: Sequence[FamilyTrials]) -> None:
        """Keep all the trials of ``families`` so far."""
        write_atomically({self._path(own.search): self._to_bytes(own) for own in families})
        self.kept = list(dict.fromkeys([*self.kept, *(own.search.family.name for own in families)]))

    def _to_bytes(self, family: FamilyTrials) -> bytes:
        trials, tensors = [], {}
        for candidate, by_fold in family.trials.items():
            for fold, own in by_fold.items():
                trials.append(
                    [candidate, fold, own.score, own.seconds, _texts(own.warnings), own.found]
                )
                if own.predictions is not None:
                    tensors[f"{candidate} {fold}"] = own.predictions.contiguous()
        facts = json.dumps(trials)
        metadata = {"facts": facts, "checksum": self._checksum(family.search, facts, tensors)}
        return safetensors.torch.save(tensors, metadata)

    def _read(self, search: Search) -> bool:
        """Read the trials of ``search``, unless its file is absent, damaged or from another run."""
        try:
            with safetensors.safe_open(self._path(search), framework="pt", device="cpu") as file:
                metadata, names = file.metadata() or {}, file.keys()
                tensors = {name: file.get_tensor(name).double().clone() for name in names}
        except (safetensors.SafetensorError, OSError):
            return False
        if metadata.get("checksum") != self._checksum(search, metadata.get("facts", ""), tensors):
            return False
        for candidate, fold, score, seconds, texts, found in json.loads(metadata["facts"]):
            predictions = tensors.get(f"{candidate} {fold}")
            by_fold = self._waiting.setdefault(Key(search.family.name, candidate), {})
            by_fold[fold] = Trial(score, seconds, predictions, _warnings(texts), found)
        return True

    def _path(self, search: Search) -> Path:
        return self.folder / f"{quote(search.family.name, safe='')}{_SUFFIX}"

    def _checksum(self, search: Search, facts: str, tensors: dict[str, Tensor]) -> str:
        names = sorted(tensors)
        arrays = (tensors[name].numpy() for name in names)
        models = [(type(own.space.model), own.space.model.get_params()) for own in search.sets]
        model = search.family.name, models, search.params
        return fingerprint(self._key, model, facts, names, *arrays).hex()


def check_writable(folder: str | PathLike[str]) -> None:
    """Refuse a folder in which no checkpoint could be kept."""
    path = Path(folder).absolute()
    nearest = next(own for own in (path, *path.parents) if own.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot keep checkpoints in {folder}: {nearest} is no writable folder.")


def remove_checkpoints(folder: str | PathLike[str]) -> None:
    """Delete the checkpoints in ``folder``, once the model that they led to is safe."""
    for path in Path(folder).glob(f"*{_SUFFIX}"):
        path.unlink(missing_ok=True)


def _texts(found: Iterable[Warning]) -> list[tuple[str, str]]:
    return [(type(warning).__name__, str(warning)) for warning in found]


def _warnings(texts: list[list[str]]) -> tuple[Warning, ...]:
    kinds = {k: v for k, v in _CATEGORIES.items() if isinstance(v, type) and issubclass(v, Warning)}
    return tuple(kinds.get(name, UserWarning)(message) for name, message in texts)


def _fingerprint_of(experiment: Experiment) -> bytes:
    """A hash that is equal for runs of one release on the same cells, splits and options."""
    encoder, options = experiment.encoder, experiment.options
    parts = [torchml.__version__, device_name(encoder.device), encoder.get_params()]
    parts += [options, experiment.task.link, experiment.train]
    parts += [rows for fold in experiment.folds for rows in (fold.train, fold.test)]
    datasets = filter(None, [experiment.dataset, experiment.test])
    return fingerprint(*parts, *(part for dataset in datasets for part in _contents(dataset)))


def _contents(dataset: Dataset) -> Iterator[Any]:
    assert dataset.target is not None
    table = DeviceTable.of(dataset.X, CPU)
    yield from (table.schema, dataset.target.values, dataset.target.order, dataset.weights)
    yield dataset.exposure
    yield from np.array_split(to_numpy(table.values), _PIECES)
