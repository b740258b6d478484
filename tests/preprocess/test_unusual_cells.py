import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from torchml import Ridge, TableCleaner, TableEncoder
from torchml.core.warnings import DataWarning
from torchml.preprocess.unusual_cells import UnusualCellCounter, find_unusual_cells

TRAIN = pd.DataFrame({"roof": ["tile", "slate", "tile"], "area": [10, 20, 30]})
NEW = pd.DataFrame({"Area": [40, 41, 999, -5], "roof": ["t-i-l-e", "glass", None, "glass"]})


def fitted(*steps):
    return make_pipeline(*steps, TableEncoder(), Ridge()).fit(TRAIN, [1.0, 2, 4])


def test_a_cleaner_finds_unseen_levels_and_far_numbers_but_not_what_it_corrects():
    found = find_unusual_cells(fitted(TableCleaner(missing={"area": 999})), NEW)
    assert list(map(str, found)) == [
        "Rows whose 'roof' was not seen in training: 2, the first 'glass' in row 1.",
        "Rows whose 'area' is far outside the training range, 10 to 30: 2, "
        "the first '41' in row 1.",
    ]


@pytest.mark.filterwarnings("error")
def test_a_plain_encoder_finds_unseen_levels_only_when_asked():
    model = fitted()
    model.predict(NEW)
    assert [(own.column, own.count) for own in find_unusual_cells(model, NEW)] == [("roof", 3)]
    assert find_unusual_cells(model, TRAIN) == []


def test_the_parts_of_a_table_give_one_warning_for_each_column():
    counter = UnusualCellCounter(fitted())
    counter.update(NEW[:2])
    counter.update(NEW[2:])
    with pytest.warns(
        DataWarning, match="'roof' was not seen in training: 3, .*'t-i-l-e'"
    ) as given:
        counter.warn()
    assert len(given) == 1
