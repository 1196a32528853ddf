"""A Triton Python model that answers with a description of the Python that runs it.

It runs in the Triton image, so it imports nothing of modelpact's and keeps to Python 3.8.
"""

from __future__ import annotations

import json
import pkgutil
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton


def describe() -> dict[str, Any]:
    found = [(package.metadata, package.requires) for package in metadata.distributions()]
    return {
        "python": platform.python_version(),
        "machine": platform.machine(),
        "glibc": platform.libc_ver()[1],
        "numpy": np.__version__,
        "standard": [module.name for module in pkgutil.iter_modules([str(Path(pkgutil.__file__).parent)])],
        "packages": [
            {"name": fields["Name"], "version": fields["Version"], "requires": requires or []}
            for fields, requires in found
            if fields and "Name" in fields and "Version" in fields
        ],
    }


class TritonPythonModel:
    """The class that Triton's Python backend calls."""

    def execute(self, requests: list[Any]) -> list[Any]:
        answer = np.frombuffer(json.dumps(describe()).encode(), np.uint8)
        return [triton.InferenceResponse([triton.Tensor("description", answer)]) for _ in requests]
