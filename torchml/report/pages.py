"""Pages: one HTML file each, with no script and nothing to fetch."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from torchml import __version__
from torchml.core.errors import printable
from torchml.core.files import write_atomically
from torchml.report.charts import Charts


@dataclass(frozen=True, eq=False)
class Page:
    """A report that shows inline in a notebook, and can be saved as one file.

    Attributes
    ----------
    title : str
    html : str
        The whole document.
    figures : dict of str to matplotlib.figure.Figure
        Each of its plots, by name.
    """

    title: str
    html: str = field(repr=False)
    figures: dict[str, Figure] = field(repr=False)
    _inline: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to ``path``. A failure leaves an earlier file as it was."""
        write_atomically({Path(path): self.html.encode()})

    def _repr_html_(self) -> str:
        return self._inline


def render(template: str, title: str, subtitle: str, charts: Charts, **context: Any) -> Page:
    """The page whose content is ``templates/<template>``, filled from ``context``."""
    templates, sections = _templates(), list[str]()
    content = templates.get_template(template).render(charts=charts, sections=sections, **context)
    parts = {"title": title, "subtitle": subtitle, "sections": sections, "content": Markup(content)}
    html, inline = (
        templates.get_template(name).render(parts) for name in ("document.html", "layout.html")
    )
    return Page(title, html, {name: chart.figure for name, chart in charts.items()}, inline)


def _without_controls(value: Any) -> Any:
    return printable(value) if type(value) is str and not value.isprintable() else value


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("torchml.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_without_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["version"] = __version__
    templates.filters["thousands"] = "{:,}".format
    return templates
