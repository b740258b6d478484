import numpy as np
import pandas as pd
import pytest

import torchml
from torchml import AutoModel


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return (lower <= y) & (y <= upper)


@pytest.mark.parametrize("cause", ["level", "shop"])
def test_intervals_hold_their_level_for_calm_and_for_noisy_rows(random, tmp_path, cause):
    X = pd.DataFrame({"x": random.random(8000), "shop": random.choice(list("abcd"), 8000)})
    is_noisy = X["x"] > 0.5 if cause == "level" else X["shop"] < "c"
    y = 100 * X["x"] + np.where(is_noisy, 3, 0.5) * random.normal(size=len(X))
    torchml.save(AutoModel(models=["ridge"]).fit(X[:3000], y[:3000]), tmp_path / "model")
    shares = covered(torchml.load(tmp_path / "model"), X[3000:], y[3000:]).groupby(is_noisy).mean()
    assert shares.tolist() == pytest.approx([0.9, 0.9], abs=0.05)  # one width gives 1 and 0.8


def test_even_noise_gives_one_width(random):
    X = random.random((1000, 3))
    model = AutoModel(models=["ridge"]).fit(X, X[:, 0] + random.normal(size=1000))
    assert np.diff(model.predict_interval(X)) == pytest.approx(2 * 1.645, rel=0.07)


def test_only_a_target_that_is_never_negative_bounds_its_intervals(random):
    X, noise = random.random((300, 1)), random.exponential(size=300)
    for shift, is_bounded in [(0, True), (-0.5, False)]:
        model = AutoModel(models=["ridge"]).fit(X, X[:, 0] + noise + shift)
        least = model.predict_interval([[-9.0], [0.0]], 0.99).min()
        assert least == 0 if is_bounded else least < -0.5
