import pytest
import torch

from torchml.core import devices


@pytest.fixture(autouse=True)
def small_jobs_take_the_gpu(monkeypatch):
    monkeypatch.setattr(devices, "LEAST_VALUES", 0)
    monkeypatch.setattr(devices, "LEAST_WORK", 0)


@pytest.fixture
def gpu():
    return torch.device(devices.GPU, 0)


@pytest.fixture
def machine():
    """The simulated GPUs, with whatever a test changes in them put back afterwards."""
    before = dict(vars(devices.gpus()))
    devices.properties.cache_clear()
    yield devices.gpus()
    vars(devices.gpus()).clear()
    vars(devices.gpus()).update(before)
    devices.properties.cache_clear()
