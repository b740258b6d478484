"""Running an exported model as a user would, and comparing it with the model itself."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from torchml.export.model_graph import to_onnx


def run(graph, frame):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    feed = {}
    for name, kind in json.loads(session.get_modelmeta().custom_metadata_map["inputs"]).items():
        cells = frame[name]
        if kind == "text":
            cells = cells.astype(object).where(cells.notna(), "").map(str)
        elif kind == "local date":
            cells = (pd.to_datetime(cells.str[:19]) - pd.Timestamp(0)).dt.total_seconds()
        elif kind == "date":
            cells = (cells - pd.Timestamp(0)).dt.total_seconds()
        feed[name] = cells.to_numpy(object if kind == "text" else float)[:, None]
    return session.run(None, feed)


def assert_served_alike(model, X, rtol=1e-10):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    prediction, *rest = run(graph, frame)
    if hasattr(model, "classes_"):
        expected = model.predict(X).tolist()
        assert prediction.tolist() == expected and type(prediction.tolist()[0]) is type(expected[0])
        np.testing.assert_allclose(
            *rest, model.predict_proba(X), rtol=rtol, atol=1e-15, strict=True
        )
    else:
        np.testing.assert_allclose(prediction, model.predict(X), rtol=rtol, atol=1e-13, strict=True)
    return graph


def with_surprises(frame, random):
    """With a tenth of each column missing, and a tenth of each column of text unseen."""
    frame = frame.copy()
    for name, cells in frame.items():
        draw = random.random(len(frame))
        if isinstance(cells.dropna().iloc[0], str):
            cells = cells.astype(object).mask(draw > 0.9, "never seen")
        frame[name] = cells if cells.dtype == bool else cells.mask(draw < 0.1)
    return frame
