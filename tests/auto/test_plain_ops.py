import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

from torchml import AutoModel
from torchml.auto.search import families


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    """The usual grids and depths, as the plain grower needs a long time for a thousand trees."""
    monkeypatch.setattr(families.FAMILIES["forest"], "trees", 8)
    monkeypatch.setattr("torchml.auto.search.families.linear._TOL", 1e-14)  # the solvers differ
    monkeypatch.setattr(families.FAMILIES["forest"], "first_trees", 4)
    monkeypatch.setattr("torchml.auto.search.families.boosters._MOST_ROUNDS", 10)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["houses", "breast cancer"])
def test_the_plain_ops_give_the_same_leaderboard(table, houses, monkeypatch):
    rows = houses if table == "houses" else load_breast_cancer(return_X_y=True, as_frame=True)
    fused = AutoModel(folds=3).fit(*rows).summary_["leaderboard"]
    monkeypatch.setenv("TORCHML_KERNELS", "torch")
    monkeypatch.delattr("torchml.ops.cpu.grow_trees")
    plain = AutoModel(folds=3).fit(*rows).summary_["leaderboard"]
    assert {entry["model"] for entry in plain} > {"lasso", "ridge", "forest", "boosting"}
    for ours, theirs in zip(plain, fused, strict=True):
        scores = [[entry["cv_score"], entry["test_score"]] for entry in (ours, theirs)]
        assert_allclose(*scores, rtol=1e-9, err_msg=ours["model"])
        wanted = theirs["params"]  # the ensemble's are weights that it has worked out
        assert ours["params"] == (pytest.approx(wanted) if ours["model"] == "ensemble" else wanted)
