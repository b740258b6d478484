"""The page of an evaluation, and the report of the jobs that have more to show."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.report.test_fit_page import odd, quick, words  # noqa: F401
from tests.report.test_pages import ODD, plotted_texts


@pytest.fixture(scope="module")
def evaluation(odd):  # noqa: F811
    X, y = odd
    return quick().fit(X, y).evaluate(X.replace({ODD[0]: {ODD[2]: "<i>new"}}), y, ODD[0], goal=0.5)


def test_a_notebook_shows_each_section_with_the_users_text_as_text(evaluation):
    html = evaluation._repr_html_()
    headings = list(map(words, re.findall("<h2>(.*)</h2>", html)))
    assert headings == [
        "Verdict",
        "Scores",
        "Drift",
        f"By {ODD[0]}",
        "Where it is weak",
        "Gains and lift",
    ]
    assert not re.search("<script|<b>|<i>|<img src=x", html)
    assert "levels that the model never saw: '<i>new'" in words(html)
    assert "<i>new" in plotted_texts(html)
    assert html.count("<img") == len(evaluation.figures)


@pytest.mark.slow
def test_it_is_sound_in_a_browser(evaluation, browser, tmp_path):
    evaluation.save(tmp_path / "page.html")
    assert "The goal, roc_auc 0.5 or better, is met" in browser.check(tmp_path / "page.html")


@pytest.mark.slow
def test_exposure_several_targets_and_forecasts_have_their_own_parts(random):
    X = pd.DataFrame({"day": np.arange(300), "load": random.uniform(size=300)})
    years = pd.Series(random.uniform(1, 2, 300), name="years")
    y = pd.Series(random.poisson(years * np.exp(1 + 2 * X["load"])), name="claims")
    counts = quick(models=["poisson"]).fit(X, y, exposure=years).report(y=y)
    assert counts.figures["actual against expected"].axes[0].get_ylabel() == "claims per years"
    assert "adds to the logarithm of the prediction" in words(counts.html)
    both = quick().fit(X, pd.DataFrame({"a": y, "b": years + X["load"]})).report()
    assert "Each target" in words(both.html)
    assert "actual against expected of b" in both.figures
    forecast = quick(horizon=3).fit(X, y, time=X["day"]).report()
    assert len(forecast.figures["error by step"].axes[0].lines[0].get_ydata()) == 3
    assert not any("left out:" in own.html for own in (counts, both, forecast))
