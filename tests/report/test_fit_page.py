"""The pages of ``fit`` and of ``encodings``."""

import re
import sys
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import median_absolute_error

import torchml
from tests.cli.test_commands import run
from tests.report.browser import DESKTOP
from tests.report.test_pages import ODD, plotted_texts
from torchml import AutoModel
from torchml.auto.diagnostics import evidence

SECTIONS = ["Verdict", "Leaderboard", "Predictions", "Where it is weak", "Gains and lift"]
SECTIONS += ["Reasons", "Columns", "Tuning", "Cleaning", "Reproduce"]


def quick(**options):
    return AutoModel(**{"models": ["ridge"], "folds": 2} | options)


def words(html):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.S)).split())


@pytest.fixture(scope="module")
def odd():
    """A table whose names, cells and classes all look like markup."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 3)), columns=ODD[1:4])
    X[ODD[0]] = random.choice(ODD[1:], 300)
    total = X[ODD[1:4]].sum(axis=1) + 3 * (X[ODD[0]] == ODD[1])
    return X, pd.Series(np.where(total > 0.5, ODD[1], "<script>"), name="<b>$y$")


@pytest.fixture(scope="module")
def odd_model(odd):
    return quick(models=["lasso"], goal=0.6).fit(*odd)


@pytest.fixture(scope="module")
def odd_page(odd_model):
    return odd_model.report()


def test_the_page_has_each_section_and_each_plot_as_a_figure(odd_model, odd_page):
    assert re.findall("<h2>(.*)</h2>", odd_page.html) == SECTIONS
    shown, summary = words(odd_page.html), odd_model.summary_
    assert summary["verdict"]["text"] in shown
    assert f"Test roc_auc {summary['leaderboard'][0]['test_score']:.4f}" in shown
    assert "The goal, roc_auc 0.6 or better, is met" in shown
    assert "models=['lasso'], random_state=0, ).fit(X, y)" in shown
    names = {"leaderboard", "roc", "precision and recall", "calibration", "confusion"}
    names |= {"importance", "effect of $x_1$", "tuning of lasso", "lasso path"}
    names |= {"gains", "actual against expected", "contributions"}
    assert set(odd_page.figures) > names
    assert all(isinstance(figure, Figure) for figure in odd_page.figures.values())
    assert odd_page.html.count("<img") == len(odd_page.figures)


def test_names_and_cells_stay_text_in_the_page_and_its_plots(odd_page):
    assert not re.search("<script|<b>|<img src=x", odd_page.html)
    assert all(text in words(odd_page.html) for text in [*ODD[:4], "<b>$y$"])
    assert plotted_texts(odd_page.html) >= {*ODD[1:], "<script>"}


def test_a_loaded_model_shows_the_same_page_in_a_notebook(odd_model, odd_page, tmp_path):
    torchml.save(odd_model, tmp_path / "model.safetensors")
    loaded = torchml.load(tmp_path / "model.safetensors")
    assert loaded._repr_mimebundle_()["text/html"] == odd_page._repr_html_()
    assert "<html" not in odd_page._repr_html_()
    assert "torchml-page" not in quick()._repr_mimebundle_().get("text/html", "")


def test_a_run_with_no_time_has_a_page_about_its_baseline(houses):
    shown = words(quick(time_limit=1e-12).fit(*houses).report().html)
    assert "The winner is the baseline, so no column matters" in shown
    assert "No tuning curve" in shown


@pytest.mark.slow
def test_a_custom_metric_no_test_set_and_a_part_that_failed(houses, monkeypatch):
    monkeypatch.setattr(evidence, "coefficient_path", lambda *_: 1 / 0)
    model = quick(models=["lasso"], metric=median_absolute_error, test_size=0).fit(*houses)
    shown = words(model.report().html)
    assert "Lower median_absolute_error is better" in shown
    assert "each predicted by the fold that held it out" in shown
    assert "The Lasso path was left out: it failed with ZeroDivisionError" in shown
    assert "metric=median_absolute_error," in shown


@pytest.mark.slow
def test_the_call_to_reproduce_names_what_fit_was_given(houses):
    model = quick(time_limit=1e-12).fit(*houses, np.arange(len(houses[1])) + 1, test_data=houses)
    shown = words(model.report().html)
    assert "fit(X, y, sample_weight=sample_weight, test_data=test_data)" in shown
    assert "Rows count by their weights. Half" in shown


@pytest.mark.slow
def test_a_hundred_classes(random, browser, tmp_path):
    y = np.arange(1000) % 100
    X = np.c_[y // 10, y % 10] + random.normal(0, 0.3, (1000, 2))
    quick(models=["knn"], task="classification").fit(X, y).report().save(tmp_path / "page.html")
    assert "The commonest mistakes" in browser.check(tmp_path / "page.html")


@pytest.mark.slow
def test_the_commands_write_pages_that_are_sound_in_a_browser(odd, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd[0].assign(**{odd[1].name: odd[1], "<i>same": 1}).to_csv("odd.csv", index=False)
    own = {"fit": ["--models", "ridge"], "encodings": ["--models=linear", "--encodings=target"]}
    for command, page in {"fit": "report.html", "encodings": "encodings.html"}.items():
        arguments = [command, "odd.csv", "--target", odd[1].name, "--folds=3", *own[command]]
        monkeypatch.setattr(sys, "argv", ["torchml", *arguments])
        run(*arguments)
        shown = browser.check(f"torchml-output/{page}")
        assert all(text in shown for text in (ODD[0], "<b>$y$", f"torchml {command} odd.csv"))
        assert ("<i>same" in shown) == (command == "fit")


@pytest.mark.slow
def test_a_page_in_a_notebook_restyles_nothing_around_it(odd_page, browser, tmp_path):
    tags = ["h1", "h2", "p", "pre", "figure", "nav", "summary", "table", "footer"]
    around = "".join(f'<{tag} class="outside note facts scrolls quiet"></{tag}>' for tag in tags)
    script = """return [...document.querySelectorAll(".outside")].map(getComputedStyle).map(
        style => [...style].filter(name => !/origin|size|width|height/.test(name))
            .map(name => style.getPropertyValue(name)))"""
    styles = []
    for name, inline in {"without": "", "with": odd_page._repr_html_()}.items():
        (tmp_path / f"{name}.html").write_bytes(f"<!DOCTYPE html>{around}{inline}".encode())
        browser.open(tmp_path / f"{name}.html", DESKTOP)
        styles.append(browser.driver.execute_script(script))
    assert len(styles[0]) == len(tags)
    assert styles[0] == styles[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "separator", "target", "first"),
    [
        ("AmesHousing.tsv.gz", "\t", "SalePrice", {"Gr Liv Area", "Overall Qual"}),
        ("bank.csv.gz", ";", "y", {"duration"}),
        ("diabetic_data.csv.gz", ",", "readmitted", {"number_inpatient"}),
    ],
)
def test_real_files(data, browser, tmp_path, file, separator, target, first):
    X = pd.read_csv(data / file, sep=separator, low_memory=False).sample(2900, random_state=0)
    model = quick(encoders="native").fit(X, X.pop(target))
    assert first & set(model.state_.evidence.columns.names[:2])
    model.report().save(tmp_path / "page.html")
    assert "left out:" not in browser.check(tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 1e6


@pytest.mark.slow
def test_a_comparison_shows_inline(houses):
    found = torchml.compare_encodings(*houses, encodings=["target"], models=["linear"], folds=3)
    assert found.verdict in words(found._repr_html_())
    assert plotted_texts(found._repr_html_()) > {"one-hot", "target"}
