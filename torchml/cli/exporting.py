"""``torchml export``: a saved model as an ONNX file."""

import sys
from importlib.util import find_spec
from pathlib import Path

from rich.filesize import decimal

from torchml.base.serialization.model_file import load
from torchml.cli.output import model_file
from torchml.core.errors import InputError, printable
from torchml.core.files import check_writable, write_atomically


def run_export(model_path: Path, out: Path) -> None:
    if find_spec("onnx") is None:
        raise InputError("Export needs the package onnx. Install it with: pip install onnx")
    from torchml.export.serving import to_onnx

    model_path = model_file(model_path)
    check_writable([out], [model_path])
    model = to_onnx(load(model_path, "cpu"))
    content = model.SerializeToString()
    write_atomically({out: content})
    outputs = " and ".join(output.name for output in model.graph.output)
    shape = f"{len(model.graph.input):,} columns in, {outputs} out"
    sys.stderr.write(printable(f"Wrote {out} ({decimal(len(content))}): {shape}.\n"))
