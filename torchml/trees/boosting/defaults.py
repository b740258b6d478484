"""The settings that a booster takes where the user gives none.

They were chosen across the development tables of the arena and 16 other small ones.
"""

import math
from dataclasses import dataclass

# From so many rows on, time matters more than the last fraction of a percent.
_MANY_ROWS = 100_000
# A tree with a value for every class in each leaf does less for each class, so it needs more
# leaves, a higher rate, and a penalty that does not swamp the classes' small Hessians.
_SLOW_RATE, _MOST_RATE, _LEAST_L2 = 0.05, 0.1, 0.3
_LEAST_LEAVES, _LEAVES_PER_CUBE_ROOT = 16, 1.5  # 16 leaves up to 1,200 rows, and 32 for 10,000
# Few rows bear more chance in the cuts. With many rows or classes that mostly costs rounds.
_FEW_ROWS, _FEW_ROWS_RANDOM_STRENGTH, _RANDOM_STRENGTH = 5000, 8.0, 4.0


@dataclass(frozen=True)
class Defaults:
    """The value of each option that is left open."""

    learning_rate: float = 0.1
    max_depth: int | None = 7
    max_leaf_nodes: int | None = None
    random_strength: float = 0.0


# These win where the target is noisy, or close to a sum of each column's own effect.
_TINY_TREES = Defaults(0.08, max_depth=None, max_leaf_nodes=4, random_strength=_RANDOM_STRENGTH)


def defaults_for(finds_rounds: bool, rows: int, leaf_values: int) -> list[Defaults]:
    """The usual defaults, and then any others that trial fits should compare with them.

    Small, random trees score better but need more rounds, so they serve where those are found.
    ``leaf_values`` is the number of outputs in each leaf.
    """
    if not finds_rounds or rows >= _MANY_ROWS:
        return [Defaults()]
    more = math.sqrt(max(1, leaf_values / 2))
    leaves = max(_LEAST_LEAVES, _LEAVES_PER_CUBE_ROOT * rows ** (1 / 3))
    is_small = rows < _FEW_ROWS and leaf_values == 1
    usual = Defaults(
        learning_rate=min(_MOST_RATE, _SLOW_RATE * more),
        max_depth=None,
        max_leaf_nodes=round(leaves * more),
        random_strength=_FEW_ROWS_RANDOM_STRENGTH if is_small else _RANDOM_STRENGTH,
    )
    return [usual, _TINY_TREES] if leaf_values == 1 else [usual]


def default_l2(leaf_values: int) -> float:
    """The penalty of a leaf with so many values, in rows: 1 for up to three, and then less."""
    return min(1, max(_LEAST_L2, 3 / leaf_values))
