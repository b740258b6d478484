import pytest
import torch

import torchml
from torchml.core import devices
from torchml.ops import cuda
from torchml.ops.cuda import self_check


@pytest.fixture(autouse=True)
def small_jobs_take_the_gpu(monkeypatch):
    monkeypatch.setattr(devices, "LEAST_VALUES", 0)
    monkeypatch.setattr(devices, "LEAST_WORK", 0)


@pytest.fixture(autouse=True)
def cards_are_tried():
    """So that no test counts that."""
    for index in range(devices.gpus().device_count()):
        devices.card_fault(index)


@pytest.fixture
def gpu():
    return torch.device(devices.GPU, 0)


@pytest.fixture
def self_checked(gpu):
    """The work of a first use is done, so that a test counts none of it."""
    for kind in (torchml.GradientBoostingRegressor, torchml.GradientBoostingClassifier):
        kind(n_estimators=1, device=gpu).fit([[0], [1]], [0, 1])
    assert not any(self_check.fault(gpu, op) for op in cuda.__all__)


@pytest.fixture
def machine():
    """The simulated GPUs, with whatever a test changes in them put back afterwards."""
    machine = devices.gpus()
    before, given_up = dict(vars(machine)), set(devices._given_up)
    devices.properties.cache_clear()
    yield machine
    vars(machine).clear()
    vars(machine).update(before)
    devices._given_up &= given_up
    devices.properties.cache_clear()
    devices.card_fault.cache_clear()
