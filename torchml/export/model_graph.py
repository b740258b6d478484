"""A whole model as an ONNX file: its inputs, its outputs, and what they mean."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

import torchml
from torchml.core.errors import InputError
from torchml.export.ensembles import output_of
from torchml.export.graph import Graph, Value
from torchml.export.outputs import Output
from torchml.export.sources import Input, trim_texts
from torchml.export.table import Field, Table
from torchml.table.schema import Column, first_step

_ROWS = "rows"


def to_onnx(model: Any) -> onnx.ModelProto:
    """The graph of a fitted ``model``. docs/export.md describes it."""
    first = first_step(model)
    if not hasattr(model, "predict") or not hasattr(first, "n_features_in_"):
        raise InputError(f"This {type(model).__name__} is no fitted model that can predict.")
    numbered = (f"x{index}" for index in range(first.n_features_in_))
    names = list(getattr(first, "feature_names_in_", numbered))
    if "" in names:
        raise InputError("Cannot export a column whose name is empty. Name it, and fit again.")
    graph = Graph(names)
    given = {name: Input(Value(graph, name)) for name in names}
    output = output_of(model, Table(tuple(Field(own, 0, name) for name, own in given.items())))
    if output.exposure is not None:
        if output.exposure not in given:
            given[output.exposure] = Input(Value(graph, graph.free_name(output.exposure)))
        exposure = given[output.exposure]
        exposure.expect(Column(output.exposure, "number"), is_needed=True)
        output = replace(output, values=output.values * exposure.numbers([0]))
    outputs = _outputs(output)
    trim_texts(given.values(), graph.ancestors(list(outputs)))
    used = graph.ancestors(list(outputs))
    kinds = {name: own.kind for name, own in given.items() if own.is_needed or name in used}
    inputs = [
        helper.make_tensor_value_info(
            name, TensorProto.STRING if kind == "text" else TensorProto.DOUBLE, [_ROWS, 1]
        )
        for name, kind in kinds.items()
    ]
    result = graph.finished(inputs, outputs)
    result.producer_name, result.producer_version = "torchml", torchml.__version__
    facts: dict[str, Any] = {"inputs": kinds, "outputs": [own.name for own in outputs.values()]}
    facts["unused"] = [name for name in names if name not in kinds]
    facts |= {name: own for name in ("targets", "quantiles") if (own := getattr(output, name))}
    if output.classes is not None:
        facts["classes"] = _labels(output.classes).tolist()
    helper.set_model_props(result, {name: json.dumps(fact) for name, fact in facts.items()})
    onnx.checker.check_model(result)
    return result


def description_of(graph: onnx.ModelProto) -> dict[str, Any]:
    """The metadata that ``to_onnx`` has given ``graph``."""
    return {entry.key: json.loads(entry.value) for entry in graph.metadata_props}


def _outputs(output: Output) -> dict[Value, onnx.ValueInfoProto]:
    def declared(name: str, dtype: Any, *width: int) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        name = output.values.graph.free_name(name)
        return helper.make_tensor_value_info(name, kind, [_ROWS, *width])

    if output.classes is not None:
        labels = _labels(output.classes)
        return {
            output.chosen().rows_of(labels): declared("prediction", labels.dtype),
            output.values: declared("probabilities", float, output.width),
        }
    if output.width == 1 and not output.quantiles:
        return {output.values.as_vector(): declared("prediction", float)}
    outputs = {output.values: declared("prediction", float, output.width)}
    for index, name in enumerate(output.targets):
        outputs[output.values.then("Gather", index, axis=1)] = declared(name, float)
    return outputs


def _labels(classes: np.ndarray) -> np.ndarray:
    """Numbers and booleans as they are, and anything else as text."""
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    return labels if labels.dtype.kind in "biuf" else np.array(list(map(str, classes)), object)
