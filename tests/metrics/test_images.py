import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skimage import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import jaccard_score

from torchml import InputError, metrics
from torchml.metrics import intersection_over_union

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16", "float64"])
def test_psnr_and_its_default_range_match_scikit_image(dtype, low, random):
    pair = random.uniform(low, 1, (2, 9, 8))
    pair = pair if dtype == "float64" else (100 * pair).astype(int).astype(dtype)
    assert_allclose(
        metrics.peak_signal_noise_ratio(*pair), reference.peak_signal_noise_ratio(*pair)
    )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((12, 15), {}),
        ((12, 15), {"win_size": 3, "K1": 0.05, "K2": 0.1, "data_range": 300}),
        ((12, 15, 3), {"channel_axis": -1}),
        ((3, 12, 15), {"channel_axis": 0, "gaussian_weights": True}),
        ((12, 15), {"gaussian_weights": True, "sigma": 0.8, "use_sample_covariance": False}),
        ((7, 8, 9), {}),
    ],
)
def test_ssim_matches_scikit_image(shape, options, random):
    image = random.integers(0, 200, shape, np.uint8)
    batch = np.stack([image + random.integers(0, 50, shape, np.uint8), image, image * 0])
    wanted = [reference.structural_similarity(image, one, **options) for one in batch]
    assert_allclose(metrics.structural_similarity(image, batch, **options), wanted, 1e-9, 1e-12)


def test_a_stack_of_pairs_gets_a_score_for_each(random):
    first, second = random.random((2, 4, 3, 8, 9))
    pairs = list(zip(first, second, strict=True))
    wanted = [reference.structural_similarity(*p, data_range=1, channel_axis=0) for p in pairs]
    for axis in 1, -3:
        found = metrics.structural_similarity(
            first, second, data_range=1, channel_axis=axis, batch_axes=1
        )
        assert_allclose(found, wanted)
    wanted = [reference.peak_signal_noise_ratio(*pair) for pair in pairs]
    assert_allclose(metrics.peak_signal_noise_ratio(first, second, batch_axes=1), wanted)
    wanted = [jaccard_score(a.ravel() > 0.5, b.ravel() > 0.5) for a, b in pairs]
    assert_allclose(intersection_over_union(first > 0.5, second > 0.5, batch_axes=1), wanted)


def test_boxes_overlap_as_the_masks_that_they_cover(random):
    boxes = np.sort(random.integers(0, 9, (12, 2, 2)), axis=1).reshape(12, 4) + np.array(
        [0, 0, 1, 1]
    )
    masks = np.zeros((12, 10, 10), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    wanted = np.array([[jaccard_score(a.ravel(), b.ravel()) for b in masks[5:]] for a in masks[:5]])
    assert_allclose(intersection_over_union(boxes[:5], boxes[5:], pairwise=True), wanted)
    assert_allclose(intersection_over_union(boxes[:5], boxes[5:10]), wanted.diagonal())
    assert_allclose(intersection_over_union(masks[0], masks[5:]), wanted[0])


def test_equal_images_and_empty_regions_are_warned_of():
    with pytest.warns(UndefinedMetricWarning, match="infinite"):
        assert metrics.peak_signal_noise_ratio([[0.5]], [[0.5]]) == np.inf
    with pytest.warns(UndefinedMetricWarning, match="both regions are empty"):
        assert intersection_over_union([0, 0], [0, 0]) == 0
    assert intersection_over_union([1, 1, 1, 1], [0, 0, 0, 0], kind="boxes", zero_division=1) == 1


@pytest.mark.parametrize(
    ("name", "image", "options", "message"),
    [
        ("structural_similarity", np.ones((8, 8)), {}, "Set data_range"),
        ("structural_similarity", np.ones((8, 8, 3), np.uint8), {}, "Set channel_axis"),
        ("structural_similarity", np.ones((8, 8), np.uint8), {"win_size": 4}, "odd"),
        ("peak_signal_noise_ratio", [[1, 200]], {}, "Set data_range"),
        ("peak_signal_noise_ratio", [[1.0, 200.0]], {}, "Set data_range"),
        ("intersection_over_union", [0.2, 0.9], {}, "apply a threshold"),
        ("intersection_over_union", [[0, 0, 2, 2], [5, 5, 2, 2]], {}, "Box 1 of y_true"),
    ],
)
def test_mistakes_are_named(name, image, options, message):
    with pytest.raises(InputError, match=message):
        getattr(metrics, name)(image, image, **options)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_data_range_may_be_the_images_own_maximum(convert):
    image = convert(np.array([[0, 200], [0, 0]], np.uint8))
    found = metrics.peak_signal_noise_ratio(image, image + 2, data_range=image.max())
    assert float(found) == pytest.approx(40)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_a_mask_that_is_four_wide_is_not_taken_for_boxes(dtype):
    with pytest.raises(InputError, match="apply a threshold"):
        intersection_over_union(np.array([[0, 0, 255, 255]]).astype(dtype), [[0.1, 0.2, 0.9, 0.8]])
