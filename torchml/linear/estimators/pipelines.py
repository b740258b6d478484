"""Finding the steps of a pipeline that come before a model, which know its columns' names."""

import inspect
from typing import Any

from sklearn.pipeline import Pipeline


def steps_before(model: Any) -> Pipeline | None:
    """The fitted steps before ``model``, if a pipeline that ends in it is fitting it just now.

    A pipeline hands its last step a bare array, and offers it no way back to the earlier steps.
    So the pipeline is looked for among the callers, of which nothing else is read.
    """
    steps, last, frame = list[Any](), model, inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == Pipeline.__module__:
            caller = frame.f_locals.get("self")
            if isinstance(caller, Pipeline) and caller.steps[-1][1] is last:
                steps, last = [*caller.steps[:-1], *steps], caller
    return Pipeline(steps) if steps else None
