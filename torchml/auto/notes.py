"""What goes into a summary: warnings as sentences, and numbers as JSON has them."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def as_json(value: Any) -> Any:
    """JSON has no NaN or infinity: a score becomes null, and ``C`` the text "inf"."""
    if isinstance(value, list):
        return list(map(as_json, value))
    if not isinstance(value, dict):
        return None if isinstance(value, float) and not math.isfinite(value) else value
    result = {key: as_json(item) for key, item in value.items()}
    if "params" in value:
        result["params"] = {k: "inf" if v == math.inf else v for k, v in value["params"].items()}
    return result


@contextmanager
def noting_warnings(notes: list[str]) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    notes += dict.fromkeys(str(w.message) for w in caught if issubclass(w.category, UserWarning))
