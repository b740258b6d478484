"""Sorting a search's candidates into batches that one call can fit."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from torchml.base.estimators.batch import prefix_groups
from torchml.base.estimators.model import Model
from torchml.core.devices import slices

Params = dict[str, Any]


@dataclass(frozen=True)
class Search:
    """An estimator, and the parameters of each candidate."""

    estimator: Any
    candidates: Sequence[Params]
    effort: float = 1.0  # its expected time, relative to the searches that run with it


@dataclass
class Batch:
    """Candidates that differ only in parameters that their model can batch."""

    estimator: Any
    head_key: Hashable  # equal for batches whose folds are prepared alike
    places: list[int] = field(default_factory=list)  # among the candidates of all searches
    variations: list[Params] = field(default_factory=list)
    effort: float = 0.0

    @property
    def model(self) -> Any:
        return final_step(self.estimator)

    @property
    def head(self) -> Pipeline | None:
        steps = self.estimator.steps[:-1] if isinstance(self.estimator, Pipeline) else []
        return Pipeline(steps) if steps else None

    @property
    def is_batchable(self) -> bool:
        return ends_batchable(self.estimator)

    def variants(self) -> list[Model]:
        return [self.model._variant(variation) for variation in self.variations]

    def pieces(self) -> list["Batch"]:
        """Its parts that gain nothing from being fitted together."""
        if not self.is_batchable or self.model._prefix is None:
            return [self]
        return [
            Batch(
                self.estimator,
                self.head_key,
                [self.places[place] for place in run],
                [self.variations[place] for place in run],
                self.effort * len(run) / len(self.places),
            )
            for run in prefix_groups(self.variants())
        ]


def final_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator


def with_params(estimator: Any, params: Params) -> Any:
    copies = {name: clone(value, safe=False) for name, value in params.items()}
    return clone(estimator).set_params(**copies)


def is_batchable(model: Any) -> bool:
    return isinstance(model, Model) and model._can_batch()


def ends_batchable(estimator: Any) -> bool:
    """Whether it is a batchable model, or a plain pipeline that ends in one."""
    return is_batchable(final_step(estimator)) and not _is_custom_pipeline(estimator)


def _is_custom_pipeline(estimator: Any) -> bool:
    """A subclass may fit in its own way, such as by resampling, so it cannot be taken apart."""
    return isinstance(estimator, Pipeline) and type(estimator) is not Pipeline


def plan_batches(searches: Sequence[Search], batched: bool) -> list[Batch]:
    batches: dict[Hashable, Batch] = {}
    place = 0
    for number, search in enumerate(searches):
        steps = search.estimator.steps if isinstance(search.estimator, Pipeline) else []
        last = steps[-1][0] if steps else ""
        prefix = f"{last}__" if steps else ""
        may_batch = batched and not _is_custom_pipeline(search.estimator)
        for params in search.candidates:
            model = params.get(last, final_step(search.estimator))
            can_batch = may_batch and is_batchable(model) and "steps" not in params
            names = (
                [name for name in model._batched if prefix + name in params] if can_batch else []
            )
            rest = {k: v for k, v in params.items() if k.removeprefix(prefix) not in names}
            key = (number, _key(rest))
            if key not in batches:
                early = {k: v for k, v in rest.items() if steps and k.split("__")[0] != last}
                head_key = (tuple(id(step) for _, step in steps[:-1]), _key(early))
                batches[key] = Batch(with_params(search.estimator, rest), head_key)
            batches[key].places.append(place)
            batches[key].variations.append({name: params[prefix + name] for name in names})
            batches[key].effort += search.effort / len(search.candidates)
            place += 1
    return list(batches.values())


def dealt(batches: Sequence[Batch], hands: int) -> list[list[Batch]]:
    """``batches`` in up to so many lists of about equal work."""
    if hands > len(batches):
        batches = [piece for batch in batches for piece in batch.pieces()]
    return [list(batches[hand::hands]) for hand in range(min(hands, len(batches)))]


def _key(params: Params) -> tuple[Any, ...]:
    """Equal for equal parameters. 1 and 1.0 differ, as they do for ``max_features``."""
    return tuple(
        (name, type(value), value if isinstance(value, int | float | str) else id(value))
        for name, value in sorted(params.items())
    )


def chunks(
    candidates: Sequence[Model], folds: int, shape: tuple[int, int, int], scored: int, budget: int
) -> Iterator[tuple[slice, list[int]]]:
    """Folds and candidates to fit together in ``budget`` bytes.

    ``shape`` is a fold's rows, width and outputs, and ``scored`` the rows predicted at once.
    """
    runs = prefix_groups(candidates)
    fitting = max(candidates[run[-1]]._fit_bytes(*shape) for run in runs)
    predicting = 32 * scored * shape[2] * max(map(len, runs))
    for some_runs in slices(len(runs), fitting + predicting, budget):
        places = [place for run in runs[some_runs] for place in run]
        for some_folds in slices(folds, fitting * len(runs[some_runs]), budget):
            yield some_folds, places
