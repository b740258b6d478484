"""``torchml vectors``: the vectors that a model learned for a column."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from torchml.cli.options import ModelFile, optional
from torchml.core.errors import printable


def vectors(
    model: ModelFile,
    column: Annotated[str, optional("COL", "A column of categories.")],
    nearest: Annotated[
        str | None, optional("LEVEL", "Write only the levels that are most like this one.")
    ] = None,
    count: Annotated[int, Option(metavar="N", min=1, help="How many of those.")] = 10,
    out: Annotated[
        Path | None, optional("FILE", "Write this .csv, .tsv or .parquet, not to standard output.")
    ] = None,
) -> None:
    """Write the vector that a model learned for each level of a column."""
    from torchml.cli.evaluating import load_auto_model
    from torchml.cli.output import model_file
    from torchml.cli.writing import check_table_output, write_table

    path = model_file(model)
    check_table_output(out, [path])
    fitted = load_auto_model(path, "cpu")
    found = fitted.vectors(column) if nearest is None else fitted.nearest(column, nearest, count)
    write_table([found.reset_index(allow_duplicates=True)], out)
    if out:
        sys.stderr.write(printable(f"Wrote {len(found):,} levels to {out}.\n"))
