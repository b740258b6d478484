from dataclasses import replace

import pytest
import torch

from torchml.losses import default_loss
from torchml.neural.network import Inputs, Network
from torchml.neural.training import TrainingPlan, train

FUNCTIONS = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "logistic": torch.sigmoid,
    "identity": torch.clone,
}


@pytest.fixture
def parts():
    generator = torch.Generator().manual_seed(0)
    tables = [torch.randn(shape, generator=generator) for shape in ((7, 3, 2), (9, 3, 4))]
    slots = [torch.randint(7, (50, width), generator=generator) for width in (2, 1)]
    return tables, Inputs(slots, torch.randn(50, 3, generator=generator))


def plain_outputs(network, inputs):
    looked_up = [
        t[s].permute(2, 0, 1, 3) for t, s in zip(network.tables, inputs.slots, strict=True)
    ]
    values = torch.cat(
        [*(own.flatten(2) for own in looked_up), inputs.numbers.expand(3, -1, -1)], 2
    )
    for depth, (layer, bias) in enumerate(zip(network.layers, network.biases, strict=True)):
        values = (FUNCTIONS[network.activation](values) if depth else values) @ layer + bias
    return values


@pytest.mark.parametrize("sizes", [[11, 1], [11, 6, 5, 1], [11, 6, 4]])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_written_out_gradients_equal_autograd_s(parts, sizes, activation):
    network, inputs = Network.started(parts[0], sizes, torch.ones(sizes[-1]), 1), parts[1]
    network = replace(network, activation=activation)
    leaves = [part.clone().requires_grad_() for part in network.parts]
    wanted = plain_outputs(network.with_parts(leaves), inputs)
    torch.testing.assert_close(network.outputs(inputs), wanted)
    totals, gradient = list(map(torch.zeros_like, network.parts)), wanted.detach().sin()
    network.add_gradients(inputs, network.activations(inputs), gradient, totals)
    torch.testing.assert_close(totals, list(torch.autograd.grad(wanted, leaves, gradient)))


def test_each_member_keeps_its_best_epoch(parts):
    network, inputs = Network.started(parts[0], [11, 30, 1], torch.zeros(1), 1), parts[1]
    noise, held = torch.arange(50.0).square().sin(), torch.arange(15)
    plan = TrainingPlan(inputs, noise, default_loss(0), [], 0.03, 0)
    best, losses = train(network, plan, torch.ones(3, 50).double(), 8, held)
    kept = plan.loss.value(best.outputs(inputs[held]).mT, noise[held]).mean(1)
    assert (losses.argmin(0) < 7).all()
    torch.testing.assert_close(kept, losses.amin(0).float())
