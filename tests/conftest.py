import os
from pathlib import Path

import numpy as np
import pytest
import torch

from torchml.table.examples import generate_houses


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TORCHML_DATA"):
        pytest.skip("TORCHML_DATA does not name the folder of real data files")
    return Path(os.environ["TORCHML_DATA"]).resolve()


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def houses():
    X = generate_houses(240).dropna(subset="price")
    return X, X.pop("price")


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def pytest_addoption(parser):
    parser.addoption("--simulate", action="store_true", help="use a simulated GPU for CUDA")
    parser.addoption("--sanitizer", default="", help="build its kernels with: address or thread")


def pytest_configure(config):
    if config.getoption("simulate"):
        from tests.gpu import emulation, simulation

        simulation.install()
        emulation.install(config.getoption("sanitizer"))


def pytest_collection_modifyitems(config, items):
    """Tests that need a device run in a process that ``test_without_a_gpu.py`` starts."""
    if config.getoption("simulate"):
        return
    needs = {"simulated"} if torch.cuda.is_available() else {"simulated", "cuda"}
    left_out = [item for item in items if needs & {mark.name for mark in item.iter_markers()}]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
