"""Frameworks too large to install before a model needs them.

`python -m modelpact.sandbox.frameworks FORMAT` installs one; the import hook in Triton's Python runs that.
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from modelpact.sandbox import packages
from modelpact.sandbox.errors import SandboxError

# Triton's Python imports from each framework's prefix, so they all share its versions.
PYTHON = "3.11"
BASE = (f"python={PYTHON}", "numpy<2", "pip")
SITE_PACKAGES = f"lib/python{PYTHON}/site-packages"
# NVIDIA's images hold no Paddle, so only the user knows which release theirs has.
PADDLE = os.environ.get("MODELPACT_PADDLE_VERSION") or "3.3.1"


@dataclass(frozen=True)
class Framework:
    module: str
    specs: tuple[str, ...] = BASE
    pip: tuple[str, ...] = ()
    # Libraries that the framework opens through links, from where they would not find the rest of its prefix.
    preload: tuple[str, ...] = ()

    @property
    def prefix(self) -> Path:
        return packages.location(self.module, self.specs, self.pip)

    def install(self) -> None:
        packages.environment(self.module, self.specs, self.pip)


FRAMEWORKS = {
    "torchscript": Framework(
        "torch",
        specs=(*BASE, "pytorch-cpu=2.9"),
        preload=("libtorch_global_deps.so", "libtorch.so", "libshm.so"),
    ),
    "paddle": Framework("paddle", pip=(f"paddlepaddle=={PADDLE}", "numpy<2")),
}

if __name__ == "__main__":
    try:
        FRAMEWORKS[sys.argv[1]].install()
    except SandboxError as error:
        sys.exit(str(error))
