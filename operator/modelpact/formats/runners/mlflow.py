"""Serves the MLflow model in saved/ through its python_function flavor. schemas.json says how to call it."""

from __future__ import annotations

import base64
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from .mlflow_data import (
    as_row,
    decode,
    name_parts,
    require_rows,
    select,
    to_array,
    to_model_input,
    to_output,
    with_missing_values,
)
from .shared import Arrays, Runner, RunnerError, one_line
from .unpickling import accept_numpy_2, describe_with_versions, refuse_foreign_bytecode

FOLDER = Path(__file__).parent
SCHEMAS = json.loads((FOLDER / "schemas.json").read_text())
PARAMS = {field["name"] for field in SCHEMAS["params"]}
MAX_OUTPUTS = 256


def load_model(gpu: int | None) -> Any:
    """Load the model with MLflow, which is to report nothing and to write nothing."""
    sys.dont_write_bytecode = True
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # With no address, MLflow makes itself a store in the working directory.
    os.environ.setdefault("MLFLOW_TRACKING_URI", "none://modelpact-sets-no-tracking-server")
    os.environ.setdefault("MLFLOW_DEFAULT_PREDICTION_DEVICE", "cpu" if gpu is None else f"cuda:{gpu}")
    accept_numpy_2()
    refuse_foreign_bytecode()
    import mlflow.pyfunc

    mlflow.tracing.disable()
    return mlflow.pyfunc.load_model(str(FOLDER / "saved"), suppress_warnings=True)


def predict(model: Any, inputs: Arrays, params: dict[str, Any]) -> Any:
    """Call the model. One that fails without an optional column is given it, with missing values."""
    schema = SCHEMAS["inputs"]
    data = to_model_input(inputs, schema)
    if schema["form"] == "list" and SCHEMAS["takes_records"]:
        data = data[0]
    try:
        return model.predict(data, params=params or None)
    except Exception:
        if schema["form"] != "columns" or all(field["name"] in inputs for field in schema["fields"]):
            raise
        frame = to_model_input(inputs, schema)
        return model.predict(with_missing_values(frame, schema), params=params or None)


def params_of(inputs: Arrays, row: int) -> dict[str, Any]:
    """Return the params that a request sets for a row. Without batching, one row may stand for all."""
    params = {}
    for field in (field for field in SCHEMAS["params"] if field["name"] in inputs):
        sent = inputs[field["name"]]
        values = decode(field, sent[row if len(sent) > 1 else 0])
        listed = (values.astype("M8[us]") if field["content"] == "datetime" else values).tolist()
        params[field["keys"][0]] = listed if field["is_array"] else listed[0]
    return params


def count_rows(inputs: Arrays) -> int:
    return max(map(len, inputs.values()), default=0)


def group_rows(inputs: Arrays, count: int) -> list[list[int]]:
    """Group the rows that have the same params. A model that takes records gets each row alone."""
    if SCHEMAS["takes_records"]:
        return [[row] for row in range(count)]
    if PARAMS.isdisjoint(inputs):
        return [list(range(count))]
    groups: dict[str, list[int]] = {}
    for row in range(count):
        groups.setdefault(repr(params_of(inputs, row)), []).append(row)
    return list(groups.values())


def trial_inputs() -> Arrays:
    """Return the first row of the example, or else a made-up one."""
    inputs = {}
    for field in SCHEMAS["inputs"]["fields"]:
        if SCHEMAS["row"] and field["name"] not in SCHEMAS["row"]:
            continue
        dtype = triton.TRITON_STRING_TO_NUMPY[config_type(field["dtype"])]
        shape = [1 if size == -1 else size for size in field["shape"]]
        array = np.array([SCHEMAS["row"][field["name"]]], dtype) if SCHEMAS["row"] else np.ones(shape, dtype)
        if field["dtype"] == "BYTES":
            encode = base64.b64decode if field["content"] == "binary" else lambda text: str(text).encode()
            array = np.vectorize(encode, [object])(array)
        inputs[field["name"]] = array
    return inputs


def predicted_tensors(model: Any) -> dict[str, tuple[str, list[int]]]:
    """Learn the dtype and the shape of each output from one prediction."""
    prediction = predict(model, trial_inputs(), {})
    parts = name_parts(prediction)
    if not (0 < len(parts) <= MAX_OUTPUTS and all(isinstance(name, str) for name in parts)):
        parts = {"output": prediction}
    arrays = {name: to_array(part) for name, part in parts.items()}
    return {
        name: (
            array.dtype.name.upper().replace("FLOAT", "FP") if array.dtype.kind in "biuf" else "BYTES",
            [-1, *(array.shape[1:] or [1])],
        )
        for name, array in arrays.items()
    }


def describe(error: Exception) -> str:
    """Return an error on one line, with the versions if the library is not the one that saved the model."""
    # MLflow quotes the whole input and the whole schema before it says what is wrong.
    before, _, cause = str(error).rpartition("'. Error: ")
    if before.startswith("Failed to enforce schema"):
        error = RunnerError(f"the input does not fit the MLflow signature: {cause}")
    return describe_with_versions(error, SCHEMAS["saved_with"])


def config_type(dtype: str) -> str:
    return "TYPE_STRING" if dtype == "BYTES" else f"TYPE_{dtype}"


class TritonPythonModel(Runner):
    """The class that Triton's Python backend calls."""

    @staticmethod
    def auto_complete_config(config: Any) -> Any:
        """State the tensors, where neither the model's files nor a contract gave the outputs."""
        written = config.as_dict()
        if written.get("output"):
            return config

        def entry(name: str, dtype: str, shape: list[int]) -> dict[str, Any]:
            dims = shape[1:] if written.get("max_batch_size") else shape
            return {"name": name, "data_type": config_type(dtype), "dims": dims or [1]}

        try:
            model = load_model(None)
        except Exception as error:
            raise triton.TritonModelException(describe(error)) from None
        try:
            outputs = predicted_tensors(model)
        except Exception as error:
            message = f"the MLflow model's outputs could not be learnt from a prediction: {one_line(error)}"
            raise triton.TritonModelException(message) from None
        for field in (*SCHEMAS["inputs"]["fields"], *SCHEMAS["params"]):
            tensor = entry(field["name"], field["dtype"], field["shape"])
            config.add_input({**tensor, "optional": field["optional"]})
        for name, (dtype, shape) in outputs.items():
            config.add_output(entry(name, dtype, shape))
        return config

    def load(self) -> None:
        self.model = load_model(self.gpu)
        fields = [{"name": name, "keys": [name], "content": "", "is_array": False} for name in self.outputs]
        self.schema = SCHEMAS["outputs"] or {"fields": fields, "columns": list(self.outputs)}

    def describe(self, error: Exception) -> str:
        return describe(error)

    def run(self, inputs: Arrays, wanted: list[str]) -> Arrays:
        """Call the model once for each group of rows that it can take together."""
        data = {name: array for name, array in inputs.items() if name not in PARAMS}
        groups = group_rows(inputs, count_rows(data))
        if len(groups) < 2:
            return self.answer(data, params_of(inputs, 0), wanted)
        answers = []
        for rows in groups:
            part = {name: array[rows] for name, array in data.items()}
            answers.append(self.answer(part, params_of(inputs, rows[0]), wanted))
            require_rows(answers[-1], len(rows))
        order = np.argsort(np.concatenate(groups))
        return {name: np.concatenate([answer[name] for answer in answers])[order] for name in wanted}

    def answer(self, data: Arrays, params: dict[str, Any], wanted: list[str]) -> Arrays:
        prediction, outputs = predict(self.model, data, params), {}
        if SCHEMAS["takes_records"] and self.schema.get("form") == "columns":
            prediction = as_row(prediction)
        for field in (field for field in self.schema["fields"] if field["name"] in wanted):
            name, part = field["name"], select(prediction, field, self.schema, count_rows(data))
            outputs[name] = to_output(field, part, self.outputs[name], self.batching, count_rows(data))
        return outputs
