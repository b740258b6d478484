import json

import numpy as np
import pandas as pd
import pytest
import sklearn.preprocessing
from sklearn.pipeline import make_pipeline

import torchml as tm
from tests.export.serving import assert_served_alike, run
from tests.export.shops import NEW, VALUES, X
from torchml.core.errors import InputError
from torchml.export import graph
from torchml.export.model_graph import to_onnx

GRADES = np.digitize(VALUES, np.quantile(VALUES, [0.3, 0.7]))
TARGETS = {
    "values": VALUES,
    "pairs": np.c_[VALUES, GRADES],
    "truths": GRADES > 0,
    "words": np.array(["low", "mid", "high"])[GRADES],
    "numbers": np.array([2, 7, 40])[GRADES],
}


def behind(model, *options, **named):
    return make_pipeline(tm.TableEncoder(*options, **named), model)


def boosting(**options):
    return tm.GradientBoostingRegressor(n_estimators=8, min_samples_leaf=3, **options)


def voters():
    trees = tm.GradientBoostingClassifier(n_estimators=3)
    return [("line", behind(tm.LogisticRegression())), ("trees", trees)]


NET = {"n_members": 2, "max_iter": 3}
CASES = [
    (behind(tm.LinearRegression()), "values"),
    (behind(tm.Ridge()), "pairs"),
    (behind(tm.RidgeCV(), min_frequency=6, max_categories=4), "values"),
    (behind(tm.BayesianRidge(), encoders="target"), "values"),
    (behind(tm.StepwiseRegression(), encoders="svd"), "values"),
    (behind(tm.PoissonRegressor(), encoders="ordinal"), "values"),
    (behind(tm.PolynomialRegression(3, alpha=1), encoders="target"), "values"),
    (behind(tm.LogisticRegression(), encoders="one-hot", sparse_output=True), "truths"),
    (behind(tm.LogisticRegression(), encoders="target"), "words"),
    (behind(tm.OrdinalRegression(["low", "mid", "high"], alpha=0.1)), "words"),
    (behind(tm.MLPRegressor((4, 3), tol=1)), "pairs"),
    (behind(tm.MLPClassifier(4, "tanh", tol=1)), "numbers"),
    (tm.TabularNetRegressor((5, 4), **NET, embedding_size=3), "values"),
    (tm.TabularNetClassifier(4, **NET, categorical_features=["stamp"]), "truths"),
    (behind(tm.TabularNetClassifier(4, **NET, categorical_features=[-1]), "ordinal"), "words"),
    (tm.DecisionTreeRegressor(), "pairs"),
    (tm.DecisionTreeRegressor(min_samples_leaf=1.0), "values"),
    (tm.DecisionTreeClassifier(), "words"),
    (tm.RandomForestRegressor(5, categorical_features=["stamp"]), "values"),
    (tm.RandomForestClassifier(6), "truths"),
    (tm.QuantileForestRegressor(5), "values"),
    (tm.RandomForestClassifier(50, max_depth=4), "numbers"),
    (behind(boosting(), encoders="one-hot", sparse_output=True), "values"),
    (behind(boosting(categorical_features=[-1, -3]), "ordinal", encoders="native"), "values"),
    *((boosting(loss=loss), "values") for loss in ("huber", "absolute_error", "poisson", "gamma")),
    (tm.GradientBoostingClassifier(n_estimators=8), "truths"),
    (tm.GradientBoostingClassifier(n_estimators=50, max_depth=2), "words"),
    (tm.GridSearchCV(boosting(), {"max_depth": [1, 3]}, cv=2), "values"),
    (tm.ConformalRegressor(behind(tm.Ridge()), cv=2), "values"),
    (tm.BaggingRegressor(n_estimators=3, max_features=0.6), "values"),
    (tm.BaggingClassifier(n_estimators=5, max_samples=4), "numbers"),
    (tm.BaggingRegressor(behind(tm.Ridge()), 3, max_features=0.8), "values"),
    (
        tm.StackingRegressor([("a", behind(tm.Ridge()))], boosting(), cv=2, passthrough=True),
        "values",
    ),
    (tm.StackingClassifier(voters(), cv=2), "truths"),
    (tm.StackingClassifier(voters(), cv=2, stack_method="predict"), "words"),
    (tm.StackingClassifier(voters(), cv=2, stack_method="decision_function"), "numbers"),
    (make_pipeline(tm.SVDEmbedder(2), tm.StandardScaler(), "passthrough", boosting()), "values"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("model", "target"), CASES)
def test_onnx_runtime_gives_the_predictions(model, target):
    assert_served_alike(model.fit(X, TARGETS[target]), NEW)


@pytest.mark.parametrize(
    "encoder",
    [
        tm.OneHotEncoder(drop="first"),
        tm.OneHotEncoder(max_categories=3, handle_unknown="infrequent_if_exist"),
        tm.OrdinalEncoder(unknown_value=-1, encoded_missing_value=-2),
        tm.TargetEncoder(),
        make_pipeline(tm.OrdinalEncoder(), tm.OneHotEncoder()),
        tm.NeuralEmbedder(epochs=1, columns=["town", "zone", "open"]),
    ],
)
def test_encoders_of_classes(encoder):
    names = ["town", "zone", "open", "street"]
    model = make_pipeline(encoder, tm.Ridge()).fit(X[names], VALUES)
    assert_served_alike(model, NEW[names])


@pytest.mark.slow
def test_the_network_behind_ids_agrees_to_float32():
    assert_served_alike(behind(tm.Ridge(), encoders="ids").fit(X, VALUES), NEW, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", [tm.LassoCV(), tm.ElasticNetCV(), tm.LogisticRegressionCV()])
def test_a_matrix_has_numbered_inputs(model, random):
    rows = random.normal(size=(60, 3))
    y = rows[:, 0] + random.normal(size=60)
    steps = make_pipeline(tm.StandardScaler(with_mean=False), tm.SVDEmbedder(2), model)
    found = assert_served_alike(steps.fit(rows, y > 0 if "Log" in str(model) else y), rows)
    assert [own.name for own in found.graph.input] == ["x0", "x1", "x2"]


def test_trees_take_infinity_and_values_an_ulp_from_a_threshold(random):
    rows = random.choice([-np.inf, -1, 0, 0.1, 1e300, np.inf, np.nan], (200, 2))
    model = tm.DecisionTreeRegressor().fit(rows, random.normal(size=200))
    cuts = np.resize(model.state_.forest.threshold.numpy(), (200, 2))
    assert_served_alike(model, np.r_[rows, cuts, np.nextafter(cuts, np.inf), -rows])


@pytest.mark.parametrize("levels", [2, 31, 70, 200])
def test_splits_on_sets_of_many_levels(levels, random):
    frame = pd.DataFrame({"code": random.integers(0, levels, 200 * levels).astype(str)})
    frame.loc[::50, "code"] = None
    model = tm.RandomForestRegressor(2, max_depth=5).fit(frame, random.normal(size=len(frame)))
    assert len(model.state_.forest.sets)
    assert_served_alike(model, pd.DataFrame({"code": [*map(str, range(levels + 1)), None]}))


def test_text_is_read_as_in_a_file():
    frame = pd.DataFrame({"land": ["NA", "Fr ance", None, "peru", "peru ", " Chad"] * 2})
    model = tm.DecisionTreeRegressor().fit(frame, [1.0, 2, 3, 4, 5, 6] * 2)
    cells = {"NA": 1, " FR ANCE  ": 2, "": 3, " ?": 3, "N/A": 3, "peru": 4, "peru ": 5, "chad": 6}
    for some in (cells, {" ": 3, "": 3}):
        served = run(to_onnx(model), pd.DataFrame({"land": list(some)}))
        assert served[0].tolist() == list(some.values())


def test_a_code_is_known_without_its_leading_zeros_unless_that_is_ambiguous():
    frame = pd.DataFrame({"code": ["020", "000", "07", "007", None] * 2})
    model = tm.DecisionTreeRegressor().fit(frame, [1.0, 2, 3, 4, 5] * 2)
    served = run(to_onnx(model), pd.DataFrame({"code": ["20", "0", "07", "007", "7"]}))
    assert served[0].tolist() == [1, 2, 3, 4, 5]


def test_ids_too_long_for_a_double_are_text():
    frame = pd.DataFrame({"id": pd.Categorical([2**60, 2**60 + 1] * 2)})
    found = assert_served_alike(tm.DecisionTreeRegressor().fit(frame, [1.0, 2] * 2), frame)
    assert json.loads(found.metadata_props[0].value) == {"id": "text"}


def test_any_name_can_be_an_input_and_any_number_of_rows():
    frame = pd.DataFrame(np.eye(3), columns=["prediction", "constant/0", "Größe (m²)"])
    frame["prediction"] = list("xyz")
    found = assert_served_alike(
        tm.GradientBoostingClassifier(min_samples_leaf=1).fit(frame, list("abc")), frame[:1]
    )
    assert [own.name for own in found.graph.output] == ["prediction_", "probabilities"]
    assert [own.shape for own in run(found, frame[:0])] == [(0,), (0, 3)]


def test_a_wide_one_hot_block_is_never_made():
    frame = pd.DataFrame({"id": np.arange(3000).astype(str)})
    model = make_pipeline(tm.OneHotEncoder(), tm.Ridge()).fit(frame, np.arange(3000.0))
    assert "Equal" not in {node.op_type for node in assert_served_alike(model, frame).graph.node}


class Doubled(tm.Ridge):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (behind(tm.KNeighborsRegressor()), "a KNeighborsRegressor"),
        (behind(tm.KMeans(2)), "a KMeans"),
        (behind(Doubled()), "a Doubled"),
        (behind(tm.Ridge(), encoders={"street": "words"}), r"'street' \(words\)"),
        (make_pipeline(tm.BagOfWords(), tm.Ridge()), "BagOfWords of 'town', 'street'"),
        (make_pipeline(tm.OneHotEncoder(handle_unknown="error"), tm.Ridge()), "handle_unknown"),
        (make_pipeline(sklearn.preprocessing.OneHotEncoder(), tm.Ridge()), "step OneHotEncoder"),
        (tm.TableEncoder(), "no fitted model that can predict"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(model, message):
    with pytest.raises(InputError, match=message):
        to_onnx(model.fit(X[["town", "street"]], VALUES))


def test_a_model_too_large_for_a_file_is_refused(monkeypatch):
    monkeypatch.setattr(graph, "MOST_BYTES", 10_000)
    with pytest.raises(InputError, match="2 GiB"):
        to_onnx(tm.DecisionTreeRegressor().fit(X, VALUES))
