"""Test the CUDA path on this machine's GPU, and then time it.

    python scripts/check_gpu.py [--device cuda:0] [--share 0.1]

It needs the "dev" extra, and compares with XGBoost and LightGBM if they are installed.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import torch
from benchmarks import gpu

from torchml.cli.doctor import findings
from torchml.core import devices
from torchml.core.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda", help="where the benchmarks run")
    parser.add_argument("--share", type=float, default=1, help="of the benchmarks' usual rows")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", choices=["tests", "benchmarks"])
    arguments = parser.parse_args()
    try:
        for line in findings(arguments.device):
            print(line, flush=True)
    except InputError as error:
        sys.exit(str(error))
    device = devices.resolve_device(arguments.device)
    if not devices.is_gpu(device):
        sys.exit("--device must name a CUDA device.")
    if arguments.only != "benchmarks":
        tests = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "tests/gpu"]
        if subprocess.run(tests, cwd=Path(__file__).parents[1]).returncode:
            sys.exit("The CUDA tests did not pass, so nothing was timed.")
    if arguments.only != "tests":
        print(f"\n{devices.properties(device).name}, beside {torch.get_num_threads()} CPU threads")
        for benchmark, rows in [(gpu.boosting, 10_000_000), (gpu.search, 100_000)]:
            benchmark(arguments.device, max(200, round(rows * arguments.share)), arguments.repeats)


if __name__ == "__main__":
    main()
