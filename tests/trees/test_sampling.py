"""The rows that boosting holds out."""

import numpy as np
import pytest
import torch

from torchml.base.data.rows import Rows
from torchml.trees import sampling


@pytest.mark.parametrize("most_stratified", [10, 10**6])
def test_held_out_sets_are_disjoint_shares_that_spare_a_rare_class(monkeypatch, most_stratified):
    monkeypatch.setattr(sampling, "_MOST_STRATIFIED_ROWS", most_stratified)
    target = (torch.arange(20_000) % 2).double()
    target[777] = 2
    rows = Rows(target[:, None], None, target, torch.ones_like(target), classes=np.arange(3))
    sets = sampling.held_out(rows, 5, 0.2, 5)
    assert [len(held) for held in sets] == pytest.approx([4000] * 5, rel=0.05)
    every = torch.cat(sets)
    assert len(every.unique()) == len(every) and 777 not in every
