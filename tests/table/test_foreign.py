import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import torchml
from torchml.table.examples import generate_houses

X = generate_houses(80).dropna(subset="price").reset_index(drop=True)
Y = X.pop("price")
LIBRARIES = {
    "polars": (pl.from_pandas(X), pl.from_pandas(Y)),
    "arrow": (pa.Table.from_pandas(X), pa.chunked_array([Y])),
}


def ridge():
    return make_pipeline(torchml.TableEncoder(), torchml.Ridge())


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "make",
    [
        ridge,
        lambda: torchml.GridSearchCV(ridge(), {"ridge__alpha": [0.1, 10]}, cv=2),
        pytest.param(lambda: torchml.AutoModel(models="ridge", folds=2), marks=pytest.mark.slow),
    ],
)
def test_a_foreign_frame_gives_the_model_of_pandas(library, make):
    frame, target = LIBRARIES[library]
    assert_allclose(make().fit(frame, target).predict(frame), make().fit(X, Y).predict(X))


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_split_keeps_the_library_and_the_rows(library):
    frame, target = LIBRARIES[library]
    _, test, _, truth = torchml.train_test_split(frame, target, random_state=0)
    assert type(test) is type(frame)
    assert_allclose(truth, torchml.train_test_split(Y, random_state=0)[1])


@pytest.mark.parametrize(("library", "name"), [("polars", "price"), ("arrow", None)])
@pytest.mark.slow
def test_a_foreign_target_keeps_its_name_if_it_has_one(library, name):
    frame, target = LIBRARIES[library]
    assert torchml.AutoModel(models="ridge", folds=2).fit(frame, target).summary_["target"] == name
    found = torchml.compare_encodings(frame, target, encodings="ordinal", models="linear", folds=3)
    assert found.summary["target"] == name
