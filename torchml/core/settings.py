"""Keeping results free of the state around a model: other libraries' settings, and a fork."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import sklearn
import torch

_is_forked = False


def after_fork(function: Callable[[], None]) -> None:
    """Have ``function`` called in every process that is forked from this one."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(after_in_child=function)


def is_forked() -> bool:
    """Whether this process was forked from one whose OpenMP threads it must not call on."""
    return _is_forked


def _go_on_alone() -> None:
    global _is_forked
    _is_forked = True
    torch.set_num_threads(1)  # or its next large operation would wait for ever for the others


after_fork(_go_on_alone)


@contextmanager
def plain_pipelines() -> Iterator[None]:
    """Have this package's own pipelines pass on plain tables, whatever scikit-learn is set to."""
    with sklearn.config_context(transform_output="default", enable_metadata_routing=False):
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Compute in the types that the code names, even within the caller's ``torch.autocast``."""
    with ExitStack() as stack:
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield
