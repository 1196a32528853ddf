"""The `sitecustomize` of Triton's Python: importing a framework installs it, if nothing has yet."""

import ctypes
import json
import os
import subprocess
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class FrameworkFinder:
    """Comes last among the finders, so it is asked only for what is nowhere else."""

    def __init__(self, manifest: Path) -> None:
        self._frameworks = json.loads(manifest.read_text())

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        framework = self._frameworks.get(name)
        if framework is None:
            return None
        if not Path(framework["complete"]).exists():
            _install(name, framework["install"])
        for library in framework["preload"]:
            ctypes.CDLL(library)
        sys.path.append(framework["path"])
        return PathFinder.find_spec(name)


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
    sys.meta_path.append(FrameworkFinder(Path(__file__).with_name("frameworks.json")))
