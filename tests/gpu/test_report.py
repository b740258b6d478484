"""A run on a device leaves the evidence that it leaves on the CPU."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torchml
from torchml.core.devices import resolve_device
from torchml.core.tensors import to_tensor

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("kind", ["frame", "tensor"])
def test_the_evidence_is_the_same_as_on_the_cpu(houses, kind):
    X, y = houses
    if kind == "tensor":
        X, y = torch.tensor(X.select_dtypes("number").fillna(0).to_numpy()), y > y.median()
    found = {}
    for device in ("cpu", "cuda"):
        rows = to_tensor(X, resolve_device(device)) if kind == "tensor" else X
        model = torchml.AutoModel(models=["lasso"], folds=2, device=device).fit(rows, y)
        found[device] = model.state_.evidence
        assert found[device].skipped == {}
    assert isinstance(found["cuda"].path.coefficients, np.ndarray)
    assert found["cuda"].columns.names[0] == found["cpu"].columns.names[0]
    assert_allclose(*(own.columns.importances[0] for own in found.values()), atol=0.01)
