"""Run the notebooks from top to bottom, and rewrite them with fresh, small outputs.

python scripts/notebooks.py                                 all of them
python scripts/notebooks.py notebooks/1-regression.ipynb    only these
"""

import argparse
import base64
import io
import os
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbformat import NotebookNode
from PIL import Image

NOTEBOOKS = sorted((Path(__file__).resolve().parent.parent / "notebooks").glob("*.ipynb"))
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
DPI = 80
LONGEST_HTML = 20_000
PAGE_NOTE = "A page with plots appears here when you run the notebook."


def read(path: Path) -> NotebookNode:
    return nbformat.read(path, as_version=4)


def run(notebook: NotebookNode, folder: Path) -> None:
    """Fill in the outputs, working in ``folder``. A cell that fails raises an error."""
    # With no folders of kernels to search, the only one left is this interpreter's.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, kernel, record_timing=False, coalesce_streams=True)
    with tempfile.TemporaryDirectory() as settings:
        Path(settings, "matplotlibrc").write_text(f"figure.dpi: {DPI}")
        client.execute(cwd=folder, env=os.environ | {"MATPLOTLIBRC": settings}, cleanup_kc=True)


def tidy(notebook: NotebookNode) -> str:
    """Drop what is large or belongs to this machine, and return what went to standard error."""
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    complaints = ""
    for cell in notebook.cells:
        cell.metadata = {}
        for output in list(cell.get("outputs", [])):
            data = output.get("data", {})
            if output.get("name") == "stderr":
                complaints += output.text
                cell.outputs.remove(output)
            elif len(data.get("text/html", "")) > LONGEST_HTML:
                output.data = {"text/plain": PAGE_NOTE}
            elif "image/png" in data:
                data["image/png"] = with_palette(data["image/png"])
    return complaints


def with_palette(png: str) -> str:
    """The picture in 256 colours, which is far smaller. Both are in base64."""
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    smaller = io.BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(smaller, "PNG", optimize=True)
    return base64.b64encode(smaller.getvalue()).decode()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", nargs="*", type=Path, default=NOTEBOOKS)
    for path in parser.parse_args().paths:
        notebook = read(path)
        with tempfile.TemporaryDirectory() as folder:
            run(notebook, Path(folder))
        print(tidy(notebook), end="", file=sys.stderr)
        path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
        print(f"{path.name}: {path.stat().st_size // 1000} KB", flush=True)


if __name__ == "__main__":
    main()
