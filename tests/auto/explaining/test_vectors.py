import numpy as np
import pandas as pd
import pytest

from torchml import AutoModel, InputError


@pytest.fixture
def sales(random):
    shops = random.integers(12, size=600)
    X = pd.DataFrame({"shop": [f"shop {own:02}" for own in shops], "size": random.normal(size=600)})
    X.loc[0, "shop"] = "a lone one"
    return X, 8.0 * (shops % 2) + X["size"]


@pytest.mark.parametrize(
    "options", [{"models": ["ridge"], "encoders": {"shop": "neural"}}, {"models": ["net"]}]
)
@pytest.mark.slow
def test_levels_that_sell_alike_have_vectors_that_are_alike(sales, options):
    model = AutoModel(**options, folds=2, test_size=0, effort="quick").fit(*sales)
    vectors = model.vectors("Shop")
    assert vectors.index.name == "shop"
    assert {f"shop {own:02}" for own in range(12)} <= set(vectors.index)
    nearest = model.nearest("shop", "shop 04", 4)
    assert all(int(level[-2:]) % 2 == 0 for level in nearest.index if level != "a lone one")
    one, other = vectors.loc["shop 04"], vectors.loc[nearest.index[0]]
    assert nearest.iloc[0] == pytest.approx(one @ other / np.sqrt((one @ one) * (other @ other)))
    with pytest.raises(InputError, match="no vector for the level 'shop 4'"):
        model.nearest("shop", "shop 4")


def test_a_model_without_vectors_says_how_to_get_them(sales):
    model = AutoModel(models=["ridge"], folds=2, effort="quick").fit(*sales)
    with pytest.raises(InputError, match=r"no vectors for 'shop'\. To learn them, fit with --enc"):
        model.vectors("shop")
    with pytest.raises(InputError, match=r"no column 'shops'\. Did you mean 'shop'"):
        model.vectors("shops")
