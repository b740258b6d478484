"""The core tests, with older libraries put in front of this environment's."""

import os
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.release.test_installing import ROOT, pip, run

COLAB = {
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
    "tests/base/serialization/test_model_file.py",
    "tests/base/estimators/test_tables.py",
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
# The main job, and what reads and writes files.
MAIN_JOB = ["README.md", "tests/table", "tests/cli/test_commands.py", "torchml/base"]
MAIN_JOB += ["tests/base/engine/test_workers.py"]
MAIN = """
import sys, pytest
from importlib.metadata import version
from packaging.version import Version
for name, wanted in {versions}.items():
    assert Version(version(name)) == Version(wanted), name
sys.exit(pytest.main())
"""


def floors():
    """The lowest version allowed of each dependency. Torch is too large to fetch again."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    return {
        required.name: next(own.version for own in required.specifier if own.operator == ">=")
        for required in map(Requirement, project["dependencies"])
        if required.name != "torch"
    }


def run_with(versions, tests, folder):
    """pip picks what those versions need beside them, and fails if they conflict."""
    pinned = [f"{name}=={version}" for name, version in versions.items()]
    pip("install", "--no-compile", "--only-binary=:all:", "--target", folder, *pinned)
    apart = {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "kernels")}
    options = "-q", "--tb=short", "-pno:cacheprovider", "-m", "not slow"
    script = MAIN.format(versions=versions)
    run(sys.executable, "-c", script, *options, *tests, cwd=ROOT, env=os.environ | apart)


def test_the_core_tests_exist():
    assert [path for path in CORE + MAIN_JOB if not (ROOT / path).exists()] == []


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="these versions end at Python 3.13")
def test_the_core_tests_pass_with_colab_s_versions(tmp_path):
    run_with(COLAB, CORE, tmp_path)


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="these versions end at Python 3.12")
def test_the_main_job_runs_with_the_lowest_versions_allowed(tmp_path):
    run_with(floors(), MAIN_JOB, tmp_path)
