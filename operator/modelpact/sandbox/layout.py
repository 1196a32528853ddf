"""Lays out what NVIDIA's image has under /opt/tritonserver, from its wheel and the stand-in backends.

The folder is also a virtual environment over the conda prefix: Triton's Python ignores PYTHONPATH, and takes
its packages from the first `python3` on PATH.

`python -m modelpact.sandbox.layout cpu|gpu FORMAT` installs a framework, for that Python's import hook.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from modelpact.formats import paddle
from modelpact.formats.base import LocalFramework
from modelpact.formats.table import SPECS
from modelpact.sandbox import host, packages
from modelpact.sandbox.gpus import DRIVER_FOLDER
from modelpact.sandbox.host import SandboxError
from modelpact.sandbox.packages import Reporter, print_progress

# Triton's Python imports from each framework's prefix, so they all share its versions.
PYTHON = "3.11"
BASE = (f"python={PYTHON}", "numpy<2", "pip")
SITE_PACKAGES = f"lib/python{PYTHON}/site-packages"
# ONNX Runtime is the version in NVIDIA's 25.10 image. Neither needs its requirements here.
WHEELS = ("--no-deps", "nvidia-pytriton==0.7.0", "onnxruntime==1.23.1")

# The release of the Triton in that wheel.
RELEASE = "24.10"

# Triton names its files in /dev/shm after this variable, so whoever starts it can remove them.
SHM_PREFIX = "MODELPACT_SHM_PREFIX"

# Paths in the conda prefix.
_WHEEL = f"{SITE_PACKAGES}/pytriton/tritonserver"
_SERVER = f"{_WHEEL}/bin/tritonserver"

SOURCES = {
    "backends/fil/model.py": "fil.py",
    "backends/onnxruntime/model.py": "onnxruntime.py",
    "backends/pytorch/model.py": "pytorch.py",
    f"{SITE_PACKAGES}/modelpact/sandbox/backends/batch.py": "batch.py",
    f"{SITE_PACKAGES}/sitecustomize.py": "imports.py",
}


@dataclass(frozen=True)
class Framework:
    """A framework that is too large to install before a model needs it.

    It has an import name, and the conda specs, wheels and preloaded libraries of its prefix.
    """

    module: str
    specs: tuple[str, ...]
    pip: tuple[str, ...]
    preload: tuple[str, ...]
    provides: tuple[str, ...] = ()

    @classmethod
    def of(cls, local: LocalFramework) -> "Framework":
        return cls(local.module, (*BASE, *local.conda), local.pip, local.preload, local.provides)

    @property
    def prefix(self) -> Path:
        return packages.environment_path(self.module, self.specs, self.pip)

    def install(self, report: Reporter = print_progress) -> None:
        packages.environment(self.module, self.specs, self.pip, report)


FRAMEWORKS = {str(spec.format): Framework.of(spec.local_framework) for spec in SPECS if spec.local_framework}
GPU_FRAMEWORKS = {str(spec.format): Framework.of(spec.gpu_framework) for spec in SPECS if spec.gpu_framework}
_BY_DEVICE = {"cpu": FRAMEWORKS, "gpu": GPU_FRAMEWORKS}


class Installation:
    """The paths of an installed local Triton."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.bin = root / "bin"
        # A script that takes Triton's own flags, and executes the real server.
        self.tritonserver = self.bin / "tritonserver"
        # The interpreter that models run in. It imports torch and paddle as they do.
        self.python = self.bin / "python3"


def environment(report: Reporter = print_progress) -> Path:
    """Install the conda prefix that an installation points into, and return it."""
    return packages.environment("triton", BASE, WHEELS, report)


def install(report: Reporter = print_progress) -> Installation:
    """Install the local Triton, unless the cache has it."""
    prefix = environment(report)
    texts = {
        target: (Path(__file__).parent / "backends" / name).read_text() for target, name in SOURCES.items()
    }
    for device in _BY_DEVICE:
        texts[f"{SITE_PACKAGES}/frameworks-{device}.json"] = json.dumps(_manifest(device), indent=2)
        for pin in (pin for framework in _BY_DEVICE[device].values() for pin in framework.provides):
            name, _, version = pin.partition("==")
            folder = f"{SITE_PACKAGES}/frameworks-{device}/{name.replace('-', '_')}-{version}.dist-info"
            texts[f"{folder}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    texts[f"{SITE_PACKAGES}/conda.pth"] = f"{prefix / SITE_PACKAGES}\n"
    texts["pyvenv.cfg"] = f"home = {prefix}/bin\ninclude-system-site-packages = false\n"
    texts["bin/tritonserver"] = _launcher(prefix)

    def build(root: Path, _lock: int) -> None:
        binaries = _binaries(prefix)
        for target in (*texts, *binaries):
            (root / target).parent.mkdir(parents=True, exist_ok=True)
        for target, text in texts.items():
            (root / target).write_text(text)
        for target, source in binaries.items():
            # Triton refuses a backend that is a symbolic link.
            (root / target).hardlink_to(source.resolve())
        for program in (*root.glob("bin/*"), *root.glob("backends/python/*_stub"), prefix / _SERVER):
            program.chmod(0o755)
        for name in ("python", "python3"):
            (root / "bin" / name).symlink_to(prefix / "bin/python")

    return Installation(packages.build_once(packages.cache_path("tritonserver", texts), build, report))


def _binaries(prefix: Path) -> dict[str, Path]:
    backend = [
        prefix / _WHEEL / "backends/python/libtriton_python.so",
        prefix / _WHEEL / "backends/python/triton_python_backend_utils.py",
        prefix / _WHEEL / f"python_backend_stubs/{PYTHON}/triton_python_backend_stub",
    ]
    # Only these of conda's libraries: the rest would also be loaded by the system's programs.
    libraries = [f"libpython{PYTHON}.so.1.0", "libstdc++.so.6", "libgcc_s.so.1"]
    return {f"backends/python/{path.name}": path for path in backend} | {
        f"lib/{name}": prefix / "lib" / name for name in libraries
    }


def _launcher(prefix: Path) -> str:
    return f"""#!/bin/sh
root=$(dirname "$(dirname "$(readlink -f "$0")")")
export PATH="$root/bin:$PATH" LD_LIBRARY_PATH="$root/lib:{prefix / SITE_PACKAGES}/nvidia_pytriton.libs"
LD_LIBRARY_PATH="$LD_LIBRARY_PATH${{{DRIVER_FOLDER}:+:${DRIVER_FOLDER}}}"
unset PYTHONHOME PYTHONPATH
exec {prefix / _SERVER} --backend-directory="$root/backends" --cache-directory={prefix / _WHEEL}/caches \\
  --backend-config="python,shm-region-prefix-name=${{{SHM_PREFIX}:-triton_python_backend_shm_region_}}" "$@"
"""


def _manifest(device: str) -> dict[str, object]:
    """Return what the import hook needs to find each framework, or to install it."""
    settings = [f"MODELPACT_CACHE={host.cache()}", f"MODELPACT_PADDLE_VERSION={paddle.LOCAL_VERSION}"]
    installer = ["env", *settings, sys.executable, "-P", "-m"]
    return {
        framework.module: {
            "path": str(framework.prefix / SITE_PACKAGES),
            "complete": str(framework.prefix / packages.COMPLETE),
            "preload": [str(framework.prefix / "lib" / library) for library in framework.preload],
            "install": [*installer, "modelpact.sandbox.layout", device, name],
        }
        for name, framework in _BY_DEVICE[device].items()
    }


if __name__ == "__main__":
    try:
        _BY_DEVICE[sys.argv[1]][sys.argv[2]].install()
    except SandboxError as error:
        sys.exit(str(error))
