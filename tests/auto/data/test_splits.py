import numpy as np
import pytest

from torchml.auto.data.splits import choose_splitter
from torchml.base.data.inputs import Target
from torchml.core.errors import InputError

ROWS = np.arange(300)
seeds = pytest.mark.parametrize("seed", range(5))


def splitter_for(classes=None, groups=None, time=None, seed=0):
    target = Target(ROWS) if classes is None else Target(classes, np.unique(classes))
    return choose_splitter(target, groups, time, seed)


def all_splits(splitter):
    train, test = splitter.hold_out(ROWS, 0.2)
    assert sorted([*train, *test]) == list(ROWS)
    assert 45 <= len(test) <= 75
    folds = splitter.folds(train, 5)
    scored = np.concatenate([held for _, held in folds])
    assert len(set(scored)) == len(scored)
    assert all(set(part) <= set(train) and len(part) for fold in folds for part in fold)
    return [(train, test), *folds]


@seeds
def test_classes_are_shared_evenly_and_a_lone_row_is_trained_on(seed):
    classes = np.random.default_rng(seed).permutation([0] * 249 + [1] * 50 + [2])
    splits = all_splits(splitter_for(classes, None, None, seed))
    assert [(classes[held] == 1).sum() for _, held in splits] == [10, 8, 8, 8, 8, 8]
    assert 2 in classes[splits[0][0]]


@seeds
def test_no_group_is_on_both_sides(seed):
    groups = np.random.default_rng(seed).integers(0, 30, 300).astype(str)
    for train, test in all_splits(splitter_for(None, groups, None, seed)):
        assert not set(groups[train]) & set(groups[test])


@seeds
def test_every_test_row_is_later_than_every_training_row(seed):
    times = np.datetime64("2024-01-01") + np.random.default_rng(seed).integers(0, 25, 300)
    for train, test in all_splits(splitter_for(None, None, times, seed)):
        assert times[train].max() < times[test].min()


def test_the_seed_alone_decides_a_shuffle():
    first, again, other = (all_splits(splitter_for(None, None, None, s))[0][1] for s in (1, 1, 2))
    assert list(first) == list(again) != list(other)


@pytest.mark.parametrize(
    ("groups", "time", "message"),
    [
        (ROWS % 3, None, "groups, too few for 5 folds"),
        (None, ROWS % 3, "3 different times"),
        (ROWS, ROWS, "not by both"),
        (np.where(ROWS == 7, np.nan, ROWS), None, "no value in row 7"),
        (None, ["spring"] * 300, "must hold dates or numbers"),
    ],
)
def test_a_split_that_cannot_be_made_is_explained(groups, time, message):
    with pytest.raises(InputError, match=message):
        splitter_for(None, groups, time, 0).folds(ROWS, 5)


@pytest.mark.parametrize("seed", range(12))
def test_grouped_splits_have_each_class_on_both_sides(seed):
    groups = np.random.default_rng(seed).integers(0, 30, 300)
    classes = (groups < 5).astype(int)
    splitter = splitter_for(classes, groups, None, seed)
    train, test = splitter.hold_out(ROWS, 0.2)
    for sides in [(train, test), *splitter.folds(train, 3)]:
        assert [set(classes[rows]) for rows in sides] == [{0, 1}, {0, 1}]
        assert not set(groups[sides[0]]) & set(groups[sides[1]])
