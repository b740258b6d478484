"""Choosing whole groups of rows for a model to validate on."""

import numpy as np

from torchml.base.data.groups import Groups
from torchml.core.random import draw


def held_out_groups(
    groups: Groups, labels: np.ndarray, key: int, share: float, count: int
) -> list[np.ndarray]:
    """The rows of up to ``count`` disjoint validation sets, each about a ``share`` of all.

    ``labels`` (N,) are the class numbers, or zeros. A set takes its share of every class, and
    leaves some of each to train on. In time there is one set, the latest rows. The list is empty
    if no group can be spared.
    """
    codes, group, sizes = np.unique(groups.codes, return_inverse=True, return_counts=True)
    strata = np.zeros(len(codes), np.int64)
    if not groups.is_time:  # a group counts with the rarest class that it holds
        rarity = (-np.bincount(labels)).argsort(kind="stable").argsort()
        np.maximum.at(strata, group, rarity[labels])
    order = np.lexsort((-codes if groups.is_time else draw(key, codes), strata))
    totals, stratum = np.bincount(strata, sizes), strata[order]
    before = sizes[order].cumsum() - sizes[order] - (totals.cumsum() - totals)[stratum]
    sets = (before / (share * totals[stratum])).astype(np.int64)
    turn, last = order.argsort()[group], np.full(labels.max() + 1, -1)
    np.maximum.at(last, labels, turn)
    sets[last[last >= 0]] = sets[2 * sizes[order] > len(groups)] = count
    found = (np.flatnonzero(sets[turn] == n) for n in range(1 if groups.is_time else count))
    return [rows for rows in found if len(rows)]
