"""A tree as indented rules."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch

from torchml.core.errors import printable
from torchml.ops.layout import Forest, Levels
from torchml.table.schema import Column

_MOST_NAMED = 12  # levels in one rule, which then still fits a line or two


def value_name(column: Column, value: float) -> Any:
    """The category, date or number that the trees read as ``value``."""
    if column.kind == "category":
        return column.levels[int(value)]
    return pd.Timestamp(round(value), unit="s") if column.kind == "date" else value


def tree_as_text(
    forest: Forest,
    tree: int,
    columns: Sequence[Column],
    levels: Sequence[Levels],
    max_depth: int | None,
) -> str:
    """One line for each node down to ``max_depth``, indented by its depth."""
    root, lines = int(forest.starts[tree]), []
    by_column = {level.column: level for level in levels}
    waiting = [(root, 0, "all rows")]
    while waiting:
        node, depth, rule = waiting.pop()
        feature = int(forest.feature[node])
        if feature < 0 or depth == max_depth:
            count = int(forest.count[node])
            values = ", ".join(f"{value:.6g}" for value in forest.value[node].tolist())
            rule += f": {'...' if feature >= 0 else values} ({count:,} row{'s' * (count > 1)})"
        else:
            rules = _rules(forest, node, columns[feature], by_column.get(feature))
            left = root + int(forest.left[node])
            waiting += [(left + side, depth + 1, rules[side]) for side in (1, 0)]
        if depth or feature < 0:
            lines.append("    " * (depth - 1) + rule)
    return printable("\n".join(lines))


def _rules(forest: Forest, node: int, column: Column, levels: Levels | None) -> list[str]:
    """The rule that sends a row left at ``node``, and the one that sends it right."""
    missing_side, threshold = int(not forest.missing_left[node]), float(forest.threshold[node])
    if levels is not None:
        numbers = torch.nn.functional.pad(levels.numbers, (0, 1), value=levels.other)
        right = forest.goes_right(forest.starts.new_tensor([node]), numbers.to(forest.value)).cpu()
        missing_side = int(right[-1])
        values = levels.values.cpu()[right[:-1] != right[-1]].tolist()
        names = [_text(value_name(column, value)) for value in values[:_MOST_NAMED]]
        names += [f"and {len(values) - _MOST_NAMED:,} more"] * (len(values) > _MOST_NAMED)
        rules = [f"{column.name} {verb} {{{', '.join(names)}}}" for verb in ("in", "not in")]
        rules = rules if missing_side else rules[::-1]
    elif threshold == torch.inf:
        return [f"{column.name} is present", f"{column.name} is missing"]
    else:
        rules = [
            f"{column.name} {sign} {_text(value_name(column, threshold))}" for sign in ("<=", ">")
        ]
    rules[missing_side] += " or missing"
    return rules


def _text(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
