import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.model_selection import KFold, TimeSeriesSplit

from torchml import MultiHotEncoder, OneHotEncoder, OrdinalEncoder, TargetEncoder, load, save
from torchml.core.errors import InputError
from torchml.core.warnings import DataWarning


def levels(random, rows=300, count=12):
    names = np.array([f"v{level:02}" for level in range(count + 1)], object)
    return pd.DataFrame({c: names[np.minimum(random.zipf(1.4, rows), count)] for c in "ab"})


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("handle_unknown", ["ignore", "infrequent_if_exist"])
@pytest.mark.parametrize(
    "options",
    [{}, {"drop": "first"}, {"min_frequency": 9}, {"min_frequency": 0.04}, {"max_categories": 4}],
)
def test_one_hot_equals_scikit_learn(random, options, handle_unknown):
    X, new = levels(random), levels(random, 80, 20)
    options = options | {"handle_unknown": handle_unknown, "sparse_output": False}
    ours, theirs = OneHotEncoder(**options).fit(X), preprocessing.OneHotEncoder(**options).fit(X)
    assert_array_equal(ours.transform(new), theirs.transform(new))
    names = [name.removesuffix("_sklearn") for name in theirs.get_feature_names_out()]
    assert list(ours.get_feature_names_out()) == names


def test_one_hot_is_sparse_when_wide_and_can_be_inverted():
    X = pd.DataFrame({"id": np.arange(300), "kind": ["a", "b", None] * 100})
    encoder = OneHotEncoder().fit(X)
    rows = encoder.transform(X)
    assert scipy.sparse.issparse(rows) and (rows.shape, rows.nnz) == ((300, 303), 600)
    assert encoder.inverse_transform(rows)[:3].tolist() == [[0, "a"], [1, "b"], [2, None]]
    assert isinstance(OneHotEncoder().fit_transform(X[["kind"]]), np.ndarray)


def test_ordinal_follows_a_given_order_then_the_dtype_s_then_sorts():
    sizes = ["small", "medium", "large"]
    ordered = pd.Categorical(sizes, sizes, ordered=True)
    X = pd.DataFrame({"given": sizes, "typed": ordered, "text": sizes, "number": [100, 9, 20]})
    encoder = OrdinalEncoder({"given": ["medium", "small", "large"]})
    assert encoder.fit_transform(X).T.tolist() == [[1, 0, 2], [0, 1, 2], [2, 1, 0], [2, 0, 1]]
    assert encoder.inverse_transform(encoder.transform(X)).tolist() == X.to_numpy().tolist()
    with pytest.raises(InputError, match="'given' holds 'large', which its categories lack"):
        OrdinalEncoder({"given": sizes[:2]}).fit(X)


@pytest.mark.parametrize("kind", [OneHotEncoder, OrdinalEncoder])
def test_an_unseen_level_can_be_refused_by_column_and_row(kind):
    encoder = kind(handle_unknown="error").fit(pd.DataFrame({"roof": ["tile", "slate"]}))
    with pytest.raises(InputError, match="'roof' holds a level in row 1"):
        encoder.transform(pd.DataFrame({"roof": ["tile", "thatch"]}))


@pytest.mark.parametrize("target_type", ["continuous", "binary", "multiclass"])
def test_target_encoding_equals_scikit_learn(random, target_type):
    X, new = levels(random), levels(random, 80, 20)
    y = random.integers(0, {"continuous": 99, "binary": 2, "multiclass": 3}[target_type], len(X))
    options = {"smooth": 4.0, "target_type": target_type}
    ours, theirs = TargetEncoder(**options), preprocessing.TargetEncoder(**options)
    assert_allclose(ours.fit(X, y).transform(new), theirs.fit(X, y).transform(new))
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_a_row_s_own_target_reaches_its_encoding_only_through_the_overall_mean(random):
    X, y = levels(random), random.normal(size=300)
    encoder = TargetEncoder(smooth=0)
    before, y[7] = encoder.fit_transform(X, y), 1e3
    after = encoder.fit_transform(X, y)
    assert_allclose(after[7], before[7])
    assert abs(after - before).max() > 1


@pytest.mark.parametrize(("spread", "prior"), [(1, 1), (0.5, 4), (0.25, 16)])
def test_auto_smoothing_finds_the_ratio_of_the_variances(random, spread, prior):
    level = random.integers(0, 3000, 60_000)
    y = random.normal(0, spread, 3000)[level] + random.normal(size=60_000)
    found, best = (TargetEncoder(smooth=s).fit(level[:, None], y) for s in ("auto", prior))
    assert_allclose(found.encodings_[0], best.encodings_[0], atol=0.03)


@pytest.mark.parametrize("write", [list, tuple, set, np.array, str, "|".join, "; ".join, ", ".join])
def test_multi_hot_equals_scikit_learn_however_lists_are_written(random, write):
    genres = ["Comedy", "Drama", "Film Noir", "Sci-Fi"]
    cells = [random.choice(genres, random.integers(4), replace=False).tolist() for _ in range(40)]
    encoder = MultiHotEncoder()
    rows = encoder.fit_transform(pd.DataFrame({"genre": [*map(write, cells), None]}))
    assert_array_equal(rows, preprocessing.MultiLabelBinarizer().fit_transform([*cells, []]))
    assert list(encoder.get_feature_names_out()) == [f"genre_{genre}" for genre in genres]


def test_inverting_scores_takes_the_largest():
    encoder = OneHotEncoder().fit([["a"], ["b"], ["c"]])
    found = encoder.inverse_transform([[0.8, 0.1, 0.1], [0, 0.5, 0.5], [0, 0, 0]])
    assert found.ravel().tolist() == ["a", "b", None]


def test_multi_hot_that_saw_no_separator_takes_any():
    assert MultiHotEncoder().fit(["x", "y"]).transform(["x;y", "x, y", "x|y"]).all()


def assert_pooled_alike(ours, theirs):
    for own, other in zip(ours.infrequent_categories_, theirs.infrequent_categories_, strict=True):
        assert_array_equal(own, other)


def test_one_hot_takes_scikit_learn_s_other_arguments(random):
    X, new = levels(random), levels(random, 80, 20)
    options = {"drop": ["v02", "v01"], "min_frequency": 9, "dtype": np.int8, "sparse_output": True}
    options |= {"handle_unknown": "warn", "feature_name_combiner": "{}:{}".format}
    ours, theirs = OneHotEncoder(**options).fit(X), preprocessing.OneHotEncoder(**options).fit(X)
    with pytest.warns(DataWarning, match="did not hold at fit"):
        rows = ours.transform(new).toarray()
    with pytest.warns(UserWarning):
        assert_array_equal(rows, theirs.transform(new).toarray(), strict=True)
    assert list(ours.get_feature_names_out()[:3]) == list(theirs.get_feature_names_out()[:3])
    assert_array_equal(ours.drop_idx_, theirs.drop_idx_)
    assert_pooled_alike(ours, theirs)
    assert ours.inverse_transform(ours.transform([["v02", "v03"]])).tolist() == [["v02", "v03"]]
    with pytest.raises(InputError, match="'v99', which is no frequent level of 'a'"):
        OneHotEncoder(drop=["v99", "v01"]).fit(X)


@pytest.mark.parametrize("pooling", [{"min_frequency": 9}, {"max_categories": 4}])
def test_ordinal_pools_rare_levels_as_scikit_learn_does(random, pooling, tmp_path):
    X, new = levels(random), levels(random, 80, 20)
    options = pooling | {"handle_unknown": "use_encoded_value", "unknown_value": -1, "dtype": int}
    theirs = preprocessing.OrdinalEncoder(**options).fit(X)
    save(OrdinalEncoder(**options).fit(X), tmp_path / "encoder.safetensors")
    ours = load(tmp_path / "encoder.safetensors")
    assert_array_equal(ours.transform(new), theirs.transform(new), strict=True)
    assert_pooled_alike(ours, theirs)
    last = ours.transform(X).max(0)
    assert ours.inverse_transform([[0, 1], last]).tolist() == [["v01", "v02"], [None, None]]
    with pytest.raises(InputError, match="'b' gets nan in row 0, which the dtype int64 cannot"):
        ours.transform([["v01", None]])


@pytest.mark.parametrize("folds", [{"cv": KFold(3)}, {"cv": 3, "shuffle": False}])
def test_target_encoding_follows_given_folds_and_levels(random, folds):
    X, y = levels(random), random.normal(size=300)
    listed = [["", "v01", "v02"], ["", "v01", "v12"]]  # theirs adds all others to the first
    ours = TargetEncoder(listed, smooth=0, **folds)
    theirs = preprocessing.TargetEncoder(listed, smooth=0, cv=KFold(3))
    is_listed = np.c_[X["a"].isin(listed[0]), X["b"].isin(listed[1])]
    assert_allclose(
        ours.fit_transform(X, y), np.where(is_listed, theirs.fit_transform(X, y), y.mean())
    )
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert (ours.target_type_, ours.classes_) == ("continuous", None)
    assert (ours.fit(X, y > 0).target_type_, ours.classes_.tolist()) == ("binary", [False, True])
    with pytest.raises(InputError, match="cv must test each row"):
        TargetEncoder(cv=TimeSeriesSplit()).fit(X, y)
