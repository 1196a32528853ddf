"""What the runners of Hugging Face models share: staying offline, the device, and the one output."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .shared import Arrays, Runner, RunnerError, thread_limit

FOLDER = str(Path(__file__).parent / "repository")
# The rows of one pass. Texts are sorted by length first, and each pass is padded to its own longest.
ROWS = 32

_ACTIVATIONS = {"softmax": torch.nn.Softmax(-1), "sigmoid": torch.nn.Sigmoid(), "none": torch.nn.Identity()}


class HubRunner(Runner):
    """The base of those runners. They import their libraries in `load_model`, once the variables are set."""

    def load_model(self) -> None:
        raise NotImplementedError

    def predict(self, inputs: Arrays) -> Any:
        """Return a tensor with one row for each of the inputs' rows."""
        raise NotImplementedError

    def load(self) -> None:
        if self.gpu is not None and not torch.cuda.is_available():
            raise RunnerError(
                f"the model was given a GPU, but PyTorch {torch.__version__} finds no CUDA device"
            )
        self.device = "cpu" if self.gpu is None else f"cuda:{self.gpu}"
        self.activation = _ACTIVATIONS[self.parameters["huggingface_activation"]]
        torch.set_num_threads(thread_limit())
        # An empty cache of its own. Transformers copies a model's code there to run it.
        self._cache = tempfile.TemporaryDirectory(prefix="huggingface-")
        os.environ.update(
            HF_HUB_OFFLINE="1",
            HF_HUB_DISABLE_TELEMETRY="1",
            HF_HUB_DISABLE_PROGRESS_BARS="1",
            HF_HUB_CACHE=self._cache.name,
            HF_MODULES_CACHE=self._cache.name,
            RAYON_NUM_THREADS=str(thread_limit()),
        )
        self.load_model()

    def run(self, inputs: Arrays, wanted: list[str]) -> Arrays:
        ((name, output),) = self.outputs.items()
        counts = {array.size for array in inputs.values()}
        if len(counts) > 1:
            raise RunnerError(f"{' and '.join(inputs)} must have as many rows as each other")
        if not (rows := counts.pop()):
            return {name: np.zeros((0, max(output.dims[-1], 0)), np.float32)}
        with torch.inference_mode():
            return {name: self.predict(inputs).reshape(rows, -1).float().cpu().numpy()}

    def finalize(self) -> None:
        self._cache.cleanup()


def random_weights_error(kind: str, names: list[str]) -> RunnerError:
    return RunnerError(
        f"the checkpoint lacks {len(names)} of the weights of a {kind}, such as "
        f"{', '.join(sorted(names)[:4])}, and random ones are never served"
    )
