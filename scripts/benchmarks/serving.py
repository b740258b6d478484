"""Start-up time, memory and one row's latency: a saved model, its ONNX form, and LightGBM.

Each is measured in a new process, which runs this file and imports only what it serves with.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.timing import data_folder, memory_status

ROWS = 300  # that are predicted one at a time

Row = dict[str, Any]
# A loaded model: what puts a row of JSON into the form that is timed, and what predicts from that.
Server = tuple[Callable[[Row], Any], Callable[[Any], Any]]


def _torchml_dict(folder: Path) -> Server:
    import torchml

    return dict, torchml.load(folder / "model.safetensors", "cpu").predict


def _torchml_frame(folder: Path) -> Server:
    import pandas as pd

    return lambda row: pd.DataFrame([row]), _torchml_dict(folder)[1]


def _seconds(date: str) -> float:
    return datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp()


def _onnx(folder: Path) -> Server:
    import numpy as np
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / "model.onnx")
    kinds = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])

    def cell(value: Any, kind: str) -> Any:
        if kind == "text":
            return np.array([[value or ""]], object)
        return np.array([[_seconds(value) if value and kind == "date" else value]], float)

    return dict, lambda row: session.run(None, {n: cell(row[n], k) for n, k in kinds.items()})


def _for_lightgbm(rows: list[Row], kinds: dict[str, str]) -> Any:
    import pandas as pd

    frame = pd.DataFrame(rows)
    for name in (name for name in kinds if kinds[name] == "date"):
        frame[name] = frame[name].map(_seconds)
    types = {name: "category" if kind == "text" else float for name, kind in kinds.items()}
    return frame[list(kinds)].astype(types)


def _lightgbm(folder: Path) -> Server:
    import lightgbm

    kinds = json.loads((folder / "kinds.json").read_text())
    booster = lightgbm.Booster(model_file=folder / "lightgbm.txt")
    return lambda row: _for_lightgbm([row], kinds), booster.predict


SERVERS = {
    "torchml, a dict": _torchml_dict,
    "torchml, a frame": _torchml_frame,
    "ONNX Runtime, a dict": _onnx,
    "LightGBM, a frame": _lightgbm,
}


def _measure(server: str, folder: Path) -> None:
    """Print the seconds to the first prediction, the bytes in memory, and the seconds a row."""
    warnings.simplefilter("ignore")
    rows, start = json.loads((folder / "rows.json").read_text()), time.perf_counter()
    prepare, predict = SERVERS[server](folder)
    predict(prepare(rows[0]))
    start_up, memory, times = time.perf_counter() - start, memory_status("VmRSS"), []
    for given in list(map(prepare, rows)):
        start = time.perf_counter()
        predict(given)
        times.append(time.perf_counter() - start)
    print(json.dumps([start_up, memory, median(times)]))


def _save_models(X: Any, y: Any, folder: Path) -> str:
    """Fit both with their defaults and write all that a server reads. Returns the winner's name."""
    import lightgbm

    import torchml

    with warnings.catch_warnings(action="ignore"):
        model = torchml.AutoModel(device="cpu").fit(X, y)
    torchml.save(model, folder / "model.safetensors")
    kinds = torchml.export_onnx(model, folder / "model.onnx")["inputs"]
    rows = json.loads(X.to_json(orient="records", date_format="iso"))
    peer = lightgbm.LGBMRegressor(verbose=-1).fit(_for_lightgbm(rows, kinds), y)
    peer.booster_.save_model(folder / "lightgbm.txt")
    (folder / "kinds.json").write_text(json.dumps(kinds))
    (folder / "rows.json").write_text(json.dumps(rows[:ROWS]))
    members = getattr(model.best_estimator_[-1], "estimators", ())
    return ", ".join(name for name, _ in members) or model.leaderboard_["model"][0]


def serving(repeats: int) -> None:
    """Start-up is from the first import to the first prediction, with the kernels compiled."""
    import torchml
    from torchml.table.examples import generate_houses

    tables = {
        "houses": (generate_houses().dropna(subset="price"), "price"),
        "Ames": (torchml.read_table(data_folder() / "AmesHousing.tsv.gz"), "SalePrice"),
    }
    for name, (X, target) in tables.items():
        with tempfile.TemporaryDirectory() as folder:
            y = X.pop(target)
            winner = _save_models(X, y, Path(folder))
            print(f"\nServing {name}, {X.shape[1]} columns; the default AutoModel ({winner})")
            for server in SERVERS:
                command = [sys.executable, "-m", __name__, server, folder]
                scripts = Path(__file__).parents[1]
                runs = [
                    json.loads(subprocess.check_output(command, cwd=scripts))
                    for _ in range(repeats)
                ]
                start_up, memory, latency = map(min, zip(*runs, strict=True))
                print(
                    f"{server:22} start-up {start_up:5.2f}s  memory {memory / 2**20:4.0f} MiB  "
                    f"one row {1000 * latency:5.2f} ms",
                    flush=True,
                )


if __name__ == "__main__":
    _measure(sys.argv[1], Path(sys.argv[2]))
