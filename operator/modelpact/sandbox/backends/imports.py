"""The `sitecustomize` of Triton's Python.

Importing a framework installs it, if nothing has yet. And a Python model's name is held to the rule that the
Python backend has had since 25.08, which the local one predates.
"""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

INVALID_NAME_CHARACTERS = frozenset(";|&$`<>()[]{}\\\"'*?~#!")


class InvalidNameFinder:
    """Fails a stub's first import, which is how an error gets from here into the reply to a load."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "triton_python_backend_utils":
            raise ImportError("Invalid stub name: contains invalid characters")


def _has_invalid_name() -> bool:
    """Whether this is the stub of a Python model, and its model or instance has a name that is refused."""
    program, *arguments = Path("/proc/self/cmdline").read_text(errors="replace").split("\0")
    if Path(program).name != "triton_python_backend_stub":
        return False
    name, backend_folder = arguments[7:9]
    # The backends that stand in for native ones have a folder. The native ones take any name.
    return backend_folder == "DEFAULT" and not INVALID_NAME_CHARACTERS.isdisjoint(name)


class FrameworkFinder:
    """Finds the frameworks' builds for one device, each in a prefix of its own."""

    def __init__(self, manifest: Path) -> None:
        self._frameworks, self._listed = json.loads(manifest.read_text()), [str(manifest.with_suffix(""))]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        framework = self._frameworks.get(name)
        # A model's own packages are first on the path.
        if framework is None or PathFinder.find_spec(name, sys.path[:1]):
            return None
        if not Path(framework["complete"]).exists():
            _install(name, framework["install"])
        for library in framework["preload"]:
            ctypes.CDLL(library)
        sys.path.append(framework["path"])
        return PathFinder.find_spec(name, [framework["path"]])

    def find_distributions(self, context: Any) -> Iterable[Any]:
        """List the frameworks as installed, as they are in an image, whether or not one has been imported."""
        from importlib import metadata

        return metadata.MetadataPathFinder.find_distributions(
            metadata.DistributionFinder.Context(
                name=context.name, path=self._listed if context.path is sys.path else []
            )
        )


def _install(name: str, command: list[str]) -> None:
    # Triton has neither the user's home nor their pip settings, so whoever starts it puts those in a file.
    if settings := os.environ.get("MODELPACT_INSTALLER_FILE"):
        environment = json.loads(Path(settings).read_text())
    else:
        environment = {key: value for key, value in os.environ.items() if key != "LD_LIBRARY_PATH"}
    print(f"Installing {name}, which this model needs (first use only)", file=sys.stderr, flush=True)
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        raise ImportError(result.stderr.strip(), name=name)


if __name__ == "sitecustomize":
    # Last, so that it is asked only for what is nowhere else. A GPU build must hide the CPU's.
    sys.meta_path.append(FrameworkFinder(Path(__file__).with_name("frameworks-cpu.json")))
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        sys.meta_path.insert(0, FrameworkFinder(Path(__file__).with_name("frameworks-gpu.json")))
    if _has_invalid_name():
        sys.meta_path.insert(0, InvalidNameFinder())
