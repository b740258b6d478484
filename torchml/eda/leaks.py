"""Finding a column, or a few together, from which the target can be read off."""

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from torchml.core.random import draw

_MIN_ROWS = 30  # on fewer, anything fits by chance
_MIN_UNUSUAL = 10  # rows whose target is not the commonest; fewer are set apart by chance
_MIN_ROWS_TO_SEPARATE = 100  # of each class, since a few columns can often part fewer
# The size of the sample, which keeps the search to a fraction of a second.
_MIN_SAMPLE, _MAX_SAMPLE, _MAX_CELLS = 200, 4000, 2_000_000
_MAX_JOINT = 5  # columns in one leak
_MAX_SELECTED = 12  # by forward selection, which may pick a few wrong ones on the way
_ROWS_PER_SELECTED = 6  # so that the selected columns cannot fit the target by their number
_MAX_RULES = 12  # levels of a column that picks the rule by which another gives the target
_NEWTON_STEPS = 20  # separable classes never converge, but are parted long before this
# The share of the target's variation that a leak leaves unexplained.
_TOLERANCE_NUMBERS, _TOLERANCE_CLASSES, _TOLERANCE_JOINT = 0.01, 0.05, 0.001


def sample_for_leak_search(rows: np.ndarray, width: int) -> np.ndarray:
    """As many of ``rows`` as the search can afford, in a random order."""
    most = np.clip(_MAX_CELLS // width, _MIN_SAMPLE, _MAX_SAMPLE)
    return rows[np.argsort(draw(0, np.arange(len(rows))), kind="stable")[:most]]


def leaking_columns(
    values: np.ndarray,  # (N, D) numbers and level indices, the rows in a random order
    y: np.ndarray,  # (N,) numbers, or indices among ``classes``
    classes: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> list[list[int]]:
    """The indices of each set of columns that gives the target away."""
    if not _is_varied(y):
        return []
    # A column that only tells the group, or the time, is dealt with by the split.
    one_per_group = np.arange(len(y))
    if groups is not None:
        one_per_group = np.sort(np.unique(groups, return_index=True)[1])
    is_time_proxy: np.ndarray = np.zeros(values.shape[1], bool)
    if times is not None:
        timed = values[np.argsort(times)]  # compared, since infinities cannot be subtracted
        is_time_proxy = np.logical_or(
            (timed[1:] >= timed[:-1]).all(0), (timed[1:] <= timed[:-1]).all(0)
        )
    alone = (
        _single_column_leaks(values[one_per_group], y[one_per_group], bool(classes))
        & ~is_time_proxy
    )
    rest = np.flatnonzero(~alone)
    together = rest[_joint_leak(values[:, rest], y, classes)].tolist()
    found = [[index] for index in np.flatnonzero(alone).tolist()]
    found += [sorted(together)] * bool(together)
    if found or classes:
        return found
    rest = np.flatnonzero(~is_time_proxy)
    pair = rest[_conditional_leak(values[np.ix_(one_per_group, rest)], y[one_per_group])].tolist()
    return [sorted(pair)] * bool(pair)


def _is_varied(y: np.ndarray) -> bool:
    """Whether enough rows differ from the commonest target to tell a leak from chance."""
    most_common = np.unique(y, return_counts=True)[1].max()
    return len(y) >= _MIN_ROWS and len(y) - most_common >= _MIN_UNUSUAL


def _single_column_leaks(values: np.ndarray, y: np.ndarray, classify: bool) -> np.ndarray:
    """Whether rows that are neighbours in a column have the same target, or nearly."""
    if not _is_varied(y):
        return np.zeros(values.shape[1], bool)
    if not classify:
        return _roughness(values, rankdata(y)) <= _TOLERANCE_NUMBERS
    order = values.argsort(0, kind="stable")
    shares = np.unique(y, return_counts=True)[1] / len(y)
    changes = (np.diff(y[order], axis=0) != 0).sum(0) - (len(shares) - 1)
    return changes <= _TOLERANCE_CLASSES * (len(y) - len(shares)) * (1 - shares @ shares)


def _roughness(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each column, the share of the ranks' variance that is left between neighbours."""
    jumps = np.diff(ranks[values.argsort(0, kind="stable")], axis=0)
    return np.square(jumps).mean(0) / (2 * ranks.var())


def _conditional_leak(values: np.ndarray, y: np.ndarray) -> list[int]:
    """A column from which the target follows, by another rule for each level of a second."""
    if len(y) < _MIN_ROWS_TO_SEPARATE or not _is_varied(y) or not values.size:
        return []
    ranks, ascending = rankdata(y), np.sort(values, axis=0)
    sizes = 1 + (ascending[1:] > ascending[:-1]).sum(0)
    for index in np.argsort(_roughness(values, ranks))[:_MAX_JOINT]:
        order = values[:, index].argsort(kind="stable")
        for by in np.flatnonzero(sizes <= _MAX_RULES) if sizes[index] > _MAX_RULES else ():
            rows = order[values[order, by].argsort(kind="stable")]
            jumps = np.diff(ranks[rows])[values[rows[1:], by] == values[rows[:-1], by]]
            if len(jumps) > len(y) / 2 and np.mean(jumps**2) <= _TOLERANCE_JOINT * 2 * ranks.var():
                return [int(index), int(by)]
    return []


def _joint_leak(values: np.ndarray, y: np.ndarray, classes: int) -> list[int]:
    """A few columns of which the target is a weighted sum, a product, or a cut through a sum."""
    values = np.where(np.isfinite(values), values, np.nan)
    if classes:
        return _minimal_exact_fit(
            values, np.eye(classes)[y.astype(np.int64)], is_binary=classes == 2
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.where(values > 0, values, np.nan)[y > 0])
    return _minimal_exact_fit(values, y[:, None]) or _minimal_exact_fit(
        logs, np.log(y[y > 0, None])
    )


def _minimal_exact_fit(
    values: np.ndarray, targets: np.ndarray, is_binary: bool = False
) -> list[int]:
    """The fewest columns that fit ``targets`` exactly, by forward selection and then pruning."""
    if len(targets) < _MIN_ROWS or not _is_varied(_labels_of(targets)):
        return []
    chosen = _forward_selection(_standardised(values), _standardised(targets))
    is_whole = ~np.isnan(values[:, chosen]).any(1)
    if is_whole.mean() > 0.5 and _is_varied(_labels_of(targets[is_whole])):
        values, targets = values[is_whole], targets[is_whole]
    columns = dict(zip(chosen, _standardised(values[:, chosen]).T, strict=True))
    targets = _standardised(targets)

    def unexplained_by(indices: list[int]) -> float:
        features = np.column_stack([columns[index] for index in indices])
        left = _unexplained(features @ np.linalg.lstsq(features, targets, rcond=None)[0], targets)
        return min(left, _separation_error(features, targets[:, 1] > 0)) if is_binary else left

    if not chosen or unexplained_by(chosen) > _TOLERANCE_JOINT:
        return []
    while len(chosen) > 1:
        fewer = min(([p for p in chosen if p != out] for out in chosen), key=unexplained_by)
        if unexplained_by(fewer) > _TOLERANCE_JOINT:
            break
        chosen = fewer
    is_trivial = targets.shape[1] == 1 and len(np.unique(targets)) <= 2 * len(chosen) + 2
    return [] if is_trivial or len(chosen) > _MAX_JOINT else chosen


def _labels_of(targets: np.ndarray) -> np.ndarray:
    return targets.argmax(1) if targets.shape[1] > 1 else targets[:, 0]


def _standardised(values: np.ndarray) -> np.ndarray:
    """Scale columns to a mean of 0 and a length of 1, unless constant. NaN becomes the mean."""
    known, values = ~np.isnan(values), np.nan_to_num(values)
    values = values / np.abs(values).max(0).clip(1e-300)
    values = (values - values.sum(0) / known.sum(0).clip(1)) * known
    lengths = np.linalg.norm(values, axis=0)
    return values / np.where(lengths > 1e-12, lengths, np.inf)


def _forward_selection(values: np.ndarray, targets: np.ndarray) -> list[int]:
    """Forward selection. Each pick is projected out of ``values``, which are overwritten."""
    chosen: list[int] = []
    for _ in range(min(_MAX_SELECTED, values.shape[1], len(values) // _ROWS_PER_SELECTED)):
        sizes = np.einsum("nd,nd->d", values, values)
        gains = np.square(targets.T @ values).sum(0) / np.where(sizes > 1e-14, sizes, np.inf)
        if gains.max() < 1e-14:
            break
        chosen.append(best := int(gains.argmax()))
        values -= np.outer(values[:, best] / sizes[best], values[:, best] @ values)
    return chosen


def _unexplained(fit: np.ndarray, targets: np.ndarray) -> float:
    """The share of the targets' spread that ``fit`` leaves.

    It is the greater of that in all rows and in most: a few huge ones can hold nearly all variance.
    """
    errors, spreads = (
        np.abs(targets - guess).sum(1) for guess in (fit, np.median(targets, axis=0))
    )
    pairs = [(errors.mean(), spreads.mean()), tuple(np.quantile([errors, spreads], 0.9, axis=1))]
    return max((float(error / spread) ** 2 for error, spread in pairs if spread), default=1.0)


def _separation_error(features: np.ndarray, is_event: np.ndarray) -> float:
    """The share of the rarer class that a logistic regression's cut gets wrong."""
    rarer = min(is_event.sum(), (~is_event).sum())
    if rarer < _MIN_ROWS_TO_SEPARATE:
        return 1.0
    features = np.column_stack([features * len(features) ** 0.5, np.ones(len(features))])
    slopes = np.zeros(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        probabilities = expit(features @ slopes)
        curvature = features.T * (probabilities * (1 - probabilities)) @ features
        step = np.linalg.lstsq(curvature, features.T @ (is_event - probabilities), rcond=None)[0]
        slopes += step
        wrong = ((features @ slopes > 0) != is_event).sum()
        if not wrong or np.abs(step).max() < 0.01:
            break
    return float(wrong / rarer)
