"""The core tests, with the older libraries that Colab has put in front of this environment's."""

import os
import sys

import pytest

from tests.release.test_installing import ROOT, pip, run

VERSIONS = {
    "numpy": "2.1.3",
    "pandas": "2.2.3",
    "scikit-learn": "1.6.1",
    "numba": "0.61.2",
    "llvmlite": "0.44.0",
    "scipy": "1.16.3",
    "pyarrow": "18.1.0",
    "matplotlib": "3.10.0",
}
# The docstrings' examples reach every model; the rest lean hardest on pandas and scikit-learn.
CORE = [
    "torchml",
    "tests/table",
    "tests/eda",
    "tests/base/test_modelfile.py",
    "tests/base/test_tables.py",
    "tests/preprocess/cleaning",
    "tests/preprocess/features",
    "tests/preprocess/compose",
    "tests/selection/test_search.py",
    "tests/selection/test_validation.py",
    "tests/cli/test_commands.py",
    "tests/cli/test_exploring.py",
    "tests/cli/test_preparing.py",
    "tests/release/test_promises.py",
]
MAIN = f"""
import sys, pytest
from importlib.metadata import version
assert {{name: version(name) for name in {list(VERSIONS)}}} == {VERSIONS}
sys.exit(pytest.main())
"""


def test_the_core_tests_exist():
    assert [path for path in CORE if not (ROOT / path).exists()] == []


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="these versions end at Python 3.13")
def test_the_core_tests_pass_with_colab_s_versions(tmp_path):
    pinned = [f"{name}=={version}" for name, version in VERSIONS.items()]
    pip("install", "--no-deps", "--no-compile", "--target", tmp_path, *pinned, "pytz", "tzdata")
    apart = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    options = "-q", "--tb=short", "-pno:cacheprovider", "-m", "not slow"
    run(sys.executable, "-c", MAIN, *options, *CORE, cwd=ROOT, env=os.environ | apart)
