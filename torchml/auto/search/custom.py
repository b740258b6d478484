"""The option ``models``: families by name, families with options, and the user's own estimators."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from torchml.auto.data.sampling import with_rare_classes
from torchml.auto.search.families import BASELINE, FAMILIES, default_families, named_families
from torchml.auto.search.family import Family, Grid, SearchSpace, takes_sparse
from torchml.auto.search.foreign import AsClassifier, AsRegressor, FrameReader
from torchml.auto.search.options import check_parameters
from torchml.auto.search.profile import TableProfile
from torchml.auto.search.settings import Settings
from torchml.base.data.inputs import take
from torchml.base.engine import Params, final_step
from torchml.base.estimators.model import Model
from torchml.core.errors import InputError, read_choices
from torchml.core.warnings import collecting
from torchml.preprocess.encoders.base import Encoder

Models = str | Sequence[Any] | Mapping[str, Any] | None

_RESERVED = BASELINE.name, "ensemble", "all"
_UNSAVED = "custom"  # what a model file holds in place of a user's estimator
_PROBED_ROWS = 200
_COST_OF_ONE = 3  # nothing is known of a user's estimator, so each fit counts as a booster's


def read_families(models: Models, level: int, power: float | None = None) -> list[Family]:
    """The families that the option ``models`` gives, or else the ``default_families``."""
    if models is None:
        return default_families(level, power)
    entries = _entries(models)
    names = [name for name, value in entries if value is None]
    families = named_families(names) if names or not entries else {}
    custom = [(name, value) for name, value in entries if value is not None]
    for name, value in custom:
        if name in names or sum(name == other for other, _ in custom) > 1:
            raise InputError(f"models has {name!r} twice. Give a dict with a name for each.")
        family = _family_of(name, value)
        families[family.name] = family
    return list(families.values())


def with_settings(models: Models, chosen: Iterable[tuple[str, Params]]) -> dict[str, Settings]:
    """The option ``models`` that leaves only the ``chosen`` pairs of a family and parameters."""
    given, found = dict([] if models is None else _entries(models)), dict[str, Settings]()
    for name, params in chosen:
        own = given.get(name)
        fresh = Settings([], own.given if isinstance(own, Settings) else own)
        found.setdefault(name, fresh).candidates.append(dict(params))
    return found


def saved_models(models: Models) -> Models:
    """``models`` as a model file can hold it: estimators by their name alone."""

    def saved(value: Any) -> Any:
        if isinstance(value, Settings):
            return replace(value, given=saved(value.given))
        return value if value is None or isinstance(value, Mapping) else _UNSAVED

    entries = [] if models is None else _entries(models)
    if all(saved(value) is value for _, value in entries):
        return models
    return {name: saved(value) for name, value in entries}


def check_savable(members: Mapping[str, Any], ranked: Iterable[str]) -> None:
    """Refuse to save a winner of which a member is, or holds, another library's estimator.

    ``ranked`` names the models of the leaderboard, from the best down.
    """
    for name, member in members.items():
        for part in (member, *member.get_params().values()):
            kind, name = type(part), name.partition(" #")[0]
            is_ours = kind.__module__.startswith(("torchml.", "sklearn.pipeline"))
            if hasattr(kind, "fit") and not is_ours:
                best = next((own for own in ranked if own in FAMILIES), None)
                way = f"save model.choose({best!r}, X, y), the best of the built-in families"
                raise InputError(
                    f"Cannot save this model: the winner has the member {name!r}, and a model "
                    f"file cannot hold its {kind.__module__}.{kind.__name__}. Pickle the model, "
                    f"or {way if best else f'fit again without {name!r} in models'}."
                )


def _entries(models: Any) -> list[tuple[Any, Any]]:
    if isinstance(models, Mapping):
        return list(models.items())
    models = models.split(",") if isinstance(models, str) else models
    is_one = hasattr(models, "fit") or not isinstance(models, Iterable)
    entries = []
    for own in [models] if is_one else models:
        first = own[0] if isinstance(own, tuple) and len(own) == 2 else own
        if isinstance(first, str):
            entries.append((own, None) if first is own else own)
        elif hasattr(first, "fit"):
            entries.append((getattr(first, "__name__", type(first).__name__), own))
        else:
            raise InputError(f"models takes names and estimators, not {own!r}.")
    return entries


def _family_of(name: Any, value: Any) -> Family:
    if isinstance(value, Settings):
        family = _family_of(name, {} if value.given is None else value.given)
        family.settings = value.candidates
        return family
    if isinstance(value, Mapping):
        (name,) = read_choices("model", [name], list(FAMILIES))
        family = copy(FAMILIES[name])
        family.options = dict(value)
        return family
    if not isinstance(name, str) or not name.strip() or name in _RESERVED or " #" in name:
        raise InputError(f"{name!r} cannot be the name of a model. Choose another.")
    if isinstance(value, str) and value == _UNSAVED:
        raise InputError(f"A model file keeps only the name of {name!r}. Set models again.")
    estimator, grid = value if isinstance(value, tuple | list) and len(value) == 2 else (value, {})
    if isinstance(estimator, type) or not all(hasattr(estimator, m) for m in ("fit", "get_params")):
        raise InputError(
            f"models[{name!r}] takes an estimator or (estimator, grid), not {estimator!r}."
        )
    try:
        candidates = ParameterGrid(grid or {})
    except (TypeError, ValueError) as error:
        raise InputError(f"The grid of {name!r} is wrong: {error}") from None
    for part in candidates.param_grid:
        check_parameters(name, estimator, part)
    return _UserFamily(name, estimator, grid or {})


class _UserFamily(Family):
    """An estimator that the user gave, with its grid."""

    splits_columns = takes_several_targets = True  # it is for the estimator to refuse

    def __init__(self, name: str, estimator: Any, grid: Grid | list[Grid]) -> None:
        self.name, self._estimator, self._grid = name, estimator, grid

    def takes_exposure(self) -> bool:
        return has_fit_parameter(final_step(self._estimator), "exposure")

    def predicts_positive(self, profile: TableProfile) -> bool:
        return True  # the user knows best

    def portfolio(self, profile: TableProfile) -> list[SearchSpace]:
        return [self.search_space(profile)]

    def search_space(self, profile: TableProfile) -> SearchSpace:
        model, classifies = _seeded(self._estimator, profile.seed), bool(profile.class_count)
        grid = [
            {key: [_seeded(own, profile.seed) for own in values] for key, values in part.items()}
            for part in ParameterGrid(self._grid).param_grid
        ]
        tags = get_tags(model) if hasattr(model, "__sklearn_tags__") else None
        kind = tags.estimator_type if tags else None
        if kind == ("regressor" if classifies else "classifier"):
            target = "classes" if classifies else "numbers"
            raise InputError(f"The target is {target}, which the model {self.name!r} is not for.")
        gives_chances = hasattr(model, "predict_proba")
        if classifies and not (gives_chances or hasattr(model, "decision_function")):
            raise InputError(f"The model {self.name!r} has no predict_proba to score.")
        first = clone(model).set_params(**clone(ParameterGrid(grid)[0], safe=False))
        head = _head(model, first, bool(tags and tags.input_tags.allow_nan), profile)
        if kind is None or (classifies and not gives_chances):
            model = (AsClassifier if classifies else AsRegressor)(model)
            grid = [{f"estimator__{key}": own for key, own in part.items()} for part in grid]
        return SearchSpace(model, grid, _COST_OF_ONE * len(ParameterGrid(grid)), head=head)


def _seeded(value: Any, seed: int) -> Any:
    """A copy of an estimator with each open ``random_state`` set. Other values stay as they are."""
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return value
    model = clone(value)
    unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    return model.set_params(**dict.fromkeys(unset, seed)) if unset else model


def _head(
    model: Any, first: Any, takes_missing: bool, profile: TableProfile
) -> list[tuple[str, Any]]:
    """The steps that give ``model`` the plainest table that the ``first`` of its grid can fit."""
    device, is_pipeline = profile.encoder.device, isinstance(model, Pipeline)
    if isinstance(model, Model) and type(model).__module__.startswith("torchml."):
        model.set_params(device=device)
        encoder = profile.one_hot if takes_sparse(model) else profile.dense_one_hot
        return [] if takes_missing else [("encoder", encoder)]
    modules = [type(step).__module__ for _, step in model.steps] if is_pipeline else [""]
    if all(own.startswith("torchml.") for own in modules) and isinstance(model[0], Encoder):
        return []
    forms = ["cells", "codes", "array"] if takes_missing else ["cells"]
    heads = [[("reader", FrameReader(form, profile.forced_categories, device))] for form in forms]
    heads.append([("encoder", profile.dense_one_hot), ("reader", FrameReader(device=device))])
    rows = _probed_rows(profile)
    # If it takes none, the error that it gives on the table itself is the one to show.
    return next((head for head in heads if _can_fit(first, head, rows, profile)), heads[0])


def _probed_rows(profile: TableProfile) -> np.ndarray:
    """A few rows, with every class and with the first gap of each column."""
    dataset, train = profile.dataset, profile.train
    assert dataset.target is not None
    classes = dataset.target.values if profile.class_count else np.zeros(len(dataset))
    table = FrameReader("array", device=profile.encoder.device).fit_transform(dataset.X)
    return np.union1d(with_rare_classes(train, classes, _PROBED_ROWS)[0], pd.isna(table).argmax(0))


def _can_fit(
    model: Any, head: list[tuple[str, Any]], rows: np.ndarray, profile: TableProfile
) -> bool:
    X, y = take(profile.dataset.X, rows), np.asarray(take(profile.dataset.y, rows))
    try:
        with collecting():
            clone(model).fit(clone(Pipeline(head)).fit_transform(X, y), y)
    except Exception:
        return False
    return True
