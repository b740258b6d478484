"""Writing a model's ONNX graph to a file. The optional package onnx is imported only for that."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from torchml.core.errors import InputError
from torchml.core.files import check_writable, write_atomically


def export_onnx(model: Any, path: str | PathLike[str]) -> dict[str, Any]:
    """Write a fitted model as an ONNX file, with its cleaning, features and encoders.

    The graph has an input of shape (rows, 1) for each column, and for any exposure. Its outputs are
    ``prediction``, and ``probabilities`` for classes or one for each of several named targets. It
    needs the package onnx. A part that has no ONNX form is refused by name.

    Parameters
    ----------
    model : estimator, Pipeline or AutoModel
        A fitted model that predicts.
    path : str or path
        The file to write. It is replaced whole, or not at all.

    Returns
    -------
    description : dict
        What the file's metadata holds: the kind of each of its ``inputs``, the names of its
        ``outputs``, the ``unused`` columns, and any ``classes``, ``targets`` or ``quantiles``.

    Examples
    --------
    >>> import tempfile
    >>> from torchml import Ridge
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_onnx(Ridge().fit([[0], [1]], [0, 2]), f"{folder}/model.onnx")
    {'inputs': {'x0': 'number'}, 'outputs': ['prediction'], 'unused': []}
    """
    if find_spec("onnx") is None:
        raise InputError("Export needs the package onnx. Install it with: pip install onnx")
    from torchml.export.model_graph import description_of, to_onnx

    check_writable([Path(path)])
    graph = to_onnx(model)
    write_atomically({Path(path): graph.SerializeToString()})
    return description_of(graph)
