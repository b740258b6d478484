import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from torchml import explore, read_table
from torchml.eda.findings import Finding
from torchml.report.exploration import exploration_page, group_findings

NASTY = ["<script>a()</script>", "$x_1$", "[red]", "=1+1"]


def drawn_text(html):
    images = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", html)
    return {
        t for image in images for t in ElementTree.fromstring(base64.b64decode(image)).itertext()
    }


def test_many_findings_of_one_kind_are_folded():
    leak = [Finding("leak", name, "a and b") for name in "ab"]
    first, second = group_findings(
        leak + [Finding("outliers", f"x{n}", f"far {n}") for n in range(30)]
    )
    assert (first.first, first.rest, first.is_serious) == (["a and b"], [], True)
    assert (second.first, len(second.rest), second.is_serious) == (["far 0"], 29, False)
    assert second.also.startswith("Also 'x1', 'x2'")
    assert second.also.endswith("and 21 more")


def test_each_plot_is_a_figure_of_the_data(houses):
    X, y = houses
    figures = explore(X[["sold", "roof", "area"]], y).figures
    assert {"target over time", "price by roof", "correlations", "missing values"} < set(figures)
    assert figures["histogram of price"].axes[0].patches[0].get_data().values.sum() == len(y)
    roofs = figures["levels of roof"].axes[0]
    counts = X["roof"].value_counts()
    assert [label.get_text() for label in roofs.get_yticklabels()] == list(counts.index)
    assert roofs.texts[-1].get_text() == f"{counts.iloc[-1]} (rare)"
    figures["correlations"].savefig(file := io.BytesIO(), format="png")
    assert file.getvalue().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_wide_table_says_what_it_leaves_out(random):
    values = random.normal(size=(40, 400))
    values[:, 399] = values[:, 0] + random.normal(0, 0.3, 40)
    page = exploration_page(explore(values, 0).analysis, "a table", max_plots=2)
    assert "histogram of x399" in page.figures
    assert "Only the first 2 of these 399 columns" in page.html
    assert "the first 200 columns" in page.html


@pytest.mark.slow
def test_users_text_stays_text(browser, random, tmp_path):
    table = pd.DataFrame({name: random.normal(size=90) for name in NASTY[:3]})
    table[NASTY[3]], table["<img src=a onerror=b()>"] = random.choice(NASTY, 90), NASTY[0]
    table["day"] = np.datetime64("2020-01-01") + np.arange(90)
    explore(table, NASTY[3]).save(page := tmp_path / "page.html")
    text = browser.check(page)
    assert all(name in text for name in table)
    assert f"is '{NASTY[0]}' in every row" in text
    assert set(NASTY) <= drawn_text(page.read_text(encoding="utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target", "said"),
    [
        ("AmesHousing.tsv.gz", "SalePrice", "'Garage Yr Blt' holds 2207"),
        ("bank.csv.gz", "y", "'pdays' is -1 in 3,705 rows"),
        ("diabetic_data.csv.gz", "readmitted", "--group patient_nbr"),
    ],
)
def test_pages_of_real_files(name, target, said, data, browser, tmp_path):
    explore(read_table(data / name), target).save(page := tmp_path / "page.html")
    text = browser.check(page)
    assert text.index(said) < text.index("Sample rows")
    assert page.stat().st_size < 2e6
