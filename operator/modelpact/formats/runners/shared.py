"""What all runners share: merging requests, splitting the answer, errors, text, and threads."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Hashable
from typing import Any, Dict, NamedTuple  # noqa: UP035

import numpy as np
import triton_python_backend_utils as triton

# NumPy arrays by tensor name. A BYTES tensor is an array of objects.
Arrays = Dict[str, Any]  # noqa: UP006

MAX_ERROR_LENGTH = 1000


class RunnerError(Exception):
    """An error in the runner's own words, which are passed on as they are."""


class RowsLostError(RunnerError):
    """An output's rows are not the batch's. That is the model's fault, and no request's."""


class Tensor(NamedTuple):
    """A tensor as the config states it. `dims` leaves out the batch axis where the model batches."""

    dtype: Any
    dims: tuple[int, ...]


class Runner:
    """The base of a runner's TritonPythonModel, which defines `load` and `run`."""

    def load(self) -> None:
        """Load the model."""
        raise NotImplementedError

    def run(self, inputs: Arrays, wanted: list[str]) -> Arrays:
        """Compute at least the wanted outputs. Text may be returned as str."""
        raise NotImplementedError

    def merge_key(self, inputs: Arrays) -> Hashable:
        """Return a value that is equal for requests that `merge` can join."""
        return frozenset((name, array.shape[1:]) for name, array in inputs.items())

    def merge(self, feeds: list[Arrays]) -> Arrays:
        """Join the inputs of two or more requests, row after row."""
        return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}

    def describe(self, error: Exception) -> str:
        """Return what Triton is told of a failed load or request."""
        return one_line(error)

    def initialize(self, args: dict[str, str]) -> None:
        self.config = json.loads(args["model_config"])
        self.parameters: dict[str, str] = {
            key: value["string_value"] for key, value in self.config.get("parameters", {}).items()
        }
        self.inputs, self.outputs = _tensors(self.config["input"]), _tensors(self.config["output"])
        self.batching: bool = self.config["max_batch_size"] > 0
        self.gpu = int(args["model_instance_device_id"]) if args["model_instance_kind"] == "GPU" else None
        try:
            self.load()
        except Exception as error:
            traceback.print_exc()
            raise triton.TritonModelException(self.describe(error)) from None

    def execute(self, requests: list[Any]) -> list[Any]:
        groups: dict[Hashable, list[_Request]] = {}
        parsed = [_Request(request) for request in requests]
        for index, request in enumerate(parsed):
            groups.setdefault(self.merge_key(request.inputs) if self.batching else index, []).append(request)
        for group in groups.values():
            self._answer(group)
        return [request.response for request in parsed]

    def _answer(self, requests: list[_Request]) -> None:
        """Answer requests with one run. If it fails each half is tried, so that a bad request fails alone."""
        feeds = [request.inputs for request in requests]
        wanted = [name for name in self.outputs if any(name in request.wanted for request in requests)]
        try:
            computed = self.run(self.merge(feeds) if len(feeds) > 1 else feeds[0], wanted)
            outputs = {name: _encode_text(computed[name]) for name in wanted}
            shares = _split(outputs, feeds) if self.batching else [outputs]
            for index, request in enumerate(requests):
                request.answer(shares[index])
        except Exception as error:
            if len(requests) == 1 or isinstance(error, RowsLostError):
                for request in requests:
                    request.fail(self.describe(error))
            else:
                self._answer(requests[: len(requests) // 2])
                self._answer(requests[len(requests) // 2 :])


class _Request:
    """A request's inputs, the outputs that it asks for, and in the end its response."""

    def __init__(self, request: Any) -> None:
        self.inputs: Arrays = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        # Triton lists every output for a request that names none.
        self.wanted = set(request.requested_output_names())
        self.response: Any = None

    def answer(self, outputs: Arrays) -> None:
        self.response = triton.InferenceResponse(
            [
                triton.Tensor(name, np.ascontiguousarray(outputs[name]))
                for name in outputs
                if name in self.wanted
            ]
        )

    def fail(self, message: str) -> None:
        self.response = triton.InferenceResponse([], triton.TritonError(message))


def one_line(error: Exception) -> str:
    """Return an error's type and message on one line of bounded length."""
    text = " ".join(str(error).split())
    line = text if isinstance(error, RunnerError) else f"{type(error).__name__}: {text}"
    return line.encode(errors="replace").decode()[:MAX_ERROR_LENGTH]


def decode_text(name: str, array: Any) -> Any:
    """Return the elements of the BYTES input `name` as str, in an array of the same shape."""
    try:
        return np.array([item.decode() for item in array.flat], object).reshape(array.shape)
    except UnicodeDecodeError as error:
        raise RunnerError(f"the input {name} must be UTF-8 text, but {error}") from None


def thread_limit() -> int:
    """Return how many threads a model may use. A pod's OMP_NUM_THREADS follows its CPU limit."""
    count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return int(count) if count.isdecimal() and int(count) else len(os.sched_getaffinity(0))


def _tensors(listed: list[dict[str, Any]]) -> dict[str, Tensor]:
    return {
        tensor["name"]: Tensor(
            np.dtype(triton.TRITON_STRING_TO_NUMPY.get(tensor["data_type"], object)),
            tuple(map(int, tensor["dims"])),
        )
        for tensor in listed
    }


def _encode_text(array: Any) -> Any:
    if array.dtype.kind not in "OU":
        return array
    items = [item if isinstance(item, bytes) else str(item).encode() for item in array.flat]
    return np.array(items, object).reshape(array.shape)


def _split(outputs: Arrays, feeds: list[Arrays]) -> list[Arrays]:
    ends = np.cumsum([len(next(iter(feed.values()))) for feed in feeds])
    for name, array in outputs.items():
        # Triton's own backends drop surplus rows silently. The words are theirs for too few.
        if array.shape[:1] != (ends[-1],):
            raise RowsLostError(
                f"failed to split the output tensor '{name}' in responses: expected batch size of "
                f"{ends[-1]} in model output, got {len(array) if array.ndim else 0}"
            )
    parts = {name: np.split(array, ends[:-1]) for name, array in outputs.items()}
    return [{name: parts[name][index] for name in parts} for index in range(len(feeds))]
