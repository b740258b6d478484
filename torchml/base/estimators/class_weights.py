"""The ``class_weight`` option."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from torchml.base.data.rows import Rows
from torchml.core.errors import InputError, check_choice, check_number, listing
from torchml.core.tensors import stable_sum


def class_weighted(option: Any, rows: Rows, learned: int | None = None) -> Tensor:
    """The row weights times ``class_weight``. The first ``learned`` rows set the balance."""
    if option is None:
        return rows.weights
    labels = rows.classes.tolist()
    if isinstance(option, Mapping):
        for value in option.values():
            check_number("Each class_weight", value, 0)
        # A fold may lack a class, so an unknown label is a mistake only if some class has no entry.
        if (unknown := [key for key in option if key not in labels]) and set(labels) - set(option):
            raise InputError(
                f"class_weight has {listing(unknown)}; the classes are {listing(labels)}."
            )
        factors = [float(option.get(label, 1)) for label in labels]
        if not any(factors):
            raise InputError("Every class_weight is zero.")
    else:
        check_choice("class_weight", option, ["balanced"])
        weights, target = rows.weights[:learned], rows.target[:learned]
        totals = [float(stable_sum(weights * (target == k))) for k in range(len(labels))]
        factors = [sum(totals) / len(labels) / total for total in totals]
    return rows.weights * rows.weights.new_tensor(factors)[rows.target.long()]
