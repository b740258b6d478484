import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import preprocessing
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit

import torchml
from torchml import compare_encodings
from torchml.auto.diagnostics.significance import corrected_differences
from torchml.core.errors import InputError


def test_without_overlap_one_comparison_is_a_paired_t_test(random):
    gaps = random.normal(0.5, 1, (1, 8))
    found, wanted = corrected_differences(gaps, 0).iloc[0], stats.ttest_1samp(gaps[0], 0)
    assert found.p_value == pytest.approx(wanted.pvalue)
    assert (found.low, found.high) == pytest.approx(wanted.confidence_interval())


def test_overlap_widens_the_error_and_holm_steps_down():
    # With five folds the variance of the mean is (1/5 + 1/4) * 2.5.
    p = np.array([0.04, 0.01, 0.03, 0.005])
    gaps = stats.t.isf(p / 2, 4)[:, None] * 1.125**0.5 + np.arange(-2, 3)
    found = corrected_differences(gaps, 1 / 4)
    assert_allclose(found["p_value"], [0.06, 0.03, 0.06, 0.02])
    assert list(found["significant"]) == [False, True, False, True]


def test_an_interval_leaves_out_zero_just_where_the_difference_is_significant(random):
    for _ in range(100):
        found = corrected_differences(random.normal(random.normal(0, 3, (6, 1)), 1, (6, 5)), 0.25)
        assert list(found["low"] * found["high"] > 0) == list(found["significant"])
    assert corrected_differences(np.zeros((1, 5)), 0.25).iloc[0].tolist() == [0, 0, 0, 1, False]


@pytest.mark.parametrize("models", ["linear,knn", None])
@pytest.mark.slow
def test_coin_flips_score_as_chance_with_every_encoding(random, models):
    X = pd.DataFrame({"id": random.integers(0, 900, 4000), "size": random.normal(size=4000)})
    y, seen = random.integers(0, 2, 4000), []
    found = compare_encodings(
        X, y, categorical=["id"], models=models, folds=3, progress=seen.append
    )
    assert len(found.results) == (10 if models else 18)
    assert_allclose(found.results["score"], 0.5, atol=0.05)
    assert not found.results["significant"].any() and "beat" not in found.verdict
    assert seen == sorted(seen) and seen[-1] == pytest.approx(1)


@pytest.mark.parametrize(("metric", "sign"), [("r2", 1), ("mae", -1)])
def test_a_real_difference_is_found_in_the_metric_s_own_direction(random, metric, sign):
    X = pd.DataFrame({"shop": random.integers(0, 20, 900).astype(str)})
    y = random.normal(0, 3, 20)[X["shop"].astype(int)] + random.normal(size=900)
    found = compare_encodings(X, y, encodings=["ordinal"], models=["linear"], metric=metric)
    one_hot, ordinal = found.results.itertuples()
    assert (one_hot.columns, ordinal.columns) == (20, 1)
    assert ordinal.difference == pytest.approx(ordinal.score - one_hot.score)
    assert ordinal.significant and sign * ordinal.difference < 0
    assert found.verdict.startswith("With linear, nothing beats one-hot, which beats ordinal; ")

    by_shop = compare_encodings(X, y, encodings=["target"], models=["linear"], groups=X["shop"])
    assert (by_shop.results["score"] < 0).all()


def test_a_tie_is_told_from_too_little_evidence_and_repeats_decide_what_they_can(random):
    def compared(levels, rows, effect, **options):
        shop = random.integers(0, levels, rows)
        y = effect * random.normal(size=levels)[shop] + random.normal(size=rows)
        X = pd.DataFrame({"shop": [f"s{own}" for own in shop]})
        return compare_encodings(X, y, encodings="ordinal", models="linear", folds=3, **options)

    tie = compared(2, 600, 1)
    assert tie.verdict == "No encoding differs from one-hot by more than chance."
    forward = compared(10, 90, 0.3, time=np.arange(90))
    assert "cannot tell ordinal from one-hot" in forward.verdict
    assert forward.summary["repeats"] == 1
    found = [compared(10, 300, 0.5) for _ in range(4)]
    assert (4, "worse") in [(own.summary["repeats"], own.results["outcome"][1]) for own in found]


@pytest.fixture
def shops(random):
    shop, day = random.integers(20, size=600), random.integers(5, size=600)
    X = pd.DataFrame({"shop": shop, "day": day}).map("level {}".format)
    return X, random.normal(0, 3, 20)[shop] + day + random.normal(size=600)


def test_sizes_objects_and_encoders_by_column_compete(shops):
    named = {
        "small": "svd:2",
        "ours": torchml.TargetEncoder(smooth=1),
        "theirs": preprocessing.OneHotEncoder(handle_unknown="ignore"),
        "mixed": {"shop": "target"},
    }
    results = compare_encodings(*shops, encodings=named, models="linear").results
    assert results["encoding"].tolist() == ["one-hot", *named]
    assert results["columns"].tolist() == [25, 4, 2, 25, 6]
    assert results["score"][3] == pytest.approx(results["score"][0], abs=1e-4)
    assert results["score"][2] > 0.85

    listed = [torchml.SVDEmbedder(3), "svd:4", "SVD:1"]
    found = compare_encodings(*shops, encodings=listed, models="linear")
    labels = ["one-hot", "svd:1", "svd:4", "SVDEmbedder(n_components=3)"]
    assert found.results["encoding"].tolist() == labels
    (line,) = (
        own for own in found.plot_sizes(Figure().subplots()).lines if own.get_label() == "svd"
    )
    assert_allclose(line.get_xydata(), found.results[["columns", "score"]][1:3])


def test_the_network_gets_one_hot_input_beside_its_own_embeddings(shops):
    found = compare_encodings(*shops, encodings="native:3", models="net", effort="quick", folds=3)
    assert found.results[["encoding", "columns"]].to_numpy().tolist() == [
        ["one-hot", 25],
        ["native:3", 6],
    ]
    assert (found.results["score"] > 0.8).all() and "a quick comparison" in found.verdict


@pytest.mark.slow
def test_one_hot_input_that_is_too_wide_for_the_network_is_looked_up_with_a_warning(random):
    X = pd.DataFrame({"id": random.integers(2000, size=12_000), "day": np.arange(12_000) % 5})
    y = X["day"] % 2 + 0.1 * random.normal(size=12_000)
    options = {"categorical": list(X), "models": "net", "effort": "quick", "folds": 3}
    with pytest.warns(torchml.SearchWarning, match="too many to build"):
        found = compare_encodings(X, y, **options)
    assert found.results["columns"][0] > 1900 and (found.results["score"] > 0.9).all()


def test_a_splitter_s_folds_are_scored_as_given_and_the_interval_follows_from_them(shops):
    (X, y), fold = shops, np.arange(600) % 4
    y = y + 50 * (fold == 2)  # which only that fold's own error shows in full
    y[:10] = np.nan
    with pytest.warns(torchml.DataWarning, match="no target"):
        found = compare_encodings(
            X, y, encodings="ordinal", models="linear", metric="mae", folds=PredefinedSplit(fold)
        )
    one_hot, ordinal = found.fold_scores.loc["linear"].to_numpy()
    assert_allclose(one_hot, [50 / 3, 50 / 3, 50, 50 / 3], atol=1.5)
    assert found.summary["results"][1]["fold_scores"] == ordinal.tolist()
    margin = stats.t.isf(0.025, 3) * np.std(ordinal - one_hot, ddof=1) * (1 / 4 + 1 / 3) ** 0.5
    assert found.results["high"][1] == pytest.approx(np.mean(ordinal - one_hot) + margin, rel=1e-4)
    page = " ".join(found.report().html.split())
    assert "4 PredefinedSplit folds" in page and "√(1/4 + 0.333)" in page


def test_a_splitter_gets_the_groups_or_is_said_to_part_them(shops):
    options = {"encodings": "target", "models": "linear", "groups": shops[0]["shop"]}
    apart = compare_encodings(*shops, folds=GroupKFold(3), **options)
    assert (apart.results["score"] < 0.4).all() and not apart.summary["warnings"]
    with pytest.warns(torchml.LeakageWarning, match="rows of one group on both sides"):
        compare_encodings(*shops, folds=ShuffleSplit(3, random_state=0), **options)


def test_a_fold_of_one_class_is_named(shops):
    with pytest.raises(InputError, match="fold 1 all have one target value"):
        compare_encodings(shops[0], np.arange(600) > 300, folds=KFold(3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": None}, "no categories to encode"),
        ({"categorical": ["shops"]}, "Did you mean 'shop'"),
        ({"models": ["forest"]}, "forest"),
        ({"encodings": ["native"], "models": ["knn"]}, "native is for boosting"),
        ({"encodings": ["native:4"], "models": ["boosting"]}, "with a size for net alone"),
        ({"encodings": ["target:4"]}, "takes no size"),
        ({"encodings": ["svd:big"]}, "whole number"),
        ({"encodings": [torchml.SVDEmbedder]}, "an object such as"),
        ({"encodings": [{"shop": "svd"}]}, "need a label"),
        ({"encodings": {"one-hot": "svd"}}, "Two encodings are called"),
        ({"encodings": {"mine": {"shops": "svd"}}}, "Did you mean 'shop'"),
        ({"effort": "fast"}, "Unknown effort"),
        ({"folds": 2.5}, "folds"),
        ({"folds": ShuffleSplit(1)}, "two or more"),
        ({"folds": [(range(40), range(30, 60))] * 2}, "Fold 1 trains on some of its own test"),
        ({"folds": KFold(3), "time": np.arange(60)}, "Leave out time"),
        ({"folds": 2}, "folds"),
    ],
)
def test_mistakes_are_named(options, message):
    X = pd.DataFrame({"shop": np.arange(60) % 7})
    with pytest.raises(InputError, match=message):
        compare_encodings(X, np.arange(60.0), **{"categorical": ["shop"]} | options)


@pytest.mark.slow
@pytest.mark.long
def test_on_movielens_the_neural_embedding_beats_one_hot_for_boosting_and_neighbours(data):
    X = torchml.read_table(data / "movielens" / "ratings.csv.gz").drop(columns="timestamp")
    y = X.pop("rating")
    found = compare_encodings(
        X, y, categorical=list(X), encodings=["neural"], models=["boosting", "knn"], folds=3
    )
    assert (found.results["difference"].dropna() > [0.02, 0.05]).all()
