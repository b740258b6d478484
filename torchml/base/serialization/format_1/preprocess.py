"""Encoders, scalers, cleaning and features, from format 1 to format 2."""

from typing import Any

from torchml.base.serialization.format_1.states import Converters, record, with_state
from torchml.base.serialization.objects import StoredEstimator, StoredRecord


def _frame_step(old: StoredEstimator, name: str, /, **fields: Any) -> StoredEstimator:
    own = old.attributes
    return with_state(
        old,
        name,
        optional=own["_optional"],
        input_names=tuple(own["_names"]) if "feature_names_in_" in own else None,
        fitted_on_frame=own["_takes_frames"],
        log=tuple(record("LogEntry", **entry) for entry in own["_entries"]),
        **fields,
    )


def _cleaner(old: StoredEstimator) -> StoredEstimator:
    own = old.attributes
    return _frame_step(
        old,
        "CleanerState",
        category_maps=own["_respellings"],
        placeholders=own["_placeholders"],
        ranges={
            name: record("ValueRange", low=low, high=high)
            for name, (low, high) in own["_ranges"].items()
        },
        kept_rows=own.get("kept_rows_"),
    )


def _category_map(old: StoredRecord) -> StoredRecord:
    fields = dict(old.fields)
    return record("CategoryMap", ignores_spelling=fields.pop("is_loose"), **fields)


def _feature_builder(old: StoredEstimator) -> StoredEstimator:
    own = old.attributes
    return _frame_step(
        old,
        "FeatureBuilderState",
        periods=tuple(own["_periods"]),
        lags=own["_lags"],
        formulas={name: _expression(term) for name, term in own["_terms"].items()},
        pools=own["_pools"],
        kept=tuple(own["_kept"]),
        added=tuple(own["_new"]),
    )


def _expression(term: tuple[Any, ...]) -> StoredRecord:
    match term:
        case ("number", value):
            return record("Constant", value=value)
        case ("column", name, kind):
            return record("ColumnValue", column=name, kind=kind)
        case ("missing", name):
            return record("IsMissing", column=name)
        case ("among", name, levels, *excluded):
            return record("IsIn", column=name, levels=tuple(levels), excluded=tuple(excluded))
        case ("not", operand):
            return record("Not", operand=_expression(operand))
    sign, left, right = term
    return record(
        "BinaryOperation", operator=sign, left=_expression(left), right=_expression(right)
    )


def _lags(old: StoredRecord) -> StoredRecord:
    own = old.fields
    features = tuple(
        record("LagFeature", column=column, kind=kind, length=length)
        for column, kind, length in own["steps"]
    )
    history = record("LagHistory", **own["history"])
    return record(
        "Lags", features=features, time=own["time"], series=own["series"], history=history
    )


CONVERTERS: Converters = {
    "FeatureBuilder": _feature_builder,
    "Lags": _lags,
    "Respelling": _category_map,
    "TableCleaner": _cleaner,
}
