"""What the networks cost on a GPU: memory beside its estimate, and waits."""

import gc

import numpy as np
import pytest

import torchml
from tests.gpu.simulation import counting

pytestmark = pytest.mark.simulated


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (torchml.MLPRegressor(), (2000, 300)),
        (torchml.MLPRegressor((256, 256)), (1000, 20)),
        (torchml.MLPRegressor(batch_size=1000), (20_000, 30)),
        (torchml.TabularNetRegressor(), (1000, 10)),
        (torchml.TabularNetRegressor((96, 96, 96), n_members=2), (2000, 60)),
        (torchml.TabularNetRegressor(32, n_members=4), (2000, 200)),
    ],
    ids=str,
)
def test_the_estimate_of_memory_is_near_the_peak(machine, random, model, shape):
    X, y = random.normal(size=shape), random.normal(size=shape[0])
    folds = [(np.arange(50, len(y)), np.arange(50))] * 3
    model.set_params(max_iter=1, device="cuda")
    gc.collect()
    machine.peak = before = machine.used[0]
    torchml.cross_validate(model, X, y, cv=folds)
    estimate = X.nbytes + len(folds) * (model._fit_bytes(*shape, 1) + model._fold_bytes(*shape))
    assert 1 / 1.5 < estimate / (machine.peak - before) < 1.5


def test_epochs_in_which_no_network_can_stop_wait_for_nothing(random):
    X, waits = random.normal(size=(60, 2)), []
    for epochs in (1, 11):
        with counting() as cost:
            model = torchml.MLPRegressor(2, max_iter=epochs, batch_size=60, early_stopping=True)
            assert model.set_params(device="cuda").fit(X, X[:, 0]).n_iter_ == epochs
        waits.append(cost.syncs)
    assert waits[0] == waits[1]
