"""Counting the launches and waits of a default fit, on the simulated device."""

import json
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torchml
from gpu_checks.setting import can_simulate, simulate

Call = tuple[str, int, str]  # file, line and function
_SITES_SHOWN = 8  # in each package, by launches and again by waits


def count_fit(file: Path, target: str) -> None:
    """Print the cost by package and call site, and last the totals as JSON.

    Nothing is left out, not even the self-checks at the kernels' first use.
    """
    if not can_simulate():
        sys.exit("The simulated device needs Linux and g++.")
    try:
        X = torchml.read_table(file)
        if target not in X:
            sys.exit(f"{file} has no column {target!r}.")
        X = X.dropna(subset=target)
        with simulate().counting(by_site=True) as cost:
            torchml.AutoModel(device="cuda").fit(X, X.pop(target))
    except torchml.InputError as error:
        sys.exit(str(error))
    _print_sites(cost.sites)
    print(json.dumps({"launches": cost.launches, "waits": cost.syncs}))


def _site(calls: tuple[Call, ...]) -> Call:
    """The innermost call that is not one of the shared primitives."""
    own = (call for call in calls if not call[0].startswith(("core/", "ops/")))
    return next(own, calls[0] if calls else ("", 0, ""))


def _print_sites(counts: Any) -> None:
    def totals(key: Callable[[Call], Any]) -> tuple[Counter[Any], Counter[Any]]:
        launches, waits = Counter[Any](), Counter[Any]()
        for (calls, is_wait), count in counts.items():
            launches[key(_site(calls))] += count
            waits[key(_site(calls))] += count * is_wait
        return launches, waits

    by_package, by_function = totals(lambda s: s[0].split("/")[0]), totals(lambda s: s[::2])
    print(f"{'launches':>9} {'waits':>6}")
    for package, launches in by_package[0].most_common():
        print(f"{launches:9,} {by_package[1][package]:6,}  {package}")
        worst = [
            [site for site, n in counter.most_common() if n and site[0].split("/")[0] == package]
            for counter in by_function
        ]
        for site in dict.fromkeys(worst[0][:_SITES_SHOWN] + worst[1][:_SITES_SHOWN]):
            print(f"{by_function[0][site]:9,} {by_function[1][site]:6,}    {site[0]} {site[1]}")
