"""Stands in for NVIDIA's `fil` backend on the CPU, with its checks, its wording and its quirks.

As there, treelite loads the model and predicts.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import treelite
import triton_python_backend_utils as pb_utils
from numpy.typing import NDArray

from modelpact.sandbox.backends import batch
from modelpact.sandbox.backends.batch import BackendError, Config, Tensors

INPUT, OUTPUT = "input__0", "output__0"
FILES = {
    "xgboost": "xgboost.model",
    "xgboost_json": "xgboost.json",
    "xgboost_ubj": "xgboost.ubj",
    "lightgbm": "model.txt",
    "treelite_checkpoint": "checkpoint.tl",
}
MULTI_CLASS = 2


class TritonPythonModel(batch.Backend):
    """The class that Triton looks for in a Python-based backend."""

    def load(self) -> None:
        config = self.config
        self._shapes = {tensor["name"]: _output_shape(self.name, tensor) for tensor in config["output"]}
        self._predict_proba = _flag(config, "predict_proba", default=False)
        earlier = batch.parameter(config, "output_class")
        self._is_classifier = (
            earlier == "true" if earlier in ("true", "false") else _flag(config, "is_classifier")
        )
        self._threshold = _threshold(config) if self._is_classifier else 0.5
        self._model = _load(config)
        header = self._model.get_header_accessor()
        if (targets := header.get_field("num_target")[0]) != 1:
            raise BackendError(
                f"Check failed: base_model.num_target == 1 ({targets} vs. 1) : "
                "Multi-target model not supported"
            )
        self._classes = int(header.get_field("num_class")[0])
        if self._predict_proba and header.get_field("task_type")[0] == MULTI_CLASS:
            has_vectors = header.get_field("leaf_vector_shape")[1] > 1
            header.set_field("postprocessor", "identity_multiclass" if has_vectors else "softmax")

    def run(self, inputs: Tensors, rows: Sequence[int]) -> Tensors:
        if INPUT not in inputs:
            raise BackendError(f"unknown request input name {INPUT}")
        if (features := inputs[INPUT]).dtype != np.float32:
            found = next(
                tensor["data_type"][5:] for tensor in self.config["input"] if tensor["name"] == INPUT
            )
            raise BackendError(f"incorrect type {found} for input with required type FP32", "INTERNAL")
        if OUTPUT not in self._shapes:
            raise BackendError(f"No output with name {OUTPUT} in configuration.", "INTERNAL")
        if -1 in (shape := self._shapes[OUTPUT]):
            raise BackendError(
                "Backends with variable-shape outputs must request desired output shape", "INTERNAL"
            )
        count, width = len(features), math.prod(shape)
        # FIL takes the rows to be as wide as the model's, whatever their shape, and the answers too.
        matrix = _reinterpret(features, (count, self._model.num_feature), INPUT)
        return {OUTPUT: _reinterpret(self._predict(matrix, width), (count, *shape), OUTPUT, exact=True)}

    def _predict(self, matrix: NDArray[Any], width: int) -> NDArray[Any]:
        scores = treelite.gtil.predict(self._model, matrix, nthread=1).reshape(len(matrix), self._classes)
        scores = np.asarray(scores, np.float32)
        if self._is_classifier and not self._predict_proba:
            chosen = scores.argmax(axis=1) if self._classes > 1 else scores > self._threshold
            return np.asarray(chosen, np.float32)
        if self._is_classifier and self._classes == 1 and width == 2:
            return np.hstack([1 - scores, scores])
        return scores


def _reinterpret(
    values: NDArray[Any], shape: tuple[int, ...], name: str, *, exact: bool = False
) -> NDArray[Any]:
    """Give the first values another shape. Where FIL would touch memory that it has not filled, fail."""
    size = math.prod(shape)
    if values.size < size or (exact and values.size > size):
        raise BackendError(
            f"the config's dims of {name} do not fit the model. NVIDIA's backend does not check this, and "
            "would answer from memory that it has not filled, or write beyond it"
        )
    return values.reshape(-1)[:size].reshape(shape)


def _output_shape(model: str, tensor: Config) -> list[int]:
    """Return an output's shape after its rows. FIL drops every axis of 1."""
    if tensor["name"] == "treeshap_output":
        raise batch.unsupported_error(model, "treeshap_output")
    if not (dims := batch.dims(tensor)):
        raise BackendError(f"{tensor['name']} has an empty reshape, at which NVIDIA's backend would crash")
    return [size for size in dims[dims[0] == -1 :] if size != 1]


def _flag(config: Config, key: str, default: bool | None = None) -> bool:
    if (value := batch.parameter(config, key)) is None:
        if default is None:
            raise BackendError(f"Required parameter {key} not found in config")
        return default
    if value not in ("true", "false"):
        raise BackendError(f"Expected 'true' or 'false' for parameter '{key}', got: '{value}'")
    return value == "true"


def _threshold(config: Config) -> np.float32:
    if (value := batch.parameter(config, "threshold")) is None:
        raise BackendError("Required parameter threshold not found in config")
    try:
        return np.float32(value)
    except ValueError:
        raise BackendError("Bad input for parameter threshold") from None


def _load(config: Config) -> Any:
    model_type = batch.parameter(config, "model_type") or "xgboost"
    if model_type not in FILES:
        raise BackendError(f"{model_type} not recognized as a valid serialization format.")
    path = Path(pb_utils.get_model_dir(), config["default_model_filename"])
    path = path / FILES[model_type] if path.is_dir() else path
    frontend = treelite.frontend
    try:
        if model_type == "xgboost":
            return frontend.load_xgboost_model_legacy_binary(str(path))
        if model_type == "lightgbm":
            return frontend.load_lightgbm_model(str(path))
        if model_type == "treelite_checkpoint":
            if not path.is_file():
                raise BackendError(f'Could not open model file "{path}"')
            return treelite.Model.deserialize(str(path))
        return frontend.load_xgboost_model(
            str(path),
            format_choice="json" if model_type == "xgboost_json" else "ubjson",
            allow_unknown_field=_flag(config, "xgboost_allow_unknown_field", default=False),
        )
    except treelite.TreeliteError as error:
        raise BackendError(str(error)) from None
