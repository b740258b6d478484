"""Fitting the members of a bagged ensemble, and scoring them on the rows that they left out."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from torchml.base.data.inputs import take, take_columns
from torchml.base.engine import Candidate, Dataset, Job, Run, Split, final_step, is_batchable
from torchml.base.estimators.model import r2_of
from torchml.base.estimators.running import current_progress, part_of
from torchml.base.estimators.state import fitted_state
from torchml.core.devices import slices
from torchml.core.tensors import like_input, to_numpy
from torchml.core.warnings import ScoreWarning, warn
from torchml.metrics import accuracy_score
from torchml.selection.bootstrap import Bags, member_seed
from torchml.selection.meta_estimators import (
    EnsembleState,
    named_params,
)
from torchml.selection.out_of_fold import response

_BYTES_PER_DRAW = 16  # a row's index and its weight
_MOST_DRAWN_BYTES = 256 * 2**20  # of the samples that are drawn ahead of their fits


@fitted_state
class BaggingState(EnsembleState):
    """The members and their samples. ``schema`` is set if they read one table on the device."""

    estimator: Any
    estimators: list[Any]
    estimators_features: list[np.ndarray]
    bags: Bags
    oob_score: float | None = None
    oob_output: Any = None  # (N,) or (N, K): each row's mean over the members that did not draw it

    @property
    def estimators_samples(self) -> list[np.ndarray]:
        return [self.bags.sample(key) for key in self.bags.keys]


def takes_weights(estimator: Any) -> bool:
    model = final_step(estimator)
    inner = getattr(model, "estimator", None)
    return has_fit_parameter(model, "sample_weight") and (inner is None or takes_weights(inner))


def is_our_model(member: Any) -> bool:
    """Whether it is a model with no earlier steps, which can read any columns of a DeviceTable."""
    return member is final_step(member) and is_batchable(member)


def fit_members(
    member: Any, dataset: Dataset, bags: Bags, features: list[np.ndarray], seed: int, first: int
) -> list[Any]:
    """Fit a copy of ``member`` on each bag from the ``first``. To the engine, a bag is a split."""
    model, seeded = final_step(member), named_params(member, "random_state")
    # A batch has one seed, with which all its trees would be offered the same features.
    offered = getattr(model, "max_features", None)
    draws_features = offered is not None and (offered, type(offered)) != (1.0, float)
    has_one_target = dataset.target is not None and dataset.target.values.ndim == 1
    shared_seed = {}
    if is_batchable(member) and has_one_target and not draws_features:
        own = "" if member is model else f"{member.steps[-1][0]}__"
        shared_seed = dict.fromkeys({f"{own}random_state"} & seeded.keys(), member_seed(seed, 0))

    # A bootstrap has drawn by weight already. The mean keeps a penalty's strength beside the loss.
    given = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    mean_weight, dataset = given[given > 0].mean(), replace(dataset, weights=None)

    def job(number: int) -> Job:
        rows, weights, columns = bags.sample(bags.keys[number]), None, features[number]
        # As weights, repeats cannot fall on both sides of a split that the member makes.
        if takes_weights(member):
            rows, counts = np.unique(rows, return_counts=True)
            weights = counts * (mean_weight if bags.bootstrap else given[rows])
        is_whole = len(columns) == dataset.X.shape[1]
        split = Split(rows, columns=None if is_whole else columns, weights=weights)
        seeds = dict.fromkeys(seeded, member_seed(seed, number)) | shared_seed
        return Job(split, Candidate(member, seeds), keep_estimator=True)

    members, wanted = [], range(first, len(features))
    parts = slices(len(wanted), _BYTES_PER_DRAW * bags.size, _MOST_DRAWN_BYTES)
    for index, numbers in enumerate(parts):
        jobs = list(map(job, wanted[numbers]))
        results = Run(dataset, jobs).finish(part_of(current_progress(), index, len(parts)))
        members += [results[own].estimator for own in jobs]
    return members


def _output(member: Any, X: Any, classes: np.ndarray | None) -> Tensor:
    return response(member, X, "predict" if classes is None else "predict_proba", classes)


def scored_out_of_bag(state: BaggingState, dataset: Dataset, X: Any) -> BaggingState:
    members, bags, features = state.estimators, state.bags, state.estimators_features
    assert dataset.target is not None
    truth, classes = dataset.target.values, dataset.target.classes
    width = truth[0].size if classes is None else len(classes)
    totals, votes = np.zeros((bags.rows, width)), np.zeros(bags.rows)
    for member, key, columns in zip(members, bags.keys, features, strict=True):
        unseen = np.delete(np.arange(bags.rows), bags.sample(key))
        if len(unseen):
            table = take_columns(take(dataset.X, unseen), columns)
            totals[unseen] += to_numpy(_output(member, table, classes))
            votes[unseen] += 1
    known = votes > 0
    if not known.all():
        message = f"{(~known).sum()} rows were in every member's sample, so their out-of-bag"
        warn(f"{message} prediction is NaN. Raise n_estimators.", ScoreWarning)
    output = totals / np.where(known, votes, np.nan)[:, None]
    weights = None if dataset.weights is None else dataset.weights[known]
    if not known.any():
        score = np.nan
    elif classes is None:
        score = r2_of(truth[known], output[known], weights)
    else:
        score = accuracy_score(truth[known], output[known].argmax(1), sample_weight=weights)
    by_row = like_input(torch.from_numpy(output).squeeze(1), X)
    return replace(state, oob_score=float(score), oob_output=by_row)
