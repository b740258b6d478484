"""``torchml prepare``: write the table as ``fit`` would learn from it."""

from pathlib import Path

import pandas as pd

from torchml.auto.data.preprocessing import Preprocessor
from torchml.cli.config import Preparation, inputs
from torchml.cli.loading import Roles
from torchml.cli.output import files_of, open_log, show_warnings
from torchml.cli.writing import check_table_output, write_table
from torchml.core.errors import printable
from torchml.core.warnings import collecting
from torchml.preprocess.compose.table_encoder import TableEncoder
from torchml.table.sources import Source


def run_prepare(
    source: Source | str, roles: Roles, preparation: Preparation, one_hot: bool, out: Path | None
) -> None:
    log = open_log()
    check_table_output(out, files_of(source, preparation.config))
    loaded, options = preparation.load(source, roles, None, log)
    roles, X = loaded.roles, inputs(loaded, options["features"])
    encoder = TableEncoder(categorical=roles.categorical, device="cpu")
    preprocessor = Preprocessor(options["clean"], options["features"], encoder)
    with collecting(list(loaded.warnings)) as warnings:
        table, y = preprocessor.prepare(X, loaded.frame.get(roles.target), roles.time)
        if one_hot:
            encoder = preprocessor.encoder.set_params(encoders="native")
            table = encoder.set_output(transform="pandas").fit_transform(table)
    table = table if y is None else pd.concat([table, y], axis=1)
    for entry in preprocessor.log:
        log.print(printable(entry.message))
    show_warnings(warnings, log)
    write_table([table], out)
    if out:
        log.print(printable(f"Wrote {len(table):,} rows and {table.shape[1]:,} columns to {out}."))
