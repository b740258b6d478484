"""Finding a column, or a few together, from which the target can be read off."""

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from torchml.auto.setting import Setting
from torchml.base.inputs import take
from torchml.base.resident import Resident
from torchml.core.devices import CPU
from torchml.core.random import draw
from torchml.core.tensors import to_numpy

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 30, 4000, 2_000_000
_LEAST_UNUSUAL = 10  # rows whose target is not the commonest; fewer are set apart by chance
_LEAST_FOR_A_CUT = 100  # rows of each class, since a few columns can often part fewer
_MOST_TOGETHER, _MOST_TRIED, _NEWTON_STEPS = 5, 12, 20
# The share of the target's variation that a leak leaves unexplained.
_BY_ONE_FOR_NUMBERS, _BY_ONE_FOR_CLASSES, _BY_SEVERAL = 0.01, 0.05, 0.001


def find_leaks(setting: Setting, categorical: list[int]) -> list[list[str]]:
    """Sets of columns that give the target away, judged on some of the training rows."""
    sample, target, train = setting.posed.sample, setting.posed.target, setting.train
    most = np.clip(_MOST_CELLS // sample.X.shape[1], 200, _MOST_ROWS)
    rows = train[np.argsort(draw(0, np.arange(len(train))), kind="stable")[:most]]
    table = Resident.of(take(sample.X, rows), CPU, categorical)
    values, y = to_numpy(table.values).astype(np.float64), target.values[rows]
    if not _is_varied(y):
        return []
    # A column that only tells the group, or the time, is dealt with by the split.
    apart = np.arange(len(rows))
    if sample.groups is not None:
        apart = np.sort(np.unique(setting.rule.keys[rows], return_index=True)[1])
    alone = _each_alone(values[apart], y[apart], bool(target.class_count))
    if sample.time is not None:
        steps = np.diff(values[np.argsort(setting.rule.keys[rows])], axis=0)
        alone &= ~((steps >= 0).all(0) | (steps <= 0).all(0))
    rest = np.flatnonzero(~alone)
    together = rest[_together(values[:, rest], y, target.class_count)].tolist()
    found = [[place] for place in np.flatnonzero(alone)] + [sorted(together)] * bool(together)
    return [[table.columns[place].name for place in places] for places in found]


def _is_varied(y: np.ndarray) -> bool:
    commonest = np.unique(y, return_counts=True)[1].max()
    return len(y) >= _LEAST_ROWS and len(y) - commonest >= _LEAST_UNUSUAL


def _each_alone(values: np.ndarray, y: np.ndarray, classify: bool) -> np.ndarray:
    """Whether rows that are neighbours in a column have the same target, or nearly."""
    if not _is_varied(y):
        return np.zeros(values.shape[1], bool)
    order = values.argsort(0, kind="stable")
    if not classify:
        ranks = rankdata(y)
        jumps = np.square(np.diff(ranks[order], axis=0)).mean(0)
        return jumps <= _BY_ONE_FOR_NUMBERS * 2 * ranks.var()
    shares = np.unique(y, return_counts=True)[1] / len(y)
    changes = (np.diff(y[order], axis=0) != 0).sum(0) - (len(shares) - 1)
    return changes <= _BY_ONE_FOR_CLASSES * (len(y) - len(shares)) * (1 - shares @ shares)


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
