"""``torchml prepare``: write the table as ``fit`` would learn from it."""

import io
from pathlib import Path

import pandas as pd

from torchml.auto.data.preprocessing import Preparation
from torchml.cli.config import Steps, inputs
from torchml.cli.loading import Roles
from torchml.cli.output import deliver, files_of, open_log
from torchml.core.errors import InputError, printable
from torchml.core.files import check_writable
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.report.spreadsheets import csv_parts
from torchml.table.sources import Source


def run_prepare(
    source: Source | str, roles: Roles, steps: Steps, one_hot: bool, out: Path | None
) -> None:
    log = open_log()
    if out and out.suffix.lower() not in (".csv", ".parquet", ".txt", ""):
        raise InputError(f"--out writes .csv or .parquet, not {out.suffix}.")
    check_writable([out] if out else [], files_of(source, steps.config))
    loaded, options = steps.load(source, roles, None, log)
    roles, notes, X = loaded.roles, list(loaded.notes), inputs(loaded, options["features"])
    y = loaded.frame.get(roles.target)
    encoder = TableEncoder(categorical=roles.categorical, device="cpu")
    preparation = Preparation(options["clean"], options["features"], encoder, notes)
    cells = preparation.clean_frame(X, y, roles.time)
    kept = preparation.cleaner.kept_rows_
    if y is not None:
        y = preparation.target(y, cells)
        if lacking := (kept & y.isna()).sum():
            notes.append(f"Left out rows with no target: {lacking:,}.")
        kept = kept & y.notna().to_numpy()
        y = y[kept]
    if not kept.any():
        raise InputError("No row has a target.")
    rows = pd.DataFrame({name: cells[name] for name in X.columns})[kept]
    table = preparation.build_frame(rows, y, slice(None))
    if one_hot:
        encoder = preparation.encoder.set_params(encoders="native").set_output(transform="pandas")
        table = encoder.fit_transform(table)
    if y is not None:
        table = pd.concat([table, y], axis=1)
    for entry in preparation.log:
        log.print(printable(entry["message"]))
    for note in notes:
        log.print(printable(f"Warning: {note}"), style="yellow")
    is_parquet = out is not None and out.suffix.lower() == ".parquet"
    deliver([_parquet(table)] if is_parquet else csv_parts(table), out)
    if out:
        log.print(printable(f"Wrote {len(table):,} rows and {table.shape[1]:,} columns to {out}."))


def _parquet(table: pd.DataFrame) -> bytes:
    file = io.BytesIO()
    table.to_parquet(file, index=False)
    return file.getvalue()
