"""Time torchml beside its peers, on the same data, folds and threads.

    python scripts/benchmark.py [NAME ...] [--repeats 3]

Real files are read from the folder in TORCHML_DATA. The peers come with the "benchmark"
extra. Each time is the least of the repeats, taken in turns after a warm-up.
"""

import argparse
import os
import subprocess
import sys
import time
import warnings

import torch
from benchmarks import (
    embeddings,
    exploring,
    large_file,
    linear,
    main_job,
    metrics,
    other_models,
    processes,
    selection,
    serving,
    tables,
    trees,
)
from benchmarks.arena import running
from sklearn.exceptions import ConvergenceWarning

import torchml

BENCHMARKS = {
    "boosting": trees.boosting,
    "shapes": trees.shapes,
    "tuning": trees.tuning,
    "forest": trees.forest,
    "one-hot-forest": trees.one_hot_forest,
    "targets": trees.several_targets,
    "prediction": trees.prediction,
    "serving": serving.serving,
    "scaling": trees.scaling,
    "memory": trees.memory,
    "arena": running.arena,
    "search": main_job.search,
    "command": main_job.command,
    "elastic-net": main_job.elastic_net,
    "paths": linear.paths,
    "digits": linear.digits,
    "tweedie": linear.tweedie,
    "single-fits": linear.single_fits,
    "encodings": embeddings.quick_comparison,
    "ids": embeddings.ids,
    "svd": embeddings.svd,
    "knn": embeddings.knn,
    "levels": embeddings.levels,
    "reading": tables.reading,
    "auc": metrics.auc,
    "mlp": other_models.mlp,
    "kmeans": other_models.kmeans,
    "selection": selection.selection,
    "explore": exploring.explore,
    "processes": processes.processes,
    "two-processes": large_file.two_processes,
    "large-file": large_file.large_file,
}
# These are about scores, and take long. They run only if they are named.
ON_REQUEST = {"arena-best": running.arena_best, "encodings-scores": embeddings.comparisons}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS | ON_REQUEST))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS | ON_REQUEST):
        parser.error(f"no such benchmarks: {', '.join(unknown)}")
    if len(arguments.names) != 1:
        return run_each(arguments.names or list(BENCHMARKS), arguments.repeats)
    # scikit-learn's coordinate descent runs out of steps at the weakest penalties.
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    os.environ["PYTHONWARNINGS"] = "ignore"
    (name,), start = arguments.names, time.perf_counter()
    print(f"\n## {name}, on {torch.get_num_threads()} threads", flush=True)
    (BENCHMARKS | ON_REQUEST)[name](arguments.repeats)
    print(f"({name} took {time.perf_counter() - start:.0f} s)", flush=True)


def run_each(names: list[str], repeats: int) -> None:
    """Each in a process of its own: a command would inherit the peak memory of those before it."""
    print(f"torchml {torchml.__version__}, torch {torch.__version__}, on the CPU", flush=True)
    command = [sys.executable, __file__, f"--repeats={repeats}"]
    if failed := [name for name in names if subprocess.run([*command, name]).returncode]:
        sys.exit(f"These failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
