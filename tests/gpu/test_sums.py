"""Sums and medians that are the same on every run, where torch's own on CUDA are not."""

import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import torchml
from tests.gpu.simulation import counting
from torchml import ops
from torchml.core.sparse import Sparse
from torchml.core.tensors import add_at, column_medians, product, running_sum

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("groups", [2, 900])
def test_rows_are_added_in_pieces_or_at_once(gpu, random, groups):
    index, rows = random.integers(0, groups, 3000), random.normal(size=(3000, 3))
    wanted = np.ones((groups, 3))
    found = add_at(*(torch.tensor(own).to(gpu) for own in (wanted, index, rows)))
    np.add.at(wanted, index, rows)
    assert_allclose(found.cpu(), wanted, atol=1e-11)


@pytest.mark.parametrize("length", [2**15, 2**15 + 1, 40_000])
def test_a_long_product_is_summed_in_pieces(gpu, random, length):
    left, right = random.normal(size=(2, 3, length)), random.normal(size=(1, length, 2))
    found = product(torch.tensor(left).to(gpu), torch.tensor(right).to(gpu))
    assert_allclose(found.cpu(), left @ right, atol=1e-10)


def test_manhattan_distances_are_those_of_scipy(gpu, random):
    rows = random.normal(size=(11, 3)), random.normal(size=(70, 3))
    found = ops.manhattan_distances(*(torch.tensor(own).to(gpu) for own in rows))
    assert_allclose(found.cpu(), cdist(*rows, "cityblock"), rtol=1e-14)


def test_a_sparse_product_takes_long_and_empty_rows(gpu, random):
    matrix = random.normal(size=(6, 70_000)) * [[0], [1], [0], [0], [1], [0]]
    matrix[2, 5], factor = 3, random.normal(size=(70_000, 2))
    found = ops.multiply_sparse(
        Sparse.of(torch.tensor(matrix)).to(gpu), torch.tensor(factor).to(gpu)
    )
    assert_allclose(found.cpu(), matrix @ factor, atol=1e-9)


def test_a_running_sum_never_steps_back(gpu, random):
    values = random.random((2, 5000)) ** 40 * [[1], [0]]
    found = running_sum(torch.tensor(values).to(gpu)).cpu().numpy()
    assert (np.diff(found) >= 0).all()
    assert_allclose(found, values.cumsum(1), atol=1e-12)


@pytest.mark.parametrize("rows", [6, 7])
def test_the_medians_are_those_of_the_cpu(gpu, random, rows):
    values = torch.tensor(random.normal(size=(rows, 3)))
    assert_array_equal(column_medians(values.to(gpu)).cpu(), values.median(0).values)


@pytest.mark.simulated
def test_no_op_gives_other_bits_from_run_to_run(houses, gpu, random):
    X, y = houses
    numbers, weights = random.normal(size=(len(X), 4)), random.uniform(0.5, 2, len(X))
    sparse, classes = scipy.sparse.csr_matrix(numbers.clip(0)), (y > y.median()).to_numpy()
    points, scores = torch.tensor(numbers).to(gpu), torch.tensor(numbers[:, 0]).to(gpu)
    with counting() as cost:
        for table in (numbers, sparse):
            torchml.KMeans(3, n_init=1).fit(table, sample_weight=weights)
            torchml.KNeighborsClassifier(p=1).fit(table, classes).predict(table)
            torchml.SVDEmbedder(2).fit(table)
        torchml.metrics.silhouette_score(points, classes)
        for metric in (torchml.metrics.roc_curve, torchml.metrics.roc_auc_score):
            metric(classes, scores, sample_weight=weights)
        torchml.metrics.f1_score(classes, scores > 0, sample_weight=weights)
        torchml.TargetEncoder().fit(X.select_dtypes(exclude="number").iloc[:, :2], y, weights)
        torchml.AutoModel(models=["lasso", "tree"], folds=2).fit(X, y, weights)
    assert not cost.unrepeatable
