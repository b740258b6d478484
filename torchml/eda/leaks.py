"""Finding a column, or a few together, from which the target can be read off."""

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from torchml.core.random import draw

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 30, 4000, 2_000_000
_LEAST_UNUSUAL = 10  # rows whose target is not the commonest; fewer are set apart by chance
_LEAST_FOR_A_CUT = 100  # rows of each class, since a few columns can often part fewer
_MOST_TOGETHER, _MOST_TRIED, _NEWTON_STEPS = 5, 12, 20
# The share of the target's variation that a leak leaves unexplained.
_BY_ONE_FOR_NUMBERS, _BY_ONE_FOR_CLASSES, _BY_SEVERAL = 0.01, 0.05, 0.001


def sample_for_leak_search(rows: np.ndarray, width: int) -> np.ndarray:
    """As many of ``rows`` as the search can afford, in a random order."""
    most = np.clip(_MOST_CELLS // width, 200, _MOST_ROWS)
    return rows[np.argsort(draw(0, np.arange(len(rows))), kind="stable")[:most]]


def leaking_columns(
    values: np.ndarray,  # (N, D) numbers and level numbers, the rows in a random order
    y: np.ndarray,  # (N,) numbers, or places among ``classes``
    classes: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> list[list[int]]:
    """The places of each set of columns that gives the target away."""
    if not _is_varied(y):
        return []
    # A column that only tells the group, or the time, is dealt with by the split.
    apart = np.arange(len(y))
    if groups is not None:
        apart = np.sort(np.unique(groups, return_index=True)[1])
    is_clock: np.ndarray = np.zeros(values.shape[1], bool)
    if times is not None:
        timed = values[np.argsort(times)]  # compared, since infinities cannot be subtracted
        is_clock = np.logical_or((timed[1:] >= timed[:-1]).all(0), (timed[1:] <= timed[:-1]).all(0))
    alone = _each_alone(values[apart], y[apart], bool(classes)) & ~is_clock
    rest = np.flatnonzero(~alone)
    together = rest[_together(values[:, rest], y, classes)].tolist()
    found = [[place] for place in np.flatnonzero(alone).tolist()]
    found += [sorted(together)] * bool(together)
    if found or classes:
        return found
    rest = np.flatnonzero(~is_clock)
    pair = rest[_within_classes(values[np.ix_(apart, rest)], y[apart])].tolist()
    return [sorted(pair)] * bool(pair)


def _is_varied(y: np.ndarray) -> bool:
    commonest = np.unique(y, return_counts=True)[1].max()
    return len(y) >= _LEAST_ROWS and len(y) - commonest >= _LEAST_UNUSUAL


def _each_alone(values: np.ndarray, y: np.ndarray, classify: bool) -> np.ndarray:
    """Whether rows that are neighbours in a column have the same target, or nearly."""
    if not _is_varied(y):
        return np.zeros(values.shape[1], bool)
    if not classify:
        return _roughness(values, rankdata(y)) <= _BY_ONE_FOR_NUMBERS
    order = values.argsort(0, kind="stable")
    shares = np.unique(y, return_counts=True)[1] / len(y)
    changes = (np.diff(y[order], axis=0) != 0).sum(0) - (len(shares) - 1)
    return changes <= _BY_ONE_FOR_CLASSES * (len(y) - len(shares)) * (1 - shares @ shares)


def _roughness(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each column, the share of the ranks' variance that is left between neighbours."""
    jumps = np.diff(ranks[values.argsort(0, kind="stable")], axis=0)
    return np.square(jumps).mean(0) / (2 * ranks.var())


def _within_classes(values: np.ndarray, y: np.ndarray) -> list[int]:
    """A column from which the target follows, by another rule for each class of a second."""
    if len(y) < _LEAST_FOR_A_CUT or not _is_varied(y) or not values.size:
        return []
    ranks, rising = rankdata(y), np.sort(values, axis=0)
    sizes = 1 + (rising[1:] > rising[:-1]).sum(0)
    for place in np.argsort(_roughness(values, ranks))[:_MOST_TOGETHER]:
        order = values[:, place].argsort(kind="stable")
        for by in np.flatnonzero(sizes <= _MOST_TRIED) if sizes[place] > _MOST_TRIED else ():
            rows = order[values[order, by].argsort(kind="stable")]
            jumps = np.diff(ranks[rows])[values[rows[1:], by] == values[rows[:-1], by]]
            if len(jumps) > len(y) / 2 and np.mean(jumps**2) <= _BY_SEVERAL * 2 * ranks.var():
                return [int(place), int(by)]
    return []


def _together(values: np.ndarray, y: np.ndarray, classes: int) -> list[int]:
    """A few columns of which the target is a weighted sum, a product, or a cut through a sum."""
    values = np.where(np.isfinite(values), values, np.nan)
    if classes:
        return _fewest(values, np.eye(classes)[y.astype(np.int64)], is_cut=classes == 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.where(values > 0, values, np.nan)[y > 0])
    return _fewest(values, y[:, None]) or _fewest(logs, np.log(y[y > 0, None]))


def _fewest(values: np.ndarray, wanted: np.ndarray, is_cut: bool = False) -> list[int]:
    """Adds the columns that help most, and then drops all that an exact fit does not need."""
    if len(wanted) < _LEAST_ROWS or not _is_varied(_key(wanted)):
        return []
    chosen = _most_helpful(_standardised(values), _standardised(wanted))
    is_whole = ~np.isnan(values[:, chosen]).any(1)
    if is_whole.mean() > 0.5 and _is_varied(_key(wanted[is_whole])):
        values, wanted = values[is_whole], wanted[is_whole]
    columns = dict(zip(chosen, _standardised(values[:, chosen]).T, strict=True))
    wanted = _standardised(wanted)

    def left_by(places: list[int]) -> float:
        features = np.column_stack([columns[place] for place in places])
        left = _unexplained(features @ np.linalg.lstsq(features, wanted, rcond=None)[0], wanted)
        return min(left, _misplaced(features, wanted[:, 1] > 0)) if is_cut else left

    if not chosen or left_by(chosen) > _BY_SEVERAL:
        return []
    while len(chosen) > 1:
        fewer = min(([p for p in chosen if p != out] for out in chosen), key=left_by)
        if left_by(fewer) > _BY_SEVERAL:
            break
        chosen = fewer
    is_trivial = wanted.shape[1] == 1 and len(np.unique(wanted)) <= 2 * len(chosen) + 2
    return [] if is_trivial or len(chosen) > _MOST_TOGETHER else chosen


def _key(wanted: np.ndarray) -> np.ndarray:
    return wanted.argmax(1) if wanted.shape[1] > 1 else wanted[:, 0]


def _standardised(values: np.ndarray) -> np.ndarray:
    """Columns with a mean of 0 and a length of 1, or of zeros. A gap becomes the mean."""
    known, values = ~np.isnan(values), np.nan_to_num(values)
    values = values / np.abs(values).max(0).clip(1e-300)
    values = (values - values.sum(0) / known.sum(0).clip(1)) * known
    lengths = np.linalg.norm(values, axis=0)
    return values / np.where(lengths > 1e-12, lengths, np.inf)


def _most_helpful(values: np.ndarray, wanted: np.ndarray) -> list[int]:
    """Forward selection. Each pick is projected out of ``values``, which are overwritten."""
    chosen: list[int] = []
    for _ in range(min(_MOST_TRIED, values.shape[1], len(values) // 6)):
        sizes = np.einsum("nd,nd->d", values, values)
        gains = np.square(wanted.T @ values).sum(0) / np.where(sizes > 1e-14, sizes, np.inf)
        if gains.max() < 1e-14:
            break
        chosen.append(best := int(gains.argmax()))
        values -= np.outer(values[:, best] / sizes[best], values[:, best] @ values)
    return chosen


def _unexplained(fit: np.ndarray, wanted: np.ndarray) -> float:
    """For all rows or for most, whichever is more: a few huge ones can hold nearly all variance."""
    errors, spreads = (np.abs(wanted - own).sum(1) for own in (fit, np.median(wanted, axis=0)))
    pairs = [(errors.mean(), spreads.mean()), tuple(np.quantile([errors, spreads], 0.9, axis=1))]
    return max((float(error / spread) ** 2 for error, spread in pairs if spread), default=1.0)


def _misplaced(features: np.ndarray, is_event: np.ndarray) -> float:
    """The share of the rarer class that a logistic regression's cut gets wrong."""
    rarer = min(is_event.sum(), (~is_event).sum())
    if rarer < _LEAST_FOR_A_CUT:
        return 1.0
    features = np.column_stack([features * len(features) ** 0.5, np.ones(len(features))])
    slopes = np.zeros(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = expit(features @ slopes)
        curvature = features.T * (chances * (1 - chances)) @ features
        step = np.linalg.lstsq(curvature, features.T @ (is_event - chances), rcond=None)[0]
        slopes += step
        wrong = ((features @ slopes > 0) != is_event).sum()
        if not wrong or np.abs(step).max() < 0.01:
            break
    return float(wrong / rarer)
