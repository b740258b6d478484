import pytest

import torchml
from torchml.auto.search.families import registry
from torchml.auto.search.family import Family, SearchSpace


def test_a_registered_family_is_tuned_saved_and_left_out_for_its_own_reason(
    houses, monkeypatch, tmp_path
):
    class Stump(Family):
        name, splits_columns = "stump", True

        def search_space(self, profile):
            return SearchSpace(torchml.DecisionTreeRegressor(), {"max_depth": [1, 2]})

        def why_unsuitable(self, profile):
            return "it wants more rows" if profile.rows < 100 else None

    monkeypatch.setattr(registry, "FAMILIES", dict(registry.FAMILIES))
    registry.register(Stump)
    model = torchml.AutoModel(models=["stump"], folds=2).fit(*houses)
    torchml.save(model, tmp_path / "model")
    assert torchml.load(tmp_path / "model").leaderboard_["params"][0] == {"max_depth": 2}
    with pytest.raises(torchml.InputError, match="Left out stump. It wants more rows."):
        model.fit(houses[0][:50], houses[1][:50])
