"""Polars and Arrow frames and columns, which are worked on as those of pandas."""

from typing import Any


def is_foreign(values: Any) -> bool:
    return type(values).__module__.partition(".")[0] in ("polars", "pyarrow")


def as_pandas(values: Any) -> Any:
    """Convert a Polars or Arrow object to pandas. Anything else comes back as it is."""
    if not is_foreign(values):
        return values
    converted = _wrapped(values).to_pandas()
    if converted.ndim == 1:
        converted.name = converted.name or None  # there, a column without a name is called ""
    return converted


def foreign_rows(values: Any, rows: Any) -> Any:
    """Some rows, by position, in the same library."""
    return _wrapped(values)[rows].to_native()


def _wrapped(values: Any) -> Any:
    import narwhals
    import pyarrow as pa

    if isinstance(values, pa.RecordBatch):
        values = pa.Table.from_batches([values])
    elif isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    wrapped = narwhals.from_native(values, allow_series=True)
    return wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped
