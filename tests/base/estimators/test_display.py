"""Models and results in a notebook."""

import pandas as pd
import pytest
import sklearn

import torchml

NAME = "<img src=x onerror=alert(1)>"
X = pd.DataFrame({NAME: range(12), "rooms": [1, 2, 4] * 4})
y = 2.5 * X[NAME] + 7


def shown(value):
    return value._repr_mimebundle_()["text/html"]


def test_a_fitted_model_shows_its_coefficients_by_column():
    html = shown(torchml.LinearRegression().fit(X, y))
    assert "<th>&lt;img src=x onerror=alert(1)&gt;</th><td>2.5</td>" in html
    assert "<th>intercept_</th><td>7</td>" in html
    assert "coef_" not in shown(torchml.LinearRegression())


@pytest.mark.parametrize(
    "model",
    [
        torchml.LogisticRegression(),
        torchml.DecisionTreeClassifier(),
        torchml.KNeighborsClassifier(),
        torchml.BaggingClassifier(torchml.LogisticRegression(), 2),
        torchml.KMeans(2),
        torchml.TableEncoder(),
        torchml.GridSearchCV(torchml.LogisticRegression(), {"class_weight": [{NAME: 2, "b": 1}]}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_names_of_columns_and_classes_stay_text(model):
    html = shown(model.fit(X, [NAME, "b"] * 6))
    assert 'class="dataframe"' in html and "<img" not in html


def test_a_search_shows_its_best_candidate_first():
    search = torchml.GridSearchCV(torchml.Ridge(), {"alpha": [300, 0.125, 20]}, cv=2).fit(X, y)
    table = shown(search).partition("Candidates")[2]
    assert table.index(">0.125<") < table.index(">20<") < table.index(">300<")


def test_cross_validation_shows_each_fold_and_their_mean():
    html = torchml.cross_validate(torchml.LinearRegression(), X, y, cv=3)._repr_html_()
    assert all(text in html for text in ("<th>mean</th>", "<th>fold 3</th>", "<td>1</td></tr>"))


def test_scikit_learn_s_setting_turns_it_off():
    with sklearn.config_context(display="text"):
        assert list(torchml.Ridge()._repr_mimebundle_()) == ["text/plain"]
