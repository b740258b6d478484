"""Every name that is shared with scikit-learn takes its arguments, as docs/switching.md says.

``python -m tests.test_drop_in`` prints the table for that page.
"""

import inspect
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.base import is_classifier
from sklearn.utils.fixes import parse_version

import torchml

MODULES = ("cluster", "ensemble", "inspection", "linear_model", "metrics", "model_selection")
MODULES += ("neighbors", "neural_network", "preprocessing", "tree")
OURS = {name: getattr(home, name) for home in (torchml, torchml.metrics) for name in home.__all__}
THEIRS = {
    name: [getattr(module, own) for own in (name, f"Hist{name}") if own in module.__all__]
    for module in (import_module(f"sklearn.{own}") for own in MODULES)
    for name in sorted(OURS.keys() & set(module.__all__))
}
IS_OLDER = parse_version(sklearn.__version__).release < (1, 9)
# Arguments of older releases that scikit-learn has since removed.
REMOVED = {"fit_params", "multi_class", "n_alphas", "probas_pred", "store_cv_values", "y_prob"}
OTHER_ORDER = {"MLPRegressor"}  # whose first argument is the layers, as before scikit-learn 1.7
LIMITED = [(name, option) for name in THEIRS for option in getattr(OURS[name], "_only", ())]


def arguments(function, *kinds):
    found = inspect.signature(function).parameters.values()
    return [own.name for own in found if own.kind in (own.POSITIONAL_OR_KEYWORD, *kinds)]


def named(function):
    return set(arguments(function, inspect.Parameter.KEYWORD_ONLY))


def test_the_shared_names_are_found():
    assert {"Ridge", "cross_val_score", "GroupKFold", "r2_score", "KMeans"} <= THEIRS.keys()
    assert len(THEIRS["GradientBoostingRegressor"]) == 2


@pytest.mark.parametrize("name", THEIRS)
def test_it_takes_every_argument_of_scikit_learn_s(name):
    wanted = set().union(*map(named, THEIRS[name])) - (REMOVED if IS_OLDER else set())
    assert wanted - named(OURS[name]) == set()
    declared = {*getattr(OURS[name], "_ignored", ()), *getattr(OURS[name], "_only", ())}
    assert declared <= named(OURS[name])


@pytest.mark.parametrize("name", sorted(THEIRS.keys() - OTHER_ORDER))
def test_positional_arguments_are_in_the_same_order(name):
    theirs, ours = arguments(THEIRS[name][0]), arguments(OURS[name])
    if IS_OLDER:  # some have been renamed since, such as y_pred to y_proba
        theirs = [mine if own == "y_pred" else own for own, mine in zip(theirs, ours, strict=False)]
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize(("name", "option"), LIMITED)
def test_a_value_that_would_give_another_model_is_refused_by_name(name, option):
    X, y, ours = np.arange(24.0).reshape(12, 2), np.arange(12) % 2 + 1, OURS[name]
    default = inspect.signature(ours).parameters[option].default
    assert default in ours._only[option].values
    with pytest.raises(torchml.InputError, match=f"does not offer {option}='other'") as caught:
        if isinstance(ours, type):
            ours(**{option: "other"}).fit(X, y)
        else:
            ours(torchml.Ridge(), X, y, **{option: "other"})
    assert str(caught.value).endswith(ours._only[option].instead)


@pytest.mark.parametrize("name", ["KNeighborsRegressor", "MLPRegressor"])
def test_a_search_refuses_such_a_value_too(name):
    option = next(iter(OURS[name]._only))
    search = torchml.GridSearchCV(OURS[name](), {option: ["other"]}, cv=2)
    with pytest.raises(torchml.InputError, match=option):
        search.fit(np.eye(12), np.arange(12))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        *("LinearRegression", "Ridge", "Lasso", "ElasticNet", "RidgeCV", "LassoCV"),
        *("DecisionTreeRegressor", "KNeighborsRegressor", "LogisticRegression"),
    ],
)
def test_a_column_of_targets_gives_the_same_shapes(name, random):
    X, y = random.normal(size=(30, 3)), random.normal(size=(30, 1))
    y = y > 0 if is_classifier(OURS[name]()) else y
    ours, theirs = (kind().fit(X, y) for kind in (OURS[name], THEIRS[name][0]))
    assert ours.predict(X).shape == theirs.predict(X).shape
    assert np.shape(getattr(ours, "coef_", 0)) == np.shape(getattr(theirs, "coef_", 0))
    assert isinstance(ours.score(X, y), float)


def table():
    """What the classes and functions declare. Those that declare the same share a row."""
    rows = {}
    for name in sorted(THEIRS):
        ignored = ", ".join(f"`{own}`" for own in sorted(getattr(OURS[name], "_ignored", ())))
        limits = sorted(getattr(OURS[name], "_only", {}).items())
        only = "; ".join(f"`{key}`: {', '.join(map(spelt, own.values))}" for key, own in limits)
        if ignored or only:
            rows.setdefault((ignored, only), []).append(f"`{name}`")
    lines = [f"| {', '.join(names)} | {' | '.join(cells)} |" for cells, names in rows.items()]
    return "\n".join(["| name | ignores | takes only |", "|---|---|---|", *lines, ""])


def spelt(value):
    return getattr(value, "__name__", repr(value).replace("'", '"'))


def test_the_manual_s_table_is_what_is_declared():
    page = (Path(__file__).parents[1] / "docs/switching.md").read_text("utf-8")
    assert table() + "\n" in page, "Put in what `python -m tests.test_drop_in` prints."


if __name__ == "__main__":
    sys.stdout.write(table())
