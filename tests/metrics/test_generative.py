import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import linalg, stats
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from torchml import InputError
from torchml.metrics import frechet_inception_distance, inception_score

pytestmark = pytest.mark.filterwarnings("error")


def test_the_inception_score_is_the_mean_divergence_in_each_split(random):
    shares = random.dirichlet([0.3] * 5, 31)
    shares[0] = np.eye(5)[0]
    parts = shares[:10], shares[10:20], shares[20:]
    each = [np.exp(stats.entropy(part, part.mean(0), axis=1).mean()) for part in parts]
    assert_allclose(
        inception_score(shares, splits=3, return_std=True), (np.mean(each), np.std(each))
    )


@pytest.mark.parametrize("count", [4, 50])
def test_the_frechet_distance_matches_the_eigenvalues_of_the_covariances(count, random):
    real, made = random.normal(size=(60, 6)) @ random.random((6, 6)), random.random((count, 6))
    first, second = np.cov(real.T), np.cov(made.T)
    shared = np.sqrt(linalg.eigvals(first @ second)).real.sum()
    wanted = np.sum((real.mean(0) - made.mean(0)) ** 2) + np.trace(first + second) - 2 * shared
    assert_allclose(frechet_inception_distance(real, made), wanted)
    assert 0 <= frechet_inception_distance(made, made) < 1e-12


def test_images_go_through_the_network_in_evaluation_mode(random):
    network = nn.Sequential(
        nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(12, 4), nn.BatchNorm1d(4)
    )
    network[1].eval()
    real, made = random.normal(size=(2, 21, 3, 2, 2))
    loader = DataLoader(TensorDataset(torch.tensor(made), torch.zeros(21)), batch_size=4)
    distances = [
        frechet_inception_distance(real, images, network=network, batch_size=10)
        for images in (made, list(made), loader)
    ]
    score = inception_score(made, network=network)
    assert [layer.training for layer in network] == [True, False, True, True]
    assert not network[3].running_mean.any() and made.min() < 0
    first, second = (network.eval()(torch.tensor(own).float()).detach() for own in (real, made))
    assert_allclose(distances, frechet_inception_distance(first, second).item(), rtol=1e-4)
    assert_allclose(score, inception_score(second.softmax(1)), rtol=1e-5)
    assert_allclose(inception_score(made, network=network.append(nn.Softmax(1))), score, rtol=1e-5)


def test_mistakes_are_named():
    with pytest.raises(InputError, match="Apply softmax"):
        inception_score([[1, 2], [3, 4]])
    with pytest.raises(InputError, match="splits"):
        inception_score([[1, 0], [0, 1]], splits=3)
    with pytest.raises(InputError, match="Image 1 of generated"):
        frechet_inception_distance([[1], [2]], [[1], [np.nan]])
    with pytest.raises(InputError, match="pass network"):
        frechet_inception_distance(np.ones((4, 3, 3)), np.ones((4, 3, 3)))


def test_images_may_come_as_a_dataset(random):
    images = torch.tensor(random.random((9, 2, 2)))
    dataset = TensorDataset(images + 1, torch.arange(9))
    found = frechet_inception_distance(images, dataset, network=nn.Flatten(), batch_size=4)
    assert float(found) == pytest.approx(4)
