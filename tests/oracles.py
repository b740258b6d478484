"""The oldest scikit-learn that torchml supports cannot serve as the oracle of every test."""

import pytest


def needs_scikit_learn(version):
    """Skip the rest of the test if the oracle is older than the feature that it compares."""
    pytest.importorskip("sklearn", minversion=version)
