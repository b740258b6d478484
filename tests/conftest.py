import os
from pathlib import Path

import numpy as np
import pytest
import torch

from torchml.base.engine import batching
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
def batches(monkeypatch):
    """The numbers of folds and of candidates in each batch that the engine fits."""
    shapes, start = [], batching.start_batch

    def recording(batch):
        shapes.append((len(batch.folds), len(batch.candidates)))
        return start(batch)

    monkeypatch.setattr(batching, "start_batch", recording)
    return shapes


@pytest.fixture
def threads():
    """Two threads, whatever the run has otherwise, and a function that sets another number."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield torch.set_num_threads
    torch.set_num_threads(before)


def pytest_addoption(parser):
    parser.addoption("--simulate", action="store_true", help="use a simulated GPU for CUDA")
    parser.addoption(
        "--sanitizer", default="", help="build its kernels as: address, thread or serial"
    )


def pytest_configure(config):
    if config.getoption("simulate"):
        from tests.gpu import emulation, simulation

        simulation.install()
        emulation.install(config.getoption("sanitizer"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("simulate"):
        leave_out_device_tests(config, items)
    if hasattr(config, "workerinput"):
        deal_long_tests_first(items, config.workerinput["workercount"])


def leave_out_device_tests(config, items):
    """They run in a process that ``test_without_a_gpu.py`` starts."""
    needs = {"simulated"} if torch.cuda.is_available() else {"simulated", "cuda"}
    left_out = {item for item in items if needs & {mark.name for mark in item.iter_markers()}}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def deal_long_tests_first(items, workers):
    """Each worker starts with an equal slice of ``items``, and then steals from another's end."""
    long = [item for item in items if item.get_closest_marker("long")]
    items[:] = [item for item in items if item not in long]
    total, start = len(items) + len(long), 0
    for worker in range(workers):
        items[start:start] = long[worker::workers]
        start += (total - start) // (workers - worker)
