"""``torchml encodings``: read the file, compare the encodings, write and show the result."""

from pathlib import Path
from typing import Any

from torchml.auto.encodings.comparison import compare_encodings
from torchml.cli.loading import Roles, load_table
from torchml.cli.output import files_of, json_bytes, open_log, own_command, show
from torchml.cli.progress import prepare_kernels, shown_progress
from torchml.core.errors import printable
from torchml.core.files import check_writable, sole_writer, write_atomically
from torchml.core.warnings import collecting
from torchml.metrics.scoring import BY_NAME
from torchml.report.comparison_page import comparison_page
from torchml.report.plots import differences_png
from torchml.report.terminal import comparison_view
from torchml.table.sources import Source


def run_encodings(
    source: Source | str, roles: Roles, options: dict[str, Any], out: Path, as_json: bool
) -> None:
    log, chart_path, summary_path = open_log(), out / "encodings.png", out / "encodings.json"
    page_path = out / "encodings.html"
    check_writable([page_path, chart_path, summary_path], files_of(source))
    task = options.pop("task") or ("regression" if options["log_target"] else None)
    loaded = load_table(source, roles, task, log)
    y, weights, groups, times = loaded.roles.columns(loaded.frame)
    options |= {"task": loaded.task, "categorical": loaded.roles.categorical}
    X = loaded.roles.features(loaded.frame)
    prepare_kernels(log, options["device"])
    with shown_progress(log) as progress, collecting():  # the summary has them
        found = compare_encodings(
            X, y, weights, groups=groups, time=times, progress=progress, **options
        )
    warnings, metric = (
        [*map(str, loaded.warnings), *found.summary["warnings"]],
        found.summary["metric"],
    )
    summary = found.summary | {"warnings": warnings, "source": loaded.origin}
    chart = differences_png(found.results, metric, BY_NAME[metric].sign)
    page = comparison_page(summary, own_command()).html.encode()
    with sole_writer(summary_path):
        write_atomically({page_path: page, chart_path: chart, summary_path: json_bytes(summary)})
    shown = show(summary, comparison_view(summary), as_json, log)
    saved = f"Saved {page_path}, {chart_path.name} and {summary_path.name}."
    shown.print(printable(saved), soft_wrap=True)
