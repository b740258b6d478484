"""The kernels compile with real NVRTC, through the product's own loader."""

import sys

import pytest

from tests.gpu.emulation import edited
from torchml.ops import layout, rounds
from torchml.ops.cuda import nvrtc
from torchml.ops.cuda.nvrtc import KernelError
from torchml.ops.cuda.source import Source, source
from torchml.ops.plain import exponential

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no NVRTC")
T4 = (7, 5)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHML_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("capability", [T4, (9, 0)], ids=str)
@pytest.mark.parametrize("file", sorted(source().texts.keys() - source().headers))
@pytest.mark.slow
def test_every_kernel_compiles(file, capability):
    image = nvrtc.image(source(), file, capability)
    names = [name for name, kernel in source().kernels.items() if kernel.file == file]
    assert image.startswith(b"\x7fELF")
    assert names and all(f".text.{name}\0".encode() in image for name in names)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("h.counts[cell] = 0;", "counts[cell] = 0;", '"counts" is undefined'),
        ("counts[GROUP_CELLS + BINS]", "counts[64 * BINS]", "too much shared data"),
        ("atomicAdd(h.counts + cells[j], 1u)", "atomicAdd((i64*)h.counts, 1LL)", "no instance of"),
    ],
)
def test_a_planted_fault_does_not_compile(old, new, complaint):
    kernel = "KERNEL(BLOCK) sums(const Growth g) { __shared__ Histograms h; add_rows(g, h); }"
    texts = edited("histograms.cuh", old, new).texts | {
        "sums.cu": f'#include "histograms.cuh"\n{kernel}'
    }
    with pytest.raises(KernelError, match=f"(?s)sums.cu does not compile.*{complaint}"):
        nvrtc.image(Source(texts), "sums.cu", T4)


def test_the_kernels_have_the_constants_of_the_layout():
    known = vars(layout) | vars(rounds) | vars(exponential)
    shared = source().constants.keys() & known.keys()
    assert {"BINS", "MIN_GAIN", "ENTROPY", "HUBER_AT_QUANTILE", "SKETCH_WIDTH", "LN2"} <= shared
    assert {n: source().constants[n] for n in shared} == {n: known[n] for n in shared}


def test_a_card_newer_than_the_compiler_gets_ptx_and_an_older_one_a_reason():
    assert b".visible .entry bin_values" in nvrtc.image(source(), "binning.cu", (99, 0))
    with pytest.raises(KernelError, match="or later, not sm_20"):
        nvrtc.image(source(), "binning.cu", (2, 0))


def test_the_cache_serves_only_a_whole_image_of_the_same_source(cache, monkeypatch):
    compiled, real = [], nvrtc.compile_file
    monkeypatch.setattr(nvrtc, "compile_file", lambda *a: compiled.append(a) or real(*a))
    image = nvrtc.image(source(), "binning.cu", T4)
    assert (nvrtc.image(source(), "binning.cu", T4), len(compiled)) == (image, 1)
    (kept,) = cache.iterdir()
    kept.write_bytes(kept.read_bytes()[:-9])
    assert (nvrtc.image(source(), "binning.cu", T4), len(compiled)) == (image, 2)
    other_header = edited("common.cuh", "MISSING_BIN = 0", "MISSING_BIN = 7")
    assert nvrtc.image(other_header, "binning.cu", T4) != image
    assert nvrtc.image(source(), "binning.cu", (9, 0)) != image


def test_a_cache_that_cannot_be_written_is_passed_over(cache):
    cache.write_text("a file, where a folder should be")
    assert nvrtc.image(source(), "binning.cu", T4).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("platform", "major", "path"),
    [
        ("linux", "12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
        ("linux", "13", "nvidia/cu13/lib/libnvrtc.so.13"),
        ("win32", "12", "torch/lib/nvrtc64_120_0.dll"),
        ("win32", "12", "nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll"),
        ("win32", "13", "nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll"),
    ],
)
def test_nvrtc_is_found_where_wheels_put_it(tmp_path, platform, major, path):
    for file in (tmp_path / path, tmp_path / path.replace(major, "11")):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    found = nvrtc.candidates(platform, major, tmp_path / "torch", [str(tmp_path)])
    assert list(map(str, found)) == [str(tmp_path / path), (tmp_path / path).name]
