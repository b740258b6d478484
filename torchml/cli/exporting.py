"""``torchml export``: a saved model as an ONNX file."""

import sys
from pathlib import Path

from rich.filesize import decimal

from torchml.base.serialization.model_file import load
from torchml.cli.output import model_file
from torchml.core.errors import printable
from torchml.core.files import check_writable
from torchml.export.onnx_file import export_onnx


def run_export(model_path: Path, out: Path) -> None:
    model_path = model_file(model_path)
    check_writable([out], [model_path])
    written = export_onnx(load(model_path, "cpu"), out)
    shape = f"{len(written['inputs']):,} columns in, {' and '.join(written['outputs'])} out"
    sys.stderr.write(printable(f"Wrote {out} ({decimal(out.stat().st_size)}): {shape}.\n"))
