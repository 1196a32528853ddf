"""What NVIDIA's native backends share: merged requests run as one batch, and rows go back by position."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils
from numpy.typing import NDArray

Config = dict[str, Any]
Tensors = dict[str, NDArray[Any]]


class BackendError(Exception):
    """An error worded as the native backend words it, with the name of its Triton code."""

    def __init__(self, message: str, code: str = "INVALID_ARG") -> None:
        super().__init__(message)
        self.code = code


class Backend(ABC):
    """The methods that Triton calls, around a subclass's `load` and `run`."""

    @abstractmethod
    def load(self) -> None: ...

    @abstractmethod
    def run(self, inputs: Tensors, rows: Sequence[int]) -> Tensors:
        """Run one batch. `rows` has each request's share of it, and is empty without batching."""

    def initialize(self, args: dict[str, str]) -> None:
        self.config: Config = json.loads(args["model_config"])
        self.name: str = self.config["name"]
        self.batching: bool = self.config["max_batch_size"] > 0
        if feature := _unsupported(self.config):
            raise unsupported_error(self.name, feature)
        self.kind = args["model_instance_kind"]
        self.gpu = int(args["model_instance_device_id"]) if self.kind == "GPU" else None
        self.load()

    def no_gpu_error(self, framework: str) -> BackendError:
        """Build the error for a framework that cannot use the instance's GPU, and would take the CPU."""
        return BackendError(f"model '{self.name}' has kind KIND_GPU but no GPUs are available to {framework}")

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        parts = [{tensor.name(): tensor.as_numpy() for tensor in request.inputs()} for request in requests]
        rows = [len(next(iter(part.values()))) for part in parts] if self.batching else []
        inputs = {
            name: np.concatenate([part[name] for part in parts]) if self.batching else first
            for name, first in parts[0].items()
        }
        try:
            outputs = self.run(inputs, rows)
        except BackendError as error:
            return [_failure(error) for _ in requests]
        if not self.batching:
            return [_response(outputs)]
        ends = np.cumsum(rows)
        return [
            _response_for_rows(outputs, request, int(end - count), int(end))
            for request, count, end in zip(requests, rows, ends, strict=True)
        ]


def unsupported_error(model: str, feature: str) -> BackendError:
    return BackendError(
        f"model '{model}' uses {feature}, which NVIDIA's backend supports "
        "but the sandbox's stand-in does not; check it on a real Triton image"
    )


def model_file(config: Config, default: str) -> Path:
    """Find the model's file, as the native backends do."""
    path = Path(pb_utils.get_model_dir(), config["default_model_filename"] or default)
    if path.is_dir():
        path /= default
    if not path.exists():
        raise BackendError(f"unable to find '{path}' for model instance '{config['name']}'", "UNAVAILABLE")
    return path


def parameter(config: Config, key: str) -> str | None:
    """Return one of the model's `parameters`."""
    value: str | None = config.get("parameters", {}).get(key, {}).get("string_value")
    return value


def backend_settings(backend: str) -> dict[str, str]:
    """Return a backend's `--backend-config` settings, which Triton hands only to native backends."""
    prefix, flags = f"--backend-config={backend},", Path(f"/proc/{os.getppid()}/cmdline").read_text()
    settings = (flag.removeprefix(prefix) for flag in flags.split("\0") if flag.startswith(prefix))
    return {key: value for key, _, value in (setting.partition("=") for setting in settings)}


def dims(tensor: Config) -> list[int]:
    """Return the shape that the model sees, less the batch axis."""
    return [int(size) for size in (tensor["reshape"]["shape"] if "reshape" in tensor else tensor["dims"])]


def controls(config: Config) -> list[str]:
    """List the inputs that the sequence batcher adds to each request."""
    return [control["name"] for control in config.get("sequence_batching", {}).get("control_input", [])]


def require_input_count(name: str, configured: int, found: int) -> None:
    if configured != found:
        raise BackendError(
            f"unable to load model '{name}', "
            f"configuration expects {configured} inputs, model provides {found}"
        )


def _unsupported(config: Config) -> str | None:
    used = {
        "allow_ragged_batch": any(tensor.get("allow_ragged_batch") for tensor in config["input"]),
        "batch_input": config.get("batch_input"),
        "batch_output": config.get("batch_output"),
        "implicit sequence state": config.get("sequence_batching", {}).get("state"),
    }
    return next((feature for feature, present in used.items() if present), None)


def _response_for_rows(outputs: Tensors, request: Any, start: int, end: int) -> Any:
    # Too few rows are an error, even in an output nobody asked for. Too many go unnoticed.
    for name, array in sorted(outputs.items()):
        if len(array) < end:
            message = (
                f"[request id: {request.request_id() or '<id_unknown>'}] failed to split the output tensor "
                f"'{name}' in responses: expected batch size of at least {end} in model output, "
                f"got {len(array)}"
            )
            return _failure(BackendError(message, "UNSUPPORTED"))
    return _response({name: array[start:end] for name, array in outputs.items()})


def _response(outputs: Tensors) -> Any:
    return pb_utils.InferenceResponse([pb_utils.Tensor(*output) for output in sorted(outputs.items())])


def _failure(error: BackendError) -> Any:
    code = getattr(pb_utils.TritonError, error.code)
    return pb_utils.InferenceResponse(error=pb_utils.TritonError(str(error), code))
