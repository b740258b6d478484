"""Driving the engine a step at a time."""

from dataclasses import fields, is_dataclass

import numpy as np
import torch
from sklearn.base import is_classifier

from torchml.base.data.inputs import read_target
from torchml.base.engine import Candidate, Dataset, Job, Outputs, Run, Split


def jobs_of(model, grid, rows):
    """Each candidate on two folds of unequal size, fold after fold."""
    splits = [Split(np.arange(size), np.arange(rows - 40, rows)) for size in (rows - 40, rows - 69)]
    candidates = [Candidate(model, params) for params in grid]
    return [Job(split, own, keep_estimator=True) for split in splits for own in candidates]


def start(jobs, X, y):
    target = read_target(y, len(y), is_classifier(jobs[0].candidate.estimator))
    return Run(Dataset(X, y, target), jobs, Outputs(predictions=True))


def in_steps(run, drop=(), after=4):
    """The results and the number of steps, with ``drop`` given up ``after`` so many of them."""
    steps = 1
    while not run.advance(0):
        run.drop(drop if steps == after else ())
        steps += 1
    return run.results, steps


def tensors_in(value):
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, list | tuple):
        return [tensor for own in value for tensor in tensors_in(own)]
    return [value] if isinstance(value, torch.Tensor) else []


def spare_bytes(model):
    """The memory that the tensors of a fitted model keep alive without using it."""
    return sum(own.untyped_storage().nbytes() - own.nbytes for own in tensors_in(model.state_))
