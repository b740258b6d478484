"""The model families. To add one, subclass ``Family`` in one of these files and register it.

The command line's help lists them, so models are named as ``torchml.Ridge``, which loads on use.
"""

# Importing a file registers its families, and the simplest come first.
from torchml.auto.search.families import linear, neighbors, trees  # noqa: F401

# isort: split
from torchml.auto.search.families import networks  # noqa: F401
from torchml.auto.search.families.registry import (
    BASELINE,
    FAMILIES,
    default_families,
    named_families,
    register,
)

__all__ = ["BASELINE", "FAMILIES", "default_families", "named_families", "register"]
