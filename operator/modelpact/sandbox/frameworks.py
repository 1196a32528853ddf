"""Frameworks too large to install before a model needs them.

`python -m modelpact.sandbox.frameworks FORMAT` installs one; the import hook in Triton's Python runs that.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from modelpact.formats.table import SPECS
from modelpact.sandbox import packages
from modelpact.sandbox.errors import SandboxError

# Triton's Python imports from each framework's prefix, so they all share its versions.
PYTHON = "3.11"
BASE = (f"python={PYTHON}", "numpy<2", "pip")
SITE_PACKAGES = f"lib/python{PYTHON}/site-packages"


@dataclass(frozen=True)
class Framework:
    """A framework's import name, and the conda specs, wheels and preloaded libraries of its prefix."""

    module: str
    specs: tuple[str, ...]
    pip: tuple[str, ...]
    preload: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        return packages.environment_path(self.module, self.specs, self.pip)

    def install(self, report: packages.Reporter = packages.print_progress) -> None:
        packages.environment(self.module, self.specs, self.pip, report)


FRAMEWORKS = {
    str(spec.format): Framework(local.module, (*BASE, *local.conda), local.pip, local.preload)
    for spec in SPECS
    if (local := spec.local_framework)
}

if __name__ == "__main__":
    try:
        FRAMEWORKS[sys.argv[1]].install()
    except SandboxError as error:
        sys.exit(str(error))
