"""Small real models for tests.

A tensor is written as (name, dtype, shape), as in ("x", "FP32", ["batch", 4]). A shape of None is unstated.
"""

import textwrap

import numpy as np
import onnx
from onnx import helper, numpy_helper

from modelpact.api.contract import parse_dtype
from modelpact.api.deployment import ModelDeployment

node = helper.make_node


def resource(name="model", model=None, **spec):
    """A ModelDeployment from its spec's fields, spelled as in YAML. `model` needs no uri."""
    model = {"uri": "s3://models/model/", **(model or {})}
    return ModelDeployment.model_validate({"metadata": {"name": name}, "spec": {"model": model, **spec}})


def contract(inputs, outputs, **fields):
    """`spec.contract`. A fourth item in a tensor holds its other fields."""

    def tensor(name, dtype, shape, more=None):
        return {"name": name, "dtype": dtype, "shape": shape, **(more or {})}

    return {
        "inputs": [tensor(*declared) for declared in inputs],
        "outputs": [tensor(*declared) for declared in outputs],
        **fields,
    }


def onnx_type(dtype):
    name = parse_dtype(dtype).numpy_name
    return (
        onnx.TensorProto.BFLOAT16 if name == "bfloat16" else helper.np_dtype_to_tensor_dtype(np.dtype(name))
    )


def onnx_model(
    path,
    nodes,
    inputs,
    outputs,
    initializers=None,
    *,
    opset=17,
    opsets=None,
    ir_version=8,
    external_data=None,
):
    """Write a graph, and return its path.

    An input or output may also be a ValueInfoProto. `initializers` maps names to arrays, `opsets` other
    domains to versions, and `external_data` names the file that is to hold the weights.
    """

    def value(tensor):
        if isinstance(tensor, onnx.ValueInfoProto):
            return tensor
        name, dtype, shape = tensor
        axes = None if shape is None else [None if axis == -1 else axis for axis in shape]
        return helper.make_tensor_value_info(name, onnx_type(dtype), axes)

    weights = [
        numpy_helper.from_array(np.asarray(array), name) for name, array in (initializers or {}).items()
    ]
    graph = helper.make_graph(nodes, "graph", map(value, inputs), map(value, outputs), weights)
    imports = [helper.make_opsetid(*entry) for entry in {"": opset, **(opsets or {})}.items()]
    model = helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"save_as_external_data": True, "location": external_data, "size_threshold": 0}
    onnx.save(model, path, format="protobuf", **(options if external_data else {}))
    return path


def linear_model(path, rows="batch", **options):
    """scores FP32 [rows, 3] from features FP32 [rows, 4]. A row of ones gives [18, 22, 26]."""
    return onnx_model(
        path,
        [node("MatMul", ["features", "weights"], ["scores"])],
        [("features", "FP32", [rows, 4])],
        [("scores", "FP32", [rows, 3])],
        {"weights": np.arange(12, dtype=np.float32).reshape(4, 3)},
        **options,
    )


def python_model(path, predict, members=""):
    """Write a model.py. `predict` is the body of a function from `inputs`, by name, to outputs by name."""
    source = f"""\
import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def predict(self, inputs):
{textwrap.indent(textwrap.dedent(predict), " " * 8)}

    def execute(self, requests):
        answers = [self.predict({{item.name(): item.as_numpy() for item in r.inputs()}}) for r in requests]
        return [
            pb.InferenceResponse([pb.Tensor(k, np.ascontiguousarray(v)) for k, v in answer.items()])
            for answer in answers
        ]

{textwrap.indent(textwrap.dedent(members), " " * 4)}
"""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    return path
