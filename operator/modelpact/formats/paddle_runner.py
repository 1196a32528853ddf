"""Serves the Paddle program beside this file. It is staged as a model.py for Triton's Python backend.

It runs in the Triton image, so it imports nothing of modelpact's and keeps to Python 3.8.
"""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle.inference
import triton_python_backend_utils as triton

FOLDER = Path(__file__).parent


def release(version: str) -> tuple[int, ...]:
    """Return the major and minor numbers. Empty where unknown, as for a development build (0.0.0)."""
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    return numbers if any(numbers) else ()


def last_line(error: Exception) -> str:
    """Return the cause of a Paddle error, which follows the exporter's trace and Paddle's own."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if re.match(r"\w+Error: |\(\w+\) ", line)]
    return re.sub(r" \(at \S+\)$", "", (causes or lines or [repr(error)])[-1])


def create_predictor(gpu: int | None) -> Any:
    program = next(path for path in (FOLDER / "model.json", FOLDER / "model.pdmodel") if path.exists())
    weights = FOLDER / "model.pdiparams"
    config = paddle.inference.Config(str(program), str(weights) if weights.exists() else "")
    config.disable_glog_info()
    if gpu is not None:
        config.enable_use_gpu(256, gpu)
    return paddle.inference.create_predictor(config)


def loads() -> bool:
    """Return whether the program loads. It is tried in a child process, since it can crash Paddle."""
    child = os.fork()
    if not child:
        try:
            create_predictor(None)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


class TritonPythonModel:
    """The class that Triton's Python backend calls."""

    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        parameters = {key: value["string_value"] for key, value in config.get("parameters", {}).items()}
        exporter, runtime = parameters.get("paddle_exporter", ""), release(paddle.__version__)
        # A newer export often runs well, so it is refused only if it is known not to, or fails to load.
        self.skew = ""
        if runtime and runtime < release(exporter):
            self.skew = f"exported by Paddle {exporter}, but the server has Paddle {paddle.__version__}"
            if runtime < release(parameters.get("paddle_required", "")) or not loads():
                raise triton.TritonModelException(f"the model was {self.skew}")
        on_gpu = args["model_instance_kind"] == "GPU"
        if on_gpu and not paddle.is_compiled_with_cuda():
            raise triton.TritonModelException("Paddle in this image was built without CUDA")
        self.batching = config["max_batch_size"] > 0
        self.outputs = [tensor["name"] for tensor in config["output"]]
        self.scalars = json.loads(parameters.get("paddle_scalars", "[]"))
        try:
            self.predictor = create_predictor(int(args["model_instance_device_id"]) if on_gpu else None)
        except Exception as error:
            raise triton.TritonModelException(last_line(error)) from None

    def execute(self, requests: list[Any]) -> list[Any]:
        feeds = [{tensor.name(): tensor.as_numpy() for tensor in request.inputs()} for request in requests]
        groups: dict[object, list[int]] = {}
        for index, feed in enumerate(feeds):
            shapes = frozenset((name, array.shape[1:]) for name, array in feed.items())
            groups.setdefault(shapes if self.batching else index, []).append(index)
        responses = {}
        for indices in groups.values():
            answers = self.answer([feeds[index] for index in indices])
            responses.update({index: answers[position] for position, index in enumerate(indices)})
        return [responses[index] for index in range(len(requests))]

    def answer(self, feeds: list[dict[str, Any]]) -> list[Any]:
        """Answer several requests with one run."""
        try:
            outputs = self.run({name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]})
            shares = self.split(outputs, feeds) if self.batching else [outputs]
        except Exception as error:
            message = last_line(error) + (f" (the model was {self.skew})" if self.skew else "")
            return [triton.InferenceResponse([], triton.TritonError(message)) for _ in feeds]
        return [
            triton.InferenceResponse(
                [triton.Tensor(name, np.ascontiguousarray(array)) for name, array in share.items()]
            )
            for share in shares
        ]

    def run(self, feed: dict[str, Any]) -> dict[str, Any]:
        for name, array in feed.items():
            self.predictor.get_input_handle(name).copy_from_cpu(
                array.reshape(()) if name in self.scalars else array
            )
        self.predictor.run()
        return {name: self.predictor.get_output_handle(name).copy_to_cpu() for name in self.outputs}

    def split(self, outputs: dict[str, Any], feeds: list[dict[str, Any]]) -> list[dict[str, Any]]:
        ends = np.cumsum([len(next(iter(feed.values()))) for feed in feeds])
        for name, array in outputs.items():
            # Triton's own backends drop surplus rows silently. The words are theirs for too few.
            if array.shape[:1] != (ends[-1],):
                raise ValueError(
                    f"failed to split the output tensor '{name}' in responses: expected batch size of "
                    f"{ends[-1]} in model output, got {len(array) if array.ndim else 0}"
                )
        parts = {name: np.split(array, ends[:-1]) for name, array in outputs.items()}
        return [{name: parts[name][index] for name in parts} for index in range(len(feeds))]
