"""Networks with a member axis, and their trainer, against torch's own layers and optimiser."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from torchml.core.progress import finish
from torchml.neural.adam import Adam, Update
from torchml.neural.early_stopping import EarlyStopping, train_until_stopped
from torchml.neural.member_rows import MemberRows
from torchml.neural.network import Inputs, Network, PlainArchitecture
from torchml.neural.training import Trainer, TrainingPlan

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


@pytest.mark.parametrize("sizes", [[11, 1], [11, 6, 1, 5], [11, 6, 4]])
@pytest.mark.parametrize("activation", FUNCTIONS)
def test_outputs_and_gradients_equal_those_of_plain_indexing(parts, sizes, activation):
    network, inputs = Network.started(parts[0], sizes, torch.ones(sizes[-1]), 1), parts[1]
    leaves = [part.clone().requires_grad_() for part in network.parts]
    network = replace(network, activation=activation).with_parts(leaves)
    found, wanted = network.outputs(inputs), plain_outputs(network, inputs)
    assert_close(found, wanted)
    gradient = wanted.detach().sin()
    assert_close(*(torch.autograd.grad(own, leaves, gradient) for own in (found, wanted)))


@pytest.mark.slow
@pytest.mark.parametrize("decouples", [False, True])
def test_each_member_moves_as_under_torch_s_adam_also_when_others_leave(decouples):
    start, rates = torch.arange(12.0).double().view(3, 4).sin(), torch.tensor([[0.1], [0.2], [0.3]])
    strength = torch.full((3, 1), 0.25)
    update = Update(rates, decay=rates * strength) if decouples else Update(rates, strength)
    adam = Adam([start, start, start[:, :2]], [update, None, Update(0.5)], 0.95)
    alone = start[2].clone().requires_grad_()
    kind = torch.optim.AdamW if decouples else torch.optim.Adam
    oracle = kind([alone], 0.3, (0.9, 0.95), 1e-9, 0.25)
    for step in range(6):
        adam = adam.select(torch.tensor([0, 2])) if step == 3 else adam
        adam.step([adam.parts[0].cos(), adam.parts[2]], 1)
        alone.grad = alone.detach().cos()
        oracle.step()
    assert_close(adam.parts[0][1], alone.detach(), rtol=1e-6, atol=1e-6)
    assert torch.equal(adam.parts[1], start[[0, 2]])


def test_an_epoch_deals_each_member_its_own_rows_once_with_their_shares():
    weights, own = torch.arange(1.0, 21), [torch.arange(3, 20), torch.tensor([4, 0, 9])]
    rows, shares = MemberRows.of(own, weights, torch.float32).shuffled(5).dealt(4)
    assert rows[:, 0].T.flatten()[:17].tolist() != own[0].tolist()
    for member, wanted in enumerate(own):
        totals = rows[:, member].flatten().bincount(shares[:, member].flatten(), 20)
        assert_close(totals[wanted], weights[wanted] / weights[wanted].sum())
        assert set(rows[:, member].flatten().tolist()) == set(wanted.tolist())


@pytest.mark.parametrize("pooled", [1, 3])
def test_members_keep_the_epoch_that_is_best_for_each_or_for_their_mean(parts, pooled):
    network, inputs = Network.started(parts[0], [11, 30, 1], torch.zeros(1), 1), parts[1]
    noise, held = torch.arange(50.0).square().sin()[:, None], torch.arange(15)
    training, validation = (
        MemberRows.of([rows] * 3, torch.ones(50), torch.float32)
        for rows in (torch.arange(15, 50), held)
    )
    plan = TrainingPlan(noise, 0, training, validation, steps=9, key=0, pooled=pooled)
    trainer = Trainer(PlainArchitecture(network, inputs), network.parts, [Update(0.03)] * 6, plan)
    best, histories = finish(train_until_stopped(trainer, EarlyStopping(8, together=pooled)))
    outputs = network.with_parts(best).outputs(inputs[held]).unflatten(0, (-1, pooled)).mean(1)
    losses = torch.tensor([history.validation_losses for history in histories])
    assert (losses.argmin(1) < 7).all()
    assert_close((outputs - noise[held]).square().mean((1, 2)) / 2, losses.amin(1))
