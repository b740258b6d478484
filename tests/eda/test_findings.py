import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from torchml import explore, read_table

ROWS = 600


@pytest.fixture
def clean(random):
    table = pd.DataFrame(
        {
            "a": random.normal(50, 10, ROWS),
            "b": random.uniform(0, 30, ROWS).round(),
            "town": random.choice(["Boston", "Denver", "Seattle"], ROWS).astype(object),
        }
    )
    return table.assign(y=table["a"] + random.normal(0, 10, ROWS))


def found(table, target=None, **options):
    return [(f.kind, f.column) for f in explore(table, target, **options).findings]


def message(table, target=None):
    (text,) = {finding.message for finding in explore(table, target).findings}
    return text


def with_cells(values, *cells):
    values = np.array(values, object if isinstance(cells[0], str) else float)
    values[7 : 7 + len(cells)] = cells
    return values


def clean_table(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "normal": random.normal(size=rows),
            "uniform": random.uniform(-5, 5, rows),
            "price": random.lognormal(10, 1, rows).round(),
            "wait": random.exponential(3, rows).round(2),
            "gamma": random.gamma(2, 2, rows),
            "beta": random.beta(0.5, 0.5, rows),
            "visits": random.poisson(4, rows),
            "tries": random.geometric(0.3, rows),
            "age": random.integers(18, 100, rows),
            "offset": random.integers(-1, 30, rows),
            "score": random.integers(0, 1000, rows),
            "rating": random.integers(1, 6, rows),
            "year": random.integers(1950, 2020, rows),
            "price change": random.normal(2, 1, rows),
            "two humps": random.normal(size=rows) + 8 * random.integers(0, 2, rows),
            "incomplete": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "day": np.datetime64("2020-01-01") + random.integers(0, 900, rows),
            "grade": random.choice(["A+", "A", "A-", "B+"], rows),
            "member": random.random(rows) < 0.4,
        }
    )
    y = table["normal"] + np.sin(table["rating"]) + random.normal(0, 0.5, rows)
    return table.assign(y=y if seed % 2 else np.where(y > y.median(), "yes", "no"))


@pytest.mark.parametrize("rows", [40, 300, 5000])
@pytest.mark.parametrize("seed", range(4))
def test_clean_tables_have_no_findings(rows, seed):
    assert found(clean_table(rows, seed), "y") == []


def test_standardised_ages_and_rows_equal_by_chance_are_no_findings(random):
    assert found(datasets.load_diabetes(as_frame=True).frame, "target") == []
    for width in (1, 3, 9, 12):
        assert found(pd.DataFrame(random.choice(list("abc"), (ROWS, width)))) == []


@pytest.mark.parametrize(
    ("name", "low", "high", "cells", "kind", "said"),
    [
        ("Yr Built", 1900, 2010, [2207], "impossible", "2207 in row 7"),
        ("year", 1900, 2010, [0, 0], "impossible", "year = [0] under [missing]"),
        ("age", 18, 80, [-4], "impossible", "cannot be an age"),
        ("age", 18, 80, [250], "impossible", "cannot be an age"),
        ("floorArea", 30, 90, range(-20, -12), "impossible", 'keep = ["floorArea >= 30"]'),
        ("fat %", 5, 60, [130], "impossible", "0 to 100"),
        ("lat", 30, 60, [-120], "impossible", "-90 to 90"),
        ("x", 0, 90, [np.inf], "impossible", "inf in row 7"),
        ("x", 0, 28, [999] * 400, "placeholder", 'x_known = "x is not missing"'),
        ("x", 0, 90, [-1] * 90, "placeholder", "-1 in 90 rows (15%)"),
        ("age", 18, 80, [-999], "placeholder", "age = [-999]"),
        ("x", 0, 200, [200] * 40, "capped", "40 rows (6.7%) have exactly this highest"),
        ("x", 51, 200, [50] * 40, "capped", "lowest"),
        ("x", 0, 90, [5000, 4000], "outliers", "2 outliers, as far out as 5000 in row 7"),
        ("x", 0, 90, [-3000], "outliers", "--drop-outliers x"),
        ("x", 1, 90, [0] * 570, "indicator", "0 in 95% of the rows"),
        ("x", 0, 2, [0], "indicator", "only 0 and 1"),
        ("x", 0, 90, [np.nan] * 450, "missing", "75%"),
        ("x", 3, 4, [3], "constant", "is 3 in every row"),
        ("a b", 3, 4, [4, 4], "constant", '--drop "a b"'),
        ("shop_id", 1, 9, [1], "code", "--categorical shop_id"),
        ("month", 1, 13, [1], "code", "calendar"),
        ("patient_nbr", 1, 300, [1], "group", "--group patient_nbr"),
        ("x", 0, 900, ["call us"], "stray-text", "row 7 holds the text 'call us'"),
    ],
)
def test_a_planted_fault_is_the_only_finding(name, low, high, cells, kind, said, clean, random):
    clean[name] = with_cells(random.integers(low, high, ROWS), *cells)
    (finding,) = explore(clean, "y").findings
    assert (finding.kind, finding.column) == (kind, name)
    assert said in finding.message


def test_a_date_far_from_the_rest_is_impossible(clean):
    clean["sold"] = pd.date_range("2020-01-01", periods=ROWS).where(clean.index != 5, "1900-01-01")
    assert "holds 1900-01-01 in row 5" in message(clean)


def test_codes_with_letters_are_not_numbers_with_stray_text(clean, random):
    clean["diagnosis"] = with_cells(random.integers(100, 900, ROWS), *(f"V{n}" for n in range(9)))
    assert found(clean) == []


def test_spellings_and_typos(clean):
    clean.loc[:3, "town"] = ["boston", "BOSTON", "Seatle", "Seatle"]
    typo, spelling = explore(clean).findings
    assert '"Seatle" = "Seattle" under [merge.town]' in typo.message
    assert all(repr(text) in spelling.message for text in ("Boston", "boston", "BOSTON"))


def test_duplicates_are_counted_apart_from_ids(clean):
    table = pd.concat([clean, clean[:12]], ignore_index=True)
    assert "12 rows (2%) repeat an earlier row, first in row 600" in message(table)
    table = table.assign(id=range(len(table)), copy=table["a"])
    assert found(table) == [("duplicates", None), ("duplicates", "copy"), ("id", "id")]


def test_rows_that_repeat_with_their_id_are_not_chance(random):
    table = pd.DataFrame({"id": range(ROWS), "vote": random.choice(["yes", "no"], ROWS)})
    assert found(table) == [("id", "id")]
    assert "3 rows" in explore(pd.concat([table, table[:3]])).findings[0].message


def test_the_target_gets_its_own_advice(clean):
    capped = clean.assign(y=clean["y"].clip(upper=70))
    assert 'keep = ["y < 70"] under [rows]' in message(capped, "y")
    assert "'1' has 60 rows (10%)" in message(clean.assign(y=clean.index % 10 // 9), "y")
    spelt = clean.assign(y=with_cells(["yes", "no"] * (ROWS // 2), "Yes"))
    assert found(spelt, "y") == [("spelling", "y")]
    assert "missing in 3 rows" in message(clean.assign(y=clean["y"][3:]), "y")


def test_a_code_is_told_by_the_target_whatever_its_name(clean, random):
    clean["x"] = random.integers(0, 10, ROWS)
    assert found(clean.assign(y=clean["y"] + 40 * (clean["x"] % 2)), "y") == [("code", "x")]
    assert found(clean.assign(y=clean["y"] + 2 * (clean["x"] - 4) ** 2), "y") == []


@pytest.mark.parametrize(
    ("rule", "columns"),
    [
        (lambda t: t["a"] + t["b"], ["a", "b"]),
        (lambda t: t["a"] > 50, ["a"]),
        (lambda t: t["a"] * t["town"].map({"Boston": 2, "Denver": 1, "Seattle": 1.5}), ["a"]),
    ],
)
def test_leaks(rule, columns, clean):
    assert found(clean.assign(y=rule(clean)), "y") == [("leak", name) for name in columns]


def test_the_time_is_no_leak(clean):
    table = clean.assign(when=np.linspace(0, 9, ROWS), y=np.sin(np.linspace(0, 9, ROWS)))
    assert (found(table, "y"), found(table, "y", time="when")) == ([("leak", "when")], [])


REAL = {
    ("AmesHousing.tsv.gz", "SalePrice"): {
        "impossible": {"Garage Yr Blt"},
        "capped": {"Year Remod/Add"},
        "code": {"MS SubClass", "Mo Sold"},
        "id": {"Order", "PID"},
        "missing": {"Alley", "Fence", "Misc Feature", "Pool QC"},
    },
    ("california_housing.csv.gz", "median_house_value"): {
        "capped": {"median_house_value", "median_income", "housing_median_age"}
    },
    ("FuelConsumptionCo2.csv", "CO2EMISSIONS"): {"leak": {"FUELCONSUMPTION_COMB"}},
    ("bank.csv.gz", "y"): {"placeholder": {"pdays"}, "imbalance": {"y"}, "missing": {"poutcome"}},
    ("bank-additional-full.csv.gz", "y"): {
        "placeholder": {"pdays"},
        "imbalance": {"y"},
        "duplicates": {None},
    },
    ("diabetic_data.csv.gz", "readmitted"): {
        "group": {"patient_nbr"},
        "imbalance": {"readmitted"},
        "code": {"admission_type_id", "discharge_disposition_id", "admission_source_id"},
        "id": {"encounter_id"},
        "missing": {"weight"},
    },
    ("bike_hour.csv.gz", "cnt"): {
        "leak": {"casual", "registered"},
        "code": {"season", "mnth", "hr", "weekday"},
        "id": {"instant"},
    },
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), REAL)
def test_findings_in_real_files(name, target, data):
    kinds = {}
    for kind, column in found(read_table(data / name), target):
        if kind not in ("outliers", "indicator", "constant"):
            kinds.setdefault(kind, set()).add(column)
    assert kinds == REAL[name, target]


@pytest.mark.filterwarnings("error")
def test_a_time_proxy_that_ends_in_infinities_is_no_leak():
    days = np.arange(300.0)
    table = pd.DataFrame({"day": days, "wear": np.where(days < 295, days**1.1, np.inf)})
    table["cost"] = np.sin(days / 20)
    findings = explore(table, "cost", time="day").findings
    assert [(finding.kind, finding.column) for finding in findings] == [("impossible", "wear")]
