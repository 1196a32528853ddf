"""Folders of models that can be told apart, and what is served of them."""

import numpy as np

from tests.models import node, onnx_model
from tests.unit.formats.files import write

CONFIG = """backend: "onnxruntime"
input {name: "x" data_type: TYPE_FP32 dims: [-1, 2]}
output {name: "y" data_type: TYPE_FP32 dims: [-1, 2]}
"""


def times(path, factor):
    """y = factor * x."""
    x, y = ("x", "FP32", ["n", 2]), ("y", "FP32", ["n", 2])
    return onnx_model(path, [node("Mul", ["x", "k"], ["y"])], [x], [y], {"k": np.float32([factor])})


def store(root, names, policy=""):
    """Write the files in `names`, which are apart by spaces. Each ONNX model differs from the others."""
    for index, name in enumerate(names.split()):
        if name.endswith(".onnx"):
            times(root / name, index + 1)
        elif name.endswith(".pbtxt"):
            write(root / name, CONFIG + (f"version_policy {{{policy}}}" if policy else ""))
        else:
            write(root / name, "Notes")
    return root


def served(inspection, root):
    """The entry's version, and the stored files that are staged in it."""
    entry, versions = next(iter(inspection.configs)), {}
    for path, source in inspection.files.items():
        model, version, *inside = path.split("/")
        if model == entry and inside and version.isdigit() and not isinstance(source, bytes):
            versions.setdefault(int(version), set()).add(source.relative_to(root).as_posix())
    ((number, sources),) = versions.items()
    return number, " ".join(sorted(sources))
