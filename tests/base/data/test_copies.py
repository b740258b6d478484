"""Copies are told from rows that are equal by chance."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from torchml.base.data.copies import find_copies
from torchml.base.data.groups import Groups
from torchml.core.sparse import Sparse

TARGETS = {
    "numbers": lambda random, rows: random.normal(size=rows),
    "two classes": lambda random, rows: random.integers(2, size=rows),
    "a rare class": lambda random, rows: random.random(rows) < 0.05,
}


def codes(X, y, form=torch.as_tensor):
    found = find_copies(form(torch.tensor(X, dtype=torch.float64)), y)
    return None if found is None else found.codes


@pytest.mark.parametrize("form", [torch.as_tensor, Sparse.of], ids=["dense", "sparse"])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("levels", [None, 20])
def test_each_row_stands_with_its_copies(levels, target, form, random):
    X = random.normal(size=(400, 2)) if levels is None else random.integers(levels, size=(400, 9))
    X = np.c_[X, np.where(random.random(400) < 0.5, np.nan, 0)]
    origin = np.r_[np.arange(400), random.integers(400, size=500)]
    assert_array_equal(codes(X[origin], TARGETS[target](random, 400)[origin], form), origin)


@pytest.mark.parametrize("rows", [60, 1200, 20_000])
@pytest.mark.parametrize("levels", [4, 10])
@pytest.mark.parametrize("target", ["two classes", "a rare class", "a price list", "grades"])
def test_a_table_of_three_categories_has_no_copies(target, levels, rows, random):
    X = random.integers(levels, size=(rows, 3))
    if target in TARGETS:
        y = TARGETS[target](random, rows)
    elif target == "grades":
        y = X[:, 0] // 2 + random.integers(3, size=rows)
    else:
        y = X @ random.normal(size=3)
    found = codes(X, y)
    assert found is None or len(set(found)) > 0.98 * rows


def test_many_columns_that_describe_one_category_make_no_copies(random):
    product = random.integers(50, size=2000)
    assert codes(random.normal(size=(50, 10))[product], random.integers(2, size=2000)) is None


def test_copies_among_few_categories_are_known_by_their_target(random):
    origin = np.tile(np.arange(400), 3)
    X, y = random.integers(4, size=(400, 3)), random.normal(size=400)
    assert_array_equal(codes(X[origin], y[origin]), origin)


@pytest.mark.parametrize(("target", "closed"), [("numbers", 60), ("two classes", 5)])
def test_a_case_with_an_outcome_of_its_own_is_no_set_of_copies(target, closed, random):
    X, y = random.integers(4, size=(600, 2)), 1 + TARGETS[target](random, 600)
    X[:closed], y[:closed] = (4, 0), 0
    assert codes(X, y) is None


def test_distinct_rows_have_no_groups(random):
    assert codes(np.eye(300), np.zeros(300)) is None
    assert codes(random.integers(1000, size=(5000, 4)), np.zeros(5000)) is None


@pytest.mark.parametrize("is_time", [False, True])
def test_folds_hold_whole_groups_and_about_equal_rows(is_time, random):
    groups = Groups(random.integers(100, size=2000), is_time)
    folds = groups.folds(7, 5)
    assert len(set(zip(groups.codes, folds, strict=True))) == 100
    assert np.bincount(folds) == pytest.approx([400] * 5, abs=30)
    assert (np.diff(folds[groups.codes.argsort()]) >= 0).all() == is_time
