"""Sorting jobs into those that one call can fit, and those that share prepared folds."""

import copy
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from torchml.base.engine.jobs import Candidate, Job
from torchml.base.estimators.batch import params_key, prefix_groups
from torchml.base.estimators.model import Model


def final_step(estimator: Any) -> Any:
    """The last step of a pipeline; any other estimator itself."""
    return estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator


def with_input_names(estimator: Any) -> Any:
    """A fitted ``estimator`` whose model, if steps come before it, knows what they call columns."""
    model = final_step(estimator)
    if model is not estimator and len(estimator) > 1 and isinstance(model, Model):
        model._name_inputs(estimator[:-1])
    return estimator


def is_batchable(estimator: Any) -> bool:
    """Whether it is a model that fits in batches, or a plain pipeline that ends in one."""
    # A subclass of Pipeline may fit in its own way, such as by resampling.
    is_plain = type(estimator) is Pipeline or not isinstance(estimator, Pipeline)
    model = final_step(estimator)
    return is_plain and isinstance(model, Model) and model._can_batch()


@dataclass(frozen=True, eq=False)
class Template:
    """What candidates share that differ only in their model's batched parameters."""

    origin: Candidate  # one of them, held since ``fold_key`` has the identities of its parts
    estimator: Any  # unfitted, and without those parameters
    fold_key: Hashable  # equal, in any run, where a split's rows become the same features
    fold_group: int  # the number of that key within the run
    batch_group: int  # equal for models that one call can fit

    @property
    def stops_early(self) -> bool:
        return self.origin.stops_early

    @property
    def head(self) -> Pipeline | None:
        """The steps before the model."""
        steps = self.estimator.steps[:-1] if isinstance(self.estimator, Pipeline) else []
        return Pipeline(steps) if steps else None

    def assemble(self, head: Pipeline | None, model: Model) -> Any:
        """The candidate's estimator from its fitted parts. ``head`` may serve others too."""
        if not isinstance(self.estimator, Pipeline):
            return model
        whole = copy.copy(self.estimator)
        whole.steps = [*(_unshared(head).steps if head else ()), (whole.steps[-1][0], model)]
        return whole


class Plan(NamedTuple):
    """A batchable candidate, taken apart."""

    template: Template
    model: Model  # with its batched parameters
    variation: int  # equal where those are equal


def _unshared(step: Any) -> Any:
    """A copy that can be fitted again without changing ``step``."""
    if isinstance(step, Pipeline):
        step = copy.copy(step)
        step.steps = [(name, _unshared(inner)) for name, inner in step.steps]
        return step
    return copy.copy(step) if type(step).__module__.startswith("torchml.") else copy.deepcopy(step)


def plan_candidates(candidates: Iterable[Candidate]) -> dict[Candidate, Plan]:
    """A plan for each candidate that can be batched."""
    plans, templates, numbers = {}, dict[Hashable, Template](), dict[Hashable, int]()

    def number(key: Hashable) -> int:  # which is much quicker to hash for each job
        return numbers.setdefault(key, len(numbers))

    for candidate in candidates:
        estimator, fixed = candidate.estimator, dict(candidate.params)
        steps = estimator.steps if type(estimator) is Pipeline else []
        last = steps[-1][0] if steps else ""
        model = fixed.get(last, steps[-1][1]) if steps else estimator
        if "steps" in fixed or not isinstance(model, Model) or not model._can_batch():
            continue
        prefix = f"{last}__" if steps else ""
        varied = {own: fixed.pop(prefix + own) for own in model._batched if prefix + own in fixed}
        if (key := (id(estimator), params_key(fixed), candidate.stops_early)) not in templates:
            built = Candidate(estimator, fixed).build()
            early = {k: v for k, v in fixed.items() if steps and k.split("__")[0] != last}
            late = {k: v for k, v in fixed.items() if k not in early}
            head_key = tuple(id(step) for _, step in steps[:-1]), params_key(early)
            fold_key = head_key, _reading_key(final_step(built))
            batch_key = id(final_step(estimator)), params_key(late), candidate.stops_early
            templates[key] = Template(
                candidate, built, fold_key, number(fold_key), number(batch_key)
            )
        variant = final_step(templates[key].estimator)._variant(varied)
        plans[candidate] = Plan(templates[key], variant, number(params_key(varied)))
    return plans


def _reading_key(model: Model) -> Hashable:
    """A key that is equal for models that read a table into the same tensor."""
    takes = model._takes_text, model._takes_missing, model._takes_sparse, model._takes_infinity()
    return *takes, str(model.device)


def connected_groups(jobs: Sequence[Job], plans: dict[Candidate, Plan]) -> list[list[Job]]:
    """``jobs`` in groups that share no fold and no batch with one another, in order.

    The jobs that have no plan are grouped by candidate.
    """
    parent: dict[int, int] = {}

    def root(key: int) -> int:
        while (above := parent.get(key, key)) != key:
            key = above
        return key

    for template in dict.fromkeys(plan.template for plan in plans.values()):
        parent[root(template.batch_group)] = root(template.fold_group)
    roots = {candidate: root(plan.template.fold_group) for candidate, plan in plans.items()}
    groups: dict[Hashable, list[Job]] = {}
    for job in jobs:
        groups.setdefault(roots.get(job.candidate, job.candidate), []).append(job)
    return list(groups.values())


def deal(group: Sequence[Job], plans: dict[Candidate, Plan], workers: int) -> list[list[Job]]:
    """One of the connected groups as tasks for ``workers``: a split each, or a part of one.

    A candidate that stops early keeps its splits together.
    """
    together: dict[Candidate, list[Job]] = {}
    by_split: dict[Hashable, list[Job]] = {}
    for job in group:
        if job.candidate.stops_early:
            together.setdefault(job.candidate, []).append(job)
        else:
            by_split.setdefault(job.split, []).append(job)
    if group[0].candidate not in plans or not by_split:
        return [*together.values(), *by_split.values()]
    tasks, hands = list(together.values()), math.ceil(2 * workers / len(by_split))
    for jobs in by_split.values():
        batches: dict[Hashable, list[Job]] = {}
        for job in jobs:
            template = plans[job.candidate].template
            batches.setdefault((template.fold_group, template.batch_group), []).append(job)
        pieces = list(batches.values())
        if hands > len(pieces):
            pieces = [part for batch in pieces for part in _separate_fits(batch, plans)]
        tasks += [[job for piece in pieces[hand::hands] for job in piece] for hand in range(hands)]
    return list(filter(None, tasks))


def _separate_fits(batch: list[Job], plans: dict[Candidate, Plan]) -> list[list[Job]]:
    """The parts of a batch on one split that gain nothing from being fitted together."""
    models = [plans[job.candidate].model for job in batch]
    if models[0]._prefix is None:
        return [batch]
    return [[batch[index] for index in group] for group in prefix_groups(models)]
