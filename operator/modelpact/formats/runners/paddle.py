"""Serves the Paddle program beside this file."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

import paddle
import paddle.inference

from .shared import Arrays, Runner, RunnerError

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


class TritonPythonModel(Runner):
    """The class that Triton's Python backend calls."""

    # How the export is newer than the server's Paddle, if it is.
    skew = ""

    def load(self) -> None:
        exporter, runtime = self.parameters.get("paddle_exporter", ""), release(paddle.__version__)
        # A newer export often runs well, so it is refused only if it is known not to, or fails to load.
        skew = ""
        if runtime and runtime < release(exporter):
            skew = f"exported by Paddle {exporter}, but the server has Paddle {paddle.__version__}"
            if runtime < release(self.parameters.get("paddle_required", "")) or not loads():
                raise RunnerError(f"the model was {skew}")
        if self.gpu is not None and not paddle.is_compiled_with_cuda():
            raise RunnerError("Paddle in this image was built without CUDA")
        self.scalars = json.loads(self.parameters.get("paddle_scalars", "[]"))
        self.predictor = create_predictor(self.gpu)
        self.skew = skew

    def run(self, inputs: Arrays, wanted: list[str]) -> Arrays:
        for name, array in inputs.items():
            self.predictor.get_input_handle(name).copy_from_cpu(
                array.reshape(()) if name in self.scalars else array
            )
        self.predictor.run()
        return {name: self.predictor.get_output_handle(name).copy_to_cpu() for name in wanted}

    def describe(self, error: Exception) -> str:
        return last_line(error) + (f" (the model was {self.skew})" if self.skew else "")
