import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from torchml import TableCleaner
from torchml.core.errors import InputError
from torchml.core.warnings import DataWarning
from torchml.preprocess.cleaning.duplicates import repeated_rows
from torchml.preprocess.cleaning.identifiers import is_constant, is_identifier
from torchml.preprocess.cleaning.outliers import outliers
from torchml.preprocess.spellings import likely_typos, spelling_key


def cleaned(cells, **options):
    column = TableCleaner(**options).fit_transform(pd.DataFrame({"c": cells}))["c"]
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize(
    "spellings",
    [
        ("composition", "Composition", " COMPOSITION "),
        ("Shake Shingle", "shake-shingle", "shake_shingle", "ShakeShingle", "Shake  Shingle."),
        ("Rock, Stone", "rock/stone", "Rock - Stone"),
        ("U.S.", "US", "u. s."),
        ("O'Brien", "O\u2019Brien", "obrien"),
        ("Caf\u00e9", "cafe\u0301", "CAF\u00c9"),
        ("A+", "a+", "A +"),
        ("<=50K", "<=50K.", "<= 50k"),
        ("0-10", "0 - 10", "0\u201310"),
        ("Not applicable", "N/A", "n.a.", "NOT_APPLICABLE", "NA", "does not apply"),
    ],
)
def test_spellings_of_one_category_take_the_commonest(spellings):
    assert cleaned([spellings[0], *spellings, "other"]) == [spellings[0]] * (len(spellings) + 1) + [
        "other"
    ]


@pytest.mark.parametrize(
    "levels",
    [
        ("A+", "A-", "A", "A++", "A*"),
        ("A+ blood", "A- blood", "A blood"),
        ("C", "C++", "C#"),
        ("<30", ">30", "30", "30+", "30%", "$30", "-30"),
        ("1.5Fin", "15Fin", "1-5Fin", "1 5Fin", "1/5Fin", ".15Fin"),
        ("V4.5", "V45", "250.1", "2501", "250.10", "01", "1"),
        ("[0-10)", "[0-10]", "(0-10]"),
        ("UTC -3", "UTC 3", "UTC +3"),
        ("5'", '5"', "5"),
        ("-", "--", "?", "."),
        ("resume", "r\u00e9sum\u00e9"),
        ("None", "Not applicable", "no"),
        ("Na", "Not applicable"),
    ],
)
def test_levels_that_differ_in_meaning_stay_apart(levels):
    assert len(set(map(spelling_key, levels))) == len(levels)
    assert cleaned(list(levels) * 2) == list(levels) * 2


@pytest.mark.parametrize(
    "counts",
    [
        {"AA": 25, "Aa": 50, "aa": 25},
        {"AA": 810, "Aa": 180, "aa": 1, "Unknown": 30, "unknown": 20},
        {"AABBCC": 9, "AaBbCc": 9, "aabbcc": 9},
        {"MW": 990, "mW": 1, "kW": 50},
        {"Mbps": 70, "MBps": 30},
        {"B": 97, "b": 3},
        {"A": 30, "a": 20, "B": 30, "b": 20},
        {"type B": 30, "type b": 20},
        {"aXb": 9, "Axb": 9, "qRs": 9, "QrS": 9, "abc": 9, "Abc": 9},
        {"AB-C": 9, "A-BC": 9},
        {"EU": 9, "NA": 9, "N/A": 3},
        {"yes": 30, "Not applicable": 20, None: 20},
    ],
    ids=str,
)
def test_levels_stay_apart_unless_the_column_shows_a_slip(counts):
    cells = [level for level, count in counts.items() for _ in range(count)]
    found = cleaned(cells)
    assert len(set(found)) == len(counts) - ("Unknown" in counts)
    assert found[:50] == cells[:50]


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"tile": 50, "Tile": 1, "tILE": 1, "slate": 9}, {"tile", "slate"}),
        ({"Yes": 9, "yes": 8, "No": 9, "NO": 8}, {"Yes", "No"}),
        ({"NY": 90, "ny": 3, "CA": 80, "ca": 4}, {"NY", "CA"}),
        ({"McDonald": 9, "MCDONALD": 8}, {"McDonald"}),
        ({"AA": 30, "Aa": 50, "Aa ": 9, "aa": 20}, {"AA", "Aa", "aa"}),
    ],
    ids=lambda own: str(own) if isinstance(own, dict) else "",
)
def test_slips_of_case_are_merged(counts, levels):
    assert set(cleaned([level for level, count in counts.items() for _ in range(count)])) == levels


def test_levels_that_were_kept_apart_stay_so_in_rules_and_in_new_rows():
    cells = ["AA", "Aa", "aa"] * 9
    assert cleaned(cells, orders={"c": ["aa", "Aa", "AA"]}) == [2, 1, 0] * 9
    assert cleaned(cells, merge={"c": {"Aa": "AA"}}) == ["AA", "AA", "aa"] * 9
    assert cleaned(cells, missing={"c": "aa"}) == ["AA", "Aa", None] * 9
    cleaner = TableCleaner().fit(pd.DataFrame({"c": cells}))
    assert cleaner.transform(pd.DataFrame({"c": ["Aa ", "aA"]}))["c"].tolist() == ["Aa", "aA"]


def test_not_applicable_joins_the_missing_cells_that_a_reader_made_of_its_short_spellings():
    assert cleaned(["tile", None, "Not Applicable", "n.a."]) == ["tile", None, None, None]
    assert cleaned(["tile", None, "N/A", "N/A", "Not Applicable"]) == ["tile", None, *["N/A"] * 3]


def test_each_new_row_is_cleaned_as_it_would_be_among_others(random):
    spellings = np.array(["Red", "red", "RED.", "dark blue", "Dark-Blue", "green", None], object)
    frame = pd.DataFrame({"colour": random.choice(spellings, 80), "size": random.normal(size=80)})
    before, cleaner = frame.copy(), TableCleaner().fit(frame)
    new = pd.DataFrame(
        {"size": [1.0, 1e9, 1.0, 1.0], "colour": ["r e d", "DARK BLUE", "pink", "pink"]}
    )
    together = cleaner.transform(new)
    assert list(map(spelling_key, together["colour"])) == ["red", "darkblue", "pink", "pink"]
    assert set(together["colour"][:2]) < set(cleaner.transform(frame)["colour"])
    alone = pd.concat(cleaner.transform(new[row : row + 1]) for row in range(4))
    assert_frame_equal(alone.astype(object), together.astype(object))
    assert_frame_equal(frame, before)
    assert_frame_equal(cleaner.transform(cleaner.transform(frame)), cleaner.transform(frame))


def test_the_log_counts_the_cells_that_changed(random):
    frame = pd.DataFrame({"c": random.choice(["oak", "OAK", "o-ak", "elm", "Elm"], 200)})
    cleaner = TableCleaner()
    changed = (cleaner.fit_transform(frame) != frame)["c"].sum()
    assert cleaner.log_.query("step == 'merge'")["rows"].sum() == changed > 50


def test_typos_are_suggested_and_merged_only_by_a_mapping():
    cells = ["asphalt"] * 30 + ["ashpalt", "Ashpalt"] + ["metal"] * 9
    cleaner = TableCleaner().fit(pd.DataFrame({"c": cells}))
    (message,) = cleaner.log_.query("step == 'typo'")["message"]
    assert "may be a typo of 'asphalt'" in message and len(set(cleaned(cells))) == 3
    assert cleaned(cells, merge={"c": {"ashpalt": "asphalt"}}) == ["asphalt"] * 32 + ["metal"] * 9


@pytest.mark.parametrize(
    "counts",
    [
        {"FuseA": 900, "FuseP": 3},
        {"Ward B": 90, "Ward C": 1},
        {"model12": 90, "model13": 1},
        {"north": 90, "worth": 40},
        {"INLAND": 6000, "ISLAND": 5},
    ],
)
def test_codes_and_common_levels_are_no_typos(counts):
    assert likely_typos(counts) == {}


def test_ids_lists_and_prose_are_left_as_written():
    frame = pd.DataFrame(
        {
            "key": [f"{letter}x{n}" for n in range(30) for letter in "aA"],
            "tags": ["a|bc", "ab|c", "a|c", "a|ab|bc", "bc|c", "a|ab"] * 10,
            "kept": ["aa", "Aa", "AA"] * 20,
        }
    )
    assert_frame_equal(TableCleaner(as_written=["kept"]).fit_transform(frame), frame)


def test_kinds_orders_and_placeholders():
    frame = pd.DataFrame(
        {"grade": ["low", "High", "mid", None], "days": [3, 999, 5, 999], "zone": [1, 2, 1, 3],
         "size": ["01", "12", "7", "3"], "job": ["cook", "Unknown", "cook", "vet"]}
    )  # fmt: skip
    cleaner = TableCleaner(
        orders={"Grade": ["low", "mid", "high"]},
        missing={"days": 999, "job": ["unknown"]},
        kinds={"zone": "category", "size": "number"},
    )
    found = cleaner.fit_transform(frame)
    assert_array_equal(found["grade"], [0, 2, 1, np.nan])
    assert_array_equal(found["days"], [3, np.nan, 5, np.nan])
    assert found["zone"].dtype == "category" and found["size"].tolist() == [1, 12, 7, 3]
    assert found["job"].isna().tolist() == [False, True, False, False]
    assert cleaner.transform(frame.assign(grade="top"))["grade"].isna().all()


def test_rows_go_only_on_request_and_never_from_new_rows(random):
    frame = pd.DataFrame(
        {"area": random.normal(100, 10, 100), "kind": ["house"] * 97 + ["shed"] * 3}
    )
    frame.loc[5, "area"], frame.loc[[7, 8], "area"] = 9000, frame.loc[6, "area"]
    y = np.arange(100.0)
    y[7] = y[6]
    plain = TableCleaner()
    assert len(plain.fit_resample(frame, y)[0]) == 100
    assert plain.log_[["step", "rows"]].to_numpy().tolist() == [["duplicates", 1], ["outliers", 1]]
    cleaner = TableCleaner(keep_rows="kind != 'Shed'", drop_duplicates=True, drop_outliers=["area"])
    X, kept = cleaner.fit_resample(frame, y)
    assert sorted(set(range(100)) - set(X.index)) == [5, 7, 97, 98, 99]
    assert_array_equal(kept, y[X.index])
    assert len(cleaner.transform(frame)) == 100
    with pytest.warns(DataWarning, match="fit_resample"):
        assert len(cleaner.fit_transform(frame, y)) == 100


@pytest.mark.parametrize("rows", [30, 300, 30_000])
@pytest.mark.parametrize("kind", ["normal", "uniform", "exponential", "lognormal", "poisson"])
def test_ordinary_distributions_have_no_outliers_but_a_planted_one(random, kind, rows):
    numbers = getattr(random, kind)(*[20] * (kind == "poisson"), size=rows).astype(float)
    assert outliers(numbers).sum() <= rows // 10_000
    numbers[3] = 1e7
    assert outliers(numbers)[3]


def test_duplicates_are_those_of_pandas(random):
    frame = pd.DataFrame(random.choice([0.0, -0.0, 1.5, np.nan], (400, 3)), columns=list("abc"))
    frame["text"], frame["whole"] = random.choice(np.array(["x", "y", None]), 400), frame["a"] > 1
    assert_array_equal(repeated_rows(frame), frame.duplicated())


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("instant", np.arange(1, 51), True),
        ("customerID", np.arange(50) * 37 + 1000, True),
        ("order_no", np.arange(50)[::-1] * 3.0, True),
        ("parcel", [f"0{n * 7919:08}" for n in range(50)], True),
        ("booking", [f"BK-{n * 31:x}" for n in range(50)], True),
        ("price", np.arange(50) * 37 + 1000, False),
        ("amount_paid", np.arange(50) * 37, False),
        ("number_of_views", np.arange(50) * 37, False),
        ("customer", np.arange(1, 301), True),
        ("account_number", np.arange(50) * 7919 + 10**7, True),
        ("token", [f"{n * 7919:08x}-ab{n:02}-face" for n in range(50)], True),
        ("temperature", np.arange(50), False),
        ("time_s", np.arange(300), False),
        ("week_number", np.arange(1, 53), False),
        ("reynolds_number", np.arange(1, 51) ** 3, False),
        ("highbid", np.arange(50) * 7 + 100, False),
        ("covid", np.arange(50) * 7 + 100, False),
        ("url", [f"https://example.org/login/{n}" for n in range(50)], False),
        ("day", np.arange(1, 51), False),
        ("built", np.arange(1950, 2000), False),
        ("user_id", np.arange(50) // 2, False),
        ("review", [f"it was {n} times too slow" for n in range(50)], False),
        ("amount", [*map(str, range(100, 149)), "call us"], False),
        ("sold", [f"2024-01-{1 + n // 2:02}T0{n % 2}:00" for n in range(50)], False),
    ],
)
def test_ids_are_told_from_amounts_that_do_not_repeat(name, values, expected):
    assert is_identifier(pd.Series(values, name=name)) == expected


def test_a_column_with_one_value_and_missing_cells_is_not_constant():
    assert is_constant(pd.Series(["a"] * 30)) and is_constant(pd.Series([np.nan] * 30))
    assert not is_constant(pd.Series(["a"] * 29 + [None]))


def test_a_tensor_comes_back_as_a_tensor():
    X = torch.tensor([[1.0, 999], [2, 3]])
    found = TableCleaner(missing={"x1": 999}).fit_transform(X)
    assert found.isnan().tolist() == [[False, True], [False, False]] and X[0, 1] == 999


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"merge": {"rooof": {"a": "b"}}}, "merge: .*'rooof'. Did you mean 'roof'"),
        ({"merge": {"roof": {"tile": ["a", "b"]}}}, "each wrong level with the one level"),
        ({"orders": {"roof": ["tile"]}}, "leaves out 'slate'"),
        ({"orders": {"roof": ["tile", "slate", "tile"]}}, "lists 'tile' twice"),
        ({"kinds": {"roof": "categroy"}}, "Did you mean 'category'"),
        ({"kinds": {"roof": "number"}}, "'roof' .* row 0 holds 'tile'"),
        ({"missing": {"area": "lots"}}, "'area' holds numbers, not 'lots'"),
        ({"drop_outliers": ["roof"]}, "'roof' does not hold numbers"),
        ({"keep_rows": "roof == 'tiles'"}, "No row is left .* Did you mean 'tile'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        TableCleaner(**options).fit(pd.DataFrame({"roof": ["tile", "slate"], "area": [1, 2]}))


@pytest.mark.filterwarnings("error")
def test_infinity_is_the_furthest_outlier_even_in_most_rows(random):
    frame = pd.DataFrame({"rate": [*random.normal(size=100), *[np.inf] * 200], "n": range(300)})
    assert TableCleaner().fit(frame).log_["message"].tolist() == [
        "Outliers of 'rate', which were kept: 200 rows, as far as inf in row 100."
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["rate", "order_no"])
@pytest.mark.parametrize("end", [np.inf, 1.7e308])
def test_numbers_at_the_ends_of_the_range_are_no_ids(name, end):
    assert not is_identifier(pd.Series([*range(298), end, -end], name=name))


@pytest.mark.parametrize(("wrong", "shown"), [(1059, "1059"), (20_050, "20,050")])
def test_the_log_writes_a_year_without_a_comma(wrong, shown):
    frame = pd.DataFrame({"built": [*range(1950, 2010), wrong]})
    assert TableCleaner().fit(frame).log_["message"].tolist() == [
        f"Outliers of 'built', which were kept: 1 row, as far as {shown} in row 60."
    ]


def test_columns_can_be_named_by_an_index():
    frame = pd.DataFrame({name: ["Oak", "OAK", "OAK"] for name in "abc"})
    found = TableCleaner(as_written=frame.columns[:2], drop_outliers=False).fit_transform(frame)
    assert found.iloc[0].tolist() == ["Oak", "Oak", "OAK"]


def test_a_restricted_copy_needs_fewer_columns_and_leaves_the_cleaner_whole():
    frame = pd.DataFrame({"roof": ["tile", "tile", "Tile"], "wall": "brick", "price": [1, 2, 9]})
    cleaner = TableCleaner(missing={"price": 9}).fit(frame)
    restricted = cleaner.restricted(["roof", "wall"], ["roof"], optional=["price"])
    assert list(restricted.feature_names_in_) == ["roof", "wall"]
    assert restricted.transform(frame[["roof"]]).to_dict("list") == {"roof": ["tile"] * 3}
    assert_frame_equal(restricted.transform(frame), cleaner.transform(frame)[["roof", "price"]])
    assert cleaner.kept_rows_.all() and not hasattr(restricted, "kept_rows_")
