"""The frame of every page: text stays text, and nothing leaks out or in."""

import base64
import re
import warnings
from xml.etree import ElementTree

import matplotlib
import pytest

from tests.report.browser import PHONE
from torchml.report.charts import Charts, legend_above, plain_numbers

ODD = ["<script>alert(1)</script>", "$x_1$", "[red]", "=1+1", "_価格 🏠", '"><img src=x>', r"$\x{$"]


def texts_of(address):
    """What a reader sees in an embedded chart."""
    drawing = ElementTree.fromstring(base64.b64decode(address.split(",")[1]))
    return [(text.text or "").strip() for text in drawing.findall(".//{*}text")]


def plotted_texts(html):
    addresses = re.findall(r'src="(data:image[^"]*)"', html)
    return {text for address in addresses for text in texts_of(address)}


def test_labels_are_drawn_as_they_are_whatever_the_users_settings():
    charts, settings = Charts(), {"text.usetex": True, "axes.formatter.use_mathtext": True}
    with warnings.catch_warnings(action="error"), matplotlib.rc_context(settings):
        with charts.draw("bars", "Bars", "Bars.") as ax:
            bars = ax.barh(range(len(ODD)), range(len(ODD)), tick_label=ODD)
            legend_above(ax, {bars[0]: "_key"})
        assert matplotlib.rcParams["text.usetex"]
    assert set(texts_of(charts["bars"].address)) >= {*ODD, "_key"}
    figure = charts["bars"].figure
    assert figure.canvas.manager is None
    assert "$x_1$" in figure._repr_svg_()


@pytest.mark.parametrize(
    ("ends", "scale", "expected"),
    [
        ((0, 500_000), "linear", "200k"),
        ((1990, 2020), "linear", "2000"),
        ((1_000_000.1, 1_000_000.5), "linear", "1,000,000.3"),
        ((-0.3, 0.3), "linear", "0"),
        ((1e-3, 10), "log", "0.01"),
        ((2, 400), "log", "100"),
    ],
)
def test_ticks_are_plain_and_distinct(ends, scale, expected):
    charts = Charts()
    with charts.draw("line", "Line", "A line.") as ax:
        ax.set(xscale=scale, xlim=ends, yticks=[])
        plain_numbers(ax.xaxis)
    ticks = texts_of(charts["line"].address)
    assert expected in ticks
    assert len(set(ticks)) == len(ticks) > 1


@pytest.mark.slow
def test_the_browser_notices_each_kind_of_fault(browser, tmp_path):
    path = tmp_path / "faulty.html"
    path.write_text(
        '<meta name="viewport" content="width=device-width"><script>console.error(1)</script>'
        '<img src="absent.png"><div style="width: 500px">wide</div>'
    )
    kinds = {"scripts", "broken", "undescribed", "overflow", "requests", "console"}
    assert set(browser.faults(path, PHONE)) == kinds
