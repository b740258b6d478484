"""Finding rows that sit on both sides of a split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from torchml.auto.data.table import Sample
from torchml.base.problem import Split
from torchml.core.tensors import to_numpy
from torchml.preprocess.cleaning.duplicates import row_keys


def note_repeats(
    notes: list[str], sample: Sample, folds: Sequence[Split], held: Split | Sample | None = None
) -> None:
    """``held`` is the split that set the test rows aside, or test rows from elsewhere."""
    tables = [_whole(sample)]
    if isinstance(held, Sample):
        tables.append(_whole(held))
        rows = np.arange(len(sample.y) + len(held.y))
        held = rows[: len(sample.y)], rows[len(sample.y) :]
    keys, distinct = pd.factorize(row_keys(pd.concat(tables)))
    if len(distinct) == len(keys):
        return

    def crossing(split: Split) -> int:
        return int((np.bincount(keys[split[0]], minlength=len(distinct))[keys[split[1]]] > 0).sum())

    counts = {"test rows": crossing(held) if held else 0}
    counts["held-out rows in the folds"] = sum(map(crossing, folds))
    if found := "; ".join(f"{side}: {count:,}" for side, count in counts.items() if count):
        notes.append(
            f"Duplicate rows sit on both sides of a split ({found}), which can flatter the scores. "
            "If they are copies and not separate cases, drop them (--drop-duplicates in fit or "
            "prepare, with --drop for any ID that tells them apart)."
        )


def _whole(sample: Sample) -> pd.DataFrame:
    X = pd.DataFrame(sample.X if isinstance(sample.X, pd.DataFrame) else to_numpy(sample.X))
    X = X.set_axis(range(X.shape[1]), axis=1).reset_index(drop=True)
    return pd.concat([sample.y.reset_index(drop=True).rename(-1), X], axis=1)
