"""The migration from format 1, which stored every attribute of an estimator, to format 2.

It turns stored values into stored values, and imports no estimator. Each module here has a map
from a class's name in format 1 to a function that gives its counterpart in format 2.
"""

from typing import Any

from torchml.base.serialization.format_1 import auto, linear, models, preprocess, selection
from torchml.base.serialization.objects import StoredEstimator, StoredRecord, map_items

_CONVERTERS = {
    name: converter
    for module in (auto, linear, models, preprocess, selection)
    for name, converter in module.CONVERTERS.items()
}


def migrate(value: Any) -> Any:
    """``value`` in format 2. A converter gets an object whose parts are converted already."""
    if isinstance(value, StoredRecord):
        value = StoredRecord(value.name, migrate(value.fields))
    elif isinstance(value, StoredEstimator):
        value = StoredEstimator(value.name, migrate(value.params), migrate(value.attributes))
        if value.attributes.keys() <= {"_sklearn_output_config"}:  # it is not fitted
            return value
    else:
        return map_items(migrate, value)
    return _CONVERTERS[value.name](value) if value.name in _CONVERTERS else value
