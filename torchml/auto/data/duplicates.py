"""Finding duplicate rows on both sides of a split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from torchml.auto.data.table import LabeledTable
from torchml.base.engine import Split
from torchml.core.tensors import to_numpy
from torchml.core.warnings import LeakageWarning, warn
from torchml.preprocess.cleaning.duplicates import row_keys


def warn_of_duplicates(
    table: LabeledTable, folds: Sequence[Split], test: Split | LabeledTable | None = None
) -> None:
    """Warn if held-out rows repeat training rows. ``test`` is a split, or rows from elsewhere."""
    frames = [_with_target(table)]
    if isinstance(test, LabeledTable):
        frames.append(_with_target(test))
        test = Split(np.arange(len(table)), len(table) + np.arange(len(test)))
    keys, distinct = pd.factorize(row_keys(pd.concat(frames)))
    if len(distinct) == len(keys):
        return

    def repeated(split: Split) -> int:
        is_trained_on = np.bincount(keys[split.train], minlength=len(distinct)) > 0
        return int(is_trained_on[keys[split.test]].sum())

    counts = {"test rows": repeated(test) if test else 0}
    counts["held-out rows in the folds"] = sum(map(repeated, folds))
    if found := "; ".join(f"{side}: {count:,}" for side, count in counts.items() if count):
        warn(
            f"Duplicate rows sit on both sides of a split ({found}), which can flatter the scores. "
            "If they are copies and not separate cases, drop them (--drop-duplicates in fit or "
            "prepare, with --drop for any ID that tells them apart).",
            LeakageWarning,
        )


def _with_target(table: LabeledTable) -> pd.DataFrame:
    X = pd.DataFrame(table.X if isinstance(table.X, pd.DataFrame) else to_numpy(table.X))
    X = X.set_axis(range(X.shape[1]), axis=1).reset_index(drop=True)
    return pd.concat([table.y.reset_index(drop=True).rename(-1), X], axis=1)
