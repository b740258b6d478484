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
