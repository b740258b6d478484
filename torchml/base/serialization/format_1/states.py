"""What the converters share."""

from collections.abc import Callable
from typing import Any

from torchml.base.serialization.objects import StoredEstimator, StoredRecord

Converters = dict[str, Callable[[Any], Any]]


def record(name: str, /, **fields: Any) -> StoredRecord:
    return StoredRecord(name, fields)


def public_fields(old: StoredEstimator, *names: str) -> dict[str, Any]:
    """Those of the fields ``names`` that ``old`` has as fitted attributes, with an underscore."""
    return {name: old.attributes[f"{name}_"] for name in names if f"{name}_" in old.attributes}


def with_state(old: StoredEstimator, name: str, /, **fields: Any) -> StoredEstimator:
    """``old`` with a state of the class ``name``: its columns and classes, and ``fields``."""
    inputs = {
        "schema": old.attributes.get("_schema"),
        "n_features_in": old.attributes.get("n_features_in_", 0),
        "classes": old.attributes.get("classes_"),
    }
    kept = {key: own for key, own in old.attributes.items() if key == "_sklearn_output_config"}
    return StoredEstimator(old.name, old.params, kept | {"state_": record(name, **inputs | fields)})
