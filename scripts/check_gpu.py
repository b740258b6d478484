"""Test the CUDA path on this machine's GPU, and time it. It runs from a bare checkout.

    python scripts/check_gpu.py [STAGE ...] [--device cuda:0] [--share 0.1] [--out gpu.json]
    python scripts/check_gpu.py --count FILE --target COLUMN

Each stage has a process of its own and ends within eight minutes. A failure stops no other. With no
GPU the stages run small, on the simulated device or else on the CPU, and their seconds say nothing
about a card. --count needs no GPU, but Linux and g++.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
STAGES = {
    "card": "the card, and each kernel's self-check, which also compiles them",
    "tests": "the tests that are marked cuda",
    "equality": "models of a million rows beside the CPU's, also in float32 mode and with TF32",
    "sanitizer": "the same under compute-sanitizer, if that is installed",
    "profile": "where the time of boosting and of a forest goes, by kernel",
    "sweep": "the sizes from which the GPU overtakes the CPU",
    "boosting": "10,000,000 x 28, beside XGBoost, LightGBM and CatBoost",
    "forests": "1,000,000 x 28, beside cuML",
    "linear": "cross-validated paths of Lasso, beside cuML",
    "networks": "the tabular network",
    "embeddings": "a neural embedding of categories with many levels",
    "neighbours": "nearest neighbours, beside cuML",
    "fit": "the whole default fit of 100,000 rows",
}
_STAGE_SECONDS = 470


def main() -> None:
    listed = "\n".join(f"  {name:11} {text}" for name, text in STAGES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"stages:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="all, if none is named")
    parser.add_argument("--device", default="cuda", help="the GPU to use")
    parser.add_argument("--share", type=float, default=1, help="of each stage's usual rows")
    parser.add_argument("--repeats", type=int, default=1, help="of each timing; the least counts")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu.json")
    parser.add_argument("--count", type=Path, metavar="FILE", help="count a default fit's launches")
    parser.add_argument("--target", metavar="COLUMN", help="the target, for --count")
    parser.add_argument("--rows-to", type=Path, help=argparse.SUPPRESS)  # in a stage's own process
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"no such stages: {', '.join(unknown)}")
    if bool(arguments.count) != bool(arguments.target):
        parser.error("--count and --target go together")
    sys.path.insert(0, str(ROOT))
    if arguments.count:
        from gpu_checks.counting import count_fit

        count_fit(arguments.count, arguments.target)
    elif arguments.rows_to:
        from gpu_checks.stages import run_stages

        run_stages(arguments)
    else:
        sys.exit(_run_all(arguments))


def _run_all(arguments: argparse.Namespace) -> int:
    results: dict[str, Any] = {}
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for name in arguments.stages or STAGES:
        print(f"\n== {name}: {STAGES[name]}", flush=True)
        results[name] = _run_stage(name, arguments)
        arguments.out.write_text(json.dumps(results, indent=1), "utf-8")
    for name, result in results.items():
        print(f"\n== {name}: {result['status']}, in {result['seconds']:.0f} s")
        _print_table(result["rows"])
    print(f"\nWritten to {arguments.out}")
    return int(any(result["status"] != "passed" for result in results.values()))


def _run_stage(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """What it had found is kept, however it ends."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        path.touch()
        options = [f"--{key}={getattr(arguments, key)}" for key in ("device", "share", "repeats")]
        command = [sys.executable, __file__, name, *options, f"--rows-to={path}"]
        try:
            code = subprocess.run(command, timeout=_STAGE_SECONDS).returncode
            status = f"failed with status {code}" if code else "passed"
        except subprocess.TimeoutExpired:
            status = "ran out of time (try a lower --share)"
        rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    if status == "passed" and any("failure" in row for row in rows):
        status = "failed"
    return {"status": status, "seconds": time.monotonic() - started, "rows": rows}


def _print_table(rows: list[dict[str, Any]]) -> None:
    def shown(value: Any) -> str:
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([shown(row.get(name, "")) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


if __name__ == "__main__":
    main()
