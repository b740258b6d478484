"""Processes that share the rows grow, bit for bit, the trees of one process that has them all."""

import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import torch

from tests.trees.shared_fits import OWN_SHARE, REFUSALS, VERSIONS, cases

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[2, 3])
def found(request, tmp_path_factory):
    """What each process found."""
    count, folder = request.param, tmp_path_factory.mktemp("shares")
    command, root = [sys.executable, "-m", "tests.trees.shared_fits"], Path(__file__).parents[2]
    started = [
        subprocess.Popen([*command, str(rank), str(count), folder], cwd=root)
        for rank in range(count)
    ]
    assert [process.wait() for process in started] == [0] * count
    return [pickle.loads((folder / str(rank)).read_bytes()) for rank in range(count)]


@cache
def alone(name):
    return cases("fused")[name](device=torch.device("cpu"))


@pytest.mark.parametrize(
    ("version", "name"),
    [(v, name) for v in VERSIONS for name in cases(v) if name not in REFUSALS | OWN_SHARE],
)
def test_shares_give_the_trees_of_all_rows(found, version, name):
    for results in found:
        torch.testing.assert_close(results[version, name], alone(name), rtol=0, atol=0)


@pytest.mark.parametrize("message", REFUSALS)
def test_every_process_refuses_alike(found, message):
    assert all(message in results["fused", message] for results in found)


def test_a_share_knows_the_class_and_the_category_that_only_the_others_hold(found):
    (held_classes, held_levels), (classes, levels) = found[0]["fused", "own and learned"]
    assert held_classes == [0, 1, 2] and classes == 4
    assert held_levels == [0, 1, 2, 3, 4] and levels == [0, 1, 2, 3, 4, 5]
