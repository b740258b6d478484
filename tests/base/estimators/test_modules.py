import io

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError

import torchml
from torchml.core.errors import InputError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(2, 1, (120, 3))
NOISY = X @ [1, -2, 0.5] + RANDOM.normal(size=120)
TARGETS = {
    "values": NOISY,
    "pairs": np.c_[NOISY, X[:, 0]],
    "counts": RANDOM.poisson(np.exp(X[:, 0] / 2)),
    "two": NOISY > -1,
    "three": np.array(["low", "mid", "high"])[np.digitize(NOISY, [-2, 0])],
}
MODELS = [
    (torchml.LinearRegression(), "values"),
    (torchml.Ridge(fit_intercept=False), "pairs"),
    (torchml.RidgeCV(), "values"),
    (torchml.BayesianRidge(), "values"),
    (torchml.StepwiseRegression(), "values"),
    (torchml.PoissonRegressor(), "counts"),
    (torchml.PolynomialRegression(3), "values"),
    (torchml.PolynomialRegression(1), "pairs"),
    (torchml.LogisticRegression(), "two"),
    (torchml.LogisticRegression(), "three"),
    (torchml.OrdinalRegression(["low", "mid", "high"]), "three"),
    (torchml.OrdinalRegression([True, False]), "two"),
    (torchml.MLPRegressor((5, 4), "tanh", tol=1), "pairs"),
    (torchml.MLPClassifier(5, "logistic", tol=1), "two"),
    (torchml.MLPClassifier(5, tol=1), "three"),
]


def assert_trains_as_a_copy(module, inputs, original):
    """``original()`` is the estimator's own output."""
    before, start = original(), module(*inputs).detach()
    saved = io.BytesIO()
    torch.save(module.state_dict(), saved)
    module(*inputs).square().mean().backward()
    assert all(own.grad.isfinite().all() for own in module.parameters())
    for own in module.parameters():
        own.data -= 0.01 * own.grad.sign()
    assert not torch.equal(module(*inputs), start)
    np.testing.assert_array_equal(original(), before)
    module.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    assert torch.equal(module(*inputs), start)


@pytest.mark.parametrize(("model", "target"), MODELS, ids=lambda own: str(own)[:20])
def test_a_module_gives_the_predictions_and_trains(model, target):
    model.fit(X, TARGETS[target])
    state, rows = torch.get_rng_state(), torch.tensor(X, requires_grad=True)
    module = model.to_module()
    assert torch.equal(state, torch.get_rng_state())
    output, predict = module(rows), getattr(model, "predict_proba", model.predict)
    if hasattr(model, "classes_"):
        output = torch.stack([0 * output, output], 1) if target == "two" else output
        output = output.softmax(1)
    np.testing.assert_allclose(output.detach(), predict(X), rtol=1e-9, atol=1e-12)
    assert_trains_as_a_copy(module, [rows], lambda: predict(X))
    assert rows.grad.any()
    exact = module(rows)
    assert module(rows.float()).dtype == torch.float32
    torch.testing.assert_close(module.float()(rows.float()), exact.float(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("embedder", [torchml.SVDEmbedder(2), torchml.NeuralEmbedder(epochs=1)])
def test_a_module_of_level_vectors_gives_the_transform(embedder, houses):
    table, y = houses[0].iloc[:, ::-1], houses[1]
    module = embedder.fit(table, y).to_module()
    new = table[:6].copy()
    new[module.columns[0]] = ["never seen", None, *new[module.columns[0]][2:]]
    indices = module.indices(new)
    assert indices[:2, 0].tolist() == [1, 0]
    output = module(indices, module.numbers(new)).detach()
    np.testing.assert_allclose(output, embedder.transform(new), rtol=1e-6)
    assert_trains_as_a_copy(module, [indices], lambda: embedder.transform(new))


def test_a_module_of_a_reduced_matrix_gives_the_transform():
    embedder = torchml.SVDEmbedder(1).fit(X)
    output = embedder.to_module()(torch.tensor(X)).detach()
    np.testing.assert_allclose(output, embedder.transform(X))


def test_a_module_of_word_vectors_gives_the_transform():
    texts = [f"{pet} {verb}" for pet in ("cats", "dogs") for verb in ("eat", "nap", "play")]
    embedder = torchml.WordEmbedder(4).fit(pd.DataFrame({"a": texts, "b": texts[::-1]}))
    new = pd.DataFrame({"b": ["Dogs nap, dogs EAT", None, "cats"], "a": ["zebras", "play", ""]})
    module = embedder.to_module()
    indices = module.indices(new)
    np.testing.assert_allclose(module(indices).detach(), embedder.transform(new), atol=1e-7)
    assert_trains_as_a_copy(module, [indices], lambda: embedder.transform(new))


def test_what_has_no_module_says_so(houses):
    for model in (torchml.Ridge(), torchml.MLPRegressor(), torchml.NeuralEmbedder()):
        with pytest.raises(NotFittedError):
            model.to_module()
    with pytest.raises(InputError, match="output='vectors'"):
        torchml.NeuralEmbedder(output="prediction", epochs=1).fit(*houses).to_module()
