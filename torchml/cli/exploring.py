"""``torchml explore``: read the file, survey it, write the page and show the findings."""

from pathlib import Path

from torchml.cli.loading import Roles, load_table
from torchml.cli.output import files_of, open_log, show
from torchml.core.errors import printable
from torchml.core.files import check_writable
from torchml.eda.analysis import analyze_table
from torchml.eda.exploration import Exploration
from torchml.report.exploration import exploration_page, exploration_view
from torchml.table.sources import Source


def run_explore(
    source: Source | str, target: str | None, time: str | None, out: Path | None, as_json: bool
) -> None:
    log, out = open_log(), out or Path("torchml-output", "explore.html")
    check_writable([out], files_of(source))
    # As a regression's, the target is read whatever it holds, and a non-numeric cell is a finding.
    loaded = load_table(source, Roles(target, time=time), "regression", log)
    frame = loaded.frame.drop(columns=loaded.roles.drop)
    found = analyze_table(frame, loaded.roles.target, loaded.roles.time)
    is_file = isinstance(source, Source) and not source.is_standard_input
    exploration_page(found, Path(loaded.origin).name if is_file else loaded.origin).save(out)
    summary = Exploration(found).summary | {"source": loaded.origin, "page": str(out)}
    page = show(
        summary | {"warnings": list(map(str, loaded.warnings))},
        exploration_view(found),
        as_json,
        log,
    )
    page.print(printable(f"Saved {out}."), soft_wrap=True)
