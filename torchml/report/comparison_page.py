"""The page of a comparison of encodings."""

from typing import Any

import pandas as pd

from torchml.metrics.scoring import BY_NAME
from torchml.report.charts import Charts, legend_above, plain_numbers
from torchml.report.pages import Page, render
from torchml.report.plots import difference_marks, encoding_label, kind_colours, size_marks
from torchml.report.style import short_label
from torchml.report.wording import comparison_folds_text, difference_text, score_text


def comparison_page(summary: dict[str, Any], command: str | None = None) -> Page:
    """``command`` is what to run for the same result."""
    metric, results, charts = summary["metric"], summary["results"], Charts()
    sign = BY_NAME[metric].sign
    frame = pd.DataFrame(results).astype(dict.fromkeys(("difference", "low", "high"), float))
    height = 0.8 + 0.26 * frame["model"].value_counts().max()
    for model, own in frame.groupby("model", sort=False):
        alt = f"How far each encoding's {metric} is from one-hot's with {model}, with intervals."
        with charts.draw(str(model), str(model), alt, height, 3.4) as ax:
            ax.set_yticks(
                difference_marks(ax, own, sign), list(map(encoding_label, own["encoding"]))
            )
            ax.margins(y=0.5 / len(own))
            ax.set_xlabel(f"change in {metric} from one-hot")
            plain_numbers(ax.xaxis, 3)
    against, colours = list(charts.values()), kind_colours(frame)
    for model, own in frame.groupby("model", sort=False):
        alt = f"The {metric} of each encoding with {model}, against the columns that it makes."
        with charts.draw(f"{model} by size", str(model), alt, 2.9, 3.4) as ax:
            size_marks(ax, own, colours)
            ax.set(xlabel="columns", ylabel=metric)
            plain_numbers(ax.yaxis, 4)
            legend_above(ax, {line: short_label(line.get_label(), 16) for line in ax.lines})
    best = max(range(len(results)), key=lambda index: sign * results[index]["score"])
    rows = [
        [
            *(entry[key] for key in ("model", "encoding")),
            *(score_text(entry[key], metric) for key in ("score", "std")),
            difference_text(entry, metric),
            entry["outcome"] or "",
            f"{entry['columns']:,}",
            f"{entry['seconds']:.1f}",
        ]
        for entry in results
    ]
    source = f" of {summary['source']}" if "source" in summary else ""
    sizes = f"{summary['rows']:,} rows in {comparison_folds_text(summary)}"
    subtitle = f"{summary['task'].capitalize()}{source}: {sizes}."
    title = f"Encodings for predicting {summary['target'] or 'y'}"
    context = {"summary": summary, "rows": rows, "best": best, "sign": sign, "command": command}
    context |= {"against": against, "sizes": list(charts.values())[len(against) :]}
    context["by_fold"] = [
        [entry["model"], entry["encoding"], *(score_text(s, metric) for s in entry["fold_scores"])]
        for entry in results
    ]
    context["has_units"] = BY_NAME[metric].has_units
    return render("comparison.html", title, subtitle, charts, **context)
