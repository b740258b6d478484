"""The emulator and the simulated device notice faults, and the product then falls back."""

import warnings

import pytest
import torch
from numpy.testing import assert_array_equal

import torchml
from tests.gpu import emulation, test_exports
from torchml.core.warnings import DeviceWarning
from torchml.linear.estimators import base as linear
from torchml.ops.cuda import driver, nvrtc, self_check

pytestmark = pytest.mark.simulated


@pytest.fixture
def use():
    before = driver.LIBRARY
    yield emulation.use
    emulation.use(before)


@pytest.mark.parametrize(
    ("op", "file", "old", "new"),
    [
        ("bin_values", "binning.cu", "1] < value", "1] <= value"),
        ("add_leaves", "prediction.cu", "!p.missing_left[node]", "false"),
        ("grow_trees", "histograms.cuh", "+ cell, -value)", "+ cell, plane < 2 ? -value : 0)"),
        ("exponentiate", "exponential.cuh", " - power * LN2_LOW", ""),
        ("add_leaves", "prediction.cu", "__syncthreads();\n      for (int i", "; for (int i"),
        (
            "grow_trees",
            "histograms.cuh",
            "value_of(h.gradients[cell])",
            "!first * value_of(h.gradients[cell])",
        ),
        (
            "grow_trees",
            "histograms.cuh",
            "value_of(h.gradients[cell])",
            "!origin * value_of(h.gradients[cell])",
        ),
        ("grow_trees", "partition.cuh", "+ k, gradient)", "+ k, blockIdx.x ? 0 : gradient)"),
        ("follow_paths", "paths.cu", "l2_of(q, column) * weight - ", ""),
    ],
    ids=[
        "a tie",
        "a missing value",
        "a sibling's sum",
        "a term",
        "a barrier",
        "a later tile",
        "a later group",
        "another block",
        "a penalty",
    ],
)
def test_emulation_catches_a_fault_in_a_kernel(gpu, use, op, file, old, new):
    use(emulation.build(emulation.edited(file, old, new), "" if "sync" in old else "serial"))
    assert self_check.fault(gpu, op) == f"{op} disagrees with its reference implementation"


@pytest.mark.parametrize(
    ("loss", "file", "old", "new"),
    [
        (
            "squared_error",
            "leaves.cuh",
            "r.pool[cell] = 0",
            "r.pool[cell] *= cell / r.cells % 3 == 2",
        ),
        ("absolute_error", "tallies.cuh", "if (tiles == 1) return true", "return true"),
    ],
    ids=["old histograms", "a leaf of several tiles"],
)
def test_rounds_that_disagree_give_way(use, houses, loss, file, old, new):
    use(emulation.build(emulation.edited(file, old, new), "serial"))
    assert_falls_back(houses, "FusedRounds disagrees", loss=loss)


def assert_falls_back(houses, reason, **options):
    def predictions(device):
        model = torchml.GradientBoostingRegressor(n_estimators=2, max_depth=2, device=device)
        return model.set_params(**options).fit(*houses).predict(houses[0])

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert_array_equal(predictions("cuda"), predictions("cpu"))
    (warning,) = caught
    assert "plain torch ops take its place" in str(warning.message)
    assert warning.category is DeviceWarning
    assert reason in str(warning.message)


def test_a_kernel_that_disagrees_gives_way_with_one_warning(use, houses):
    use(emulation.build(emulation.edited("binning.cu", "1] < value", "1] <= value"), "serial"))
    assert_falls_back(houses, "bin_values disagrees")


def test_a_kernel_that_does_not_compile_gives_way(use, houses, monkeypatch):
    def image(code, file, capability, others=nvrtc.image):
        faulty = emulation.edited("binning.cu", "int below", "x")
        return (emulation.COMPILE if file == "binning.cu" else others)(faulty, file, capability)

    use(driver.LIBRARY)
    monkeypatch.setattr(nvrtc, "image", image)
    assert_falls_back(houses, "binning.cu does not compile for sm_75")


def test_without_a_driver_the_plain_ops_run(use, houses):
    use("no-such-library")
    assert_falls_back(houses, "The CUDA driver cannot be loaded")


def test_without_a_compiler_the_plain_ops_run(use, houses, monkeypatch):
    use(driver.LIBRARY)
    nvrtc._library.cache_clear()
    monkeypatch.setattr(nvrtc, "image", emulation.COMPILE)
    monkeypatch.setattr(nvrtc, "candidates", lambda *_: ())
    assert_falls_back(houses, "NVRTC cannot be loaded")


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda raw: raw + torch.zeros(raw.shape), "on the same device"),
        (lambda raw: raw.new_tensor(raw.numpy()), "Can't convert"),
        (lambda raw: raw + torch.empty_like(raw), "Not equal"),
        (lambda raw: raw + 0 * (raw.long() @ raw.long().mT), "not implemented for integers"),
        (lambda raw: raw.to(torch.device(raw.device.type, 1)) + 0 * raw, "on the same device"),
    ],
    ids=["no device", "NumPy", "unwritten memory", "an integer product", "the other GPU"],
)
def test_the_simulated_device_catches_a_fault(gpu, houses, monkeypatch, fault, complaint):
    real = linear.raw_scores

    def faulty(features, *parameters):
        return (fault if features.device == gpu else torch.clone)(real(features, *parameters))

    monkeypatch.setattr(linear, "raw_scores", faulty)
    with pytest.raises(Exception, match=complaint):
        test_exports.test_estimators_on_a_raw_table(gpu, houses, "Ridge")
