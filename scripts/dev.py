"""Set up a virtual environment in .venv, if it is not there yet, and use it.

python scripts/dev.py demo           run the main job on the embedded example
python scripts/dev.py check          run ruff, mypy, the import contract and the tests
python scripts/dev.py check --all    and the slow tests too
python scripts/dev.py docs           build the manual and the API reference into site/
"""

import argparse
import hashlib
import os
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
TORCH = "torch==2.13.0"
TREES = "torchml/trees/"
OTHER_KERNELS = ["torchml/linear/", "torchml/neighbors/", "torchml/cluster/"]


def run(program: str, *arguments: str) -> None:
    print(f"$ {program}", *arguments, flush=True)
    status = subprocess.run([PROGRAMS / program, *arguments], cwd=ROOT).returncode
    if status:
        sys.exit(status)


def set_up(extras: str) -> None:
    recipe = (ROOT / "pyproject.toml").read_bytes() + f"{TORCH}{extras}".encode()
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if stamp.exists():
        return
    if not PROGRAMS.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    for requirement in ([TORCH], ["--editable", f".{extras}"]):
        run("python", "-m", "pip", "install", "--quiet", "--no-compile", *requirement)
    stamp.touch()


def check(everything: bool) -> None:
    set_up("[dev,slow-tests]" if everything else "[dev]")
    # The workers already fill the cores. A test that is about threads asks for them.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("lint-imports", "--no-logo")  # which a Windows code page cannot spell
    # These examples leave the kernels in Numba's cache, or each worker would compile them again.
    with ThreadPoolExecutor(2) as pool:
        jobs = [
            pool.submit(run, "pytest", "-q", TREES),
            pool.submit(run, "mypy"),
            pool.submit(run, "pytest", "-q", *OTHER_KERNELS),
        ]
    for job in jobs:
        job.result()
    workers = ["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
    done = [f"--deselect={package}" for package in (TREES, *OTHER_KERNELS)]
    chosen = [] if everything else ["-m", "not slow"]
    run("pytest", "-q", "--durations=15", *workers, *done, *chosen)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["demo", "check", "docs"])
    parser.add_argument("--all", action="store_true", help="include the slow tests")
    arguments = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("torchml needs Python 3.11 or later.")
    # pip compiles nothing here, so without this every process would parse all of torch again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if arguments.command == "demo":
        set_up("")
        run("torchml", "fit", "--example", "houses")
    elif arguments.command == "docs":
        set_up("[docs]")
        run("mkdocs", "build")
    else:
        check(arguments.all)


if __name__ == "__main__":
    main()
