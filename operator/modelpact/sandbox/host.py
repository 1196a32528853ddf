"""What the sandbox needs from the machine it runs on."""

import importlib.util
import os
import platform
import re
import tempfile
from pathlib import Path

from modelpact.sandbox.errors import SandboxError

# NVIDIA builds its wheel on Ubuntu 22.04.
GLIBC = (2, 35)


def unsupported(system: str, machine: str, libc: tuple[str, str]) -> str | None:
    """Describe a platform that the sandbox cannot run on; None if it can."""
    if (system, machine) != ("Linux", "x86_64"):
        return f"{system} on {machine}"
    name, version = libc
    if name != "glibc":
        return "Linux without glibc"
    if tuple(int(part) for part in version.split(".")[:2]) < GLIBC:
        return f"Linux with glibc {version}"
    return None


def require_platform() -> None:
    if found := unsupported(platform.system(), platform.machine(), platform.libc_ver()):
        raise SandboxError(
            f"the sandbox needs x86-64 Linux with glibc {GLIBC[0]}.{GLIBC[1]} or newer, and this is {found}. "
            "Run it under WSL 2, or in a VM or container with Ubuntu 22.04, Debian 12 or later. "
            "`modelpact lint` and `modelpact verify --endpoint` work anywhere."
        )


def require_extra(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise SandboxError(
            f"this needs modelpact's `sandbox` extra ({module} is not installed). In a checkout, run "
            "`pip install '.[sandbox]'`; from git, `pip install 'modelpact[sandbox] @ git+URL'`."
        )


def plain(path: Path) -> bool:
    """Whether a path survives unquoted in a shell command, which is how Triton starts its Python."""
    return re.fullmatch(r"[\w/.@+,=-]+", str(path)) is not None


def cache() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("MODELPACT_CACHE") or base / "modelpact").absolute()
    if not plain(path):
        raise SandboxError(
            f"Triton cannot run from '{path}'. "
            "Set MODELPACT_CACHE to a folder with no space or shell character in its path."
        )
    return path


def scratch() -> Path:
    """Make a private temporary folder with a plain path."""
    base = Path(tempfile.gettempdir())
    return Path(tempfile.mkdtemp(prefix="modelpact-", dir=base if plain(base) else "/tmp"))
