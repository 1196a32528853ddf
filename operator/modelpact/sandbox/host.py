"""What the sandbox needs from its machine: a platform, folders and loopback addresses, or else an error."""

import errno
import importlib.util
import os
import platform
import random
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from packaging.version import Version

# NVIDIA builds its wheel on Ubuntu 22.04.
GLIBC = "2.35"
# Seeding the global generator must not make two processes walk the same addresses.
_random = random.SystemRandom()


class SandboxError(Exception):
    """The sandbox cannot do what was asked. The message tells the user what happened and what to do."""


def unsupported_platform(system: str, machine: str, libc: tuple[str, str]) -> str | None:
    """Describe a platform that the sandbox cannot run on; None if it can."""
    if (system, machine) != ("Linux", "x86_64"):
        return f"{system} on {machine}"
    name, version = libc
    if name != "glibc":
        return "Linux without glibc"
    if Version(version) < Version(GLIBC):
        return f"Linux with glibc {version}"
    return None


def require_platform() -> None:
    """Raise SandboxError unless the local Triton can run on this machine."""
    if found := unsupported_platform(platform.system(), platform.machine(), platform.libc_ver()):
        raise SandboxError(
            f"the sandbox needs x86-64 Linux with glibc {GLIBC} or newer, and this is {found}. "
            "Run it under WSL 2, or in a VM or container with Ubuntu 22.04, Debian 12 or later. "
            "`modelpact lint` and `modelpact verify --endpoint` work anywhere."
        )


def require_extra(module: str) -> None:
    """Raise SandboxError if a module of the `sandbox` extra is not installed."""
    if importlib.util.find_spec(module) is None:
        raise SandboxError(
            f"this needs modelpact's `sandbox` extra ({module} is not installed). In a checkout, run "
            "`pip install '.[sandbox]'`; from git, `pip install 'modelpact[sandbox] @ git+URL'`."
        )


def is_shell_safe(path: Path) -> bool:
    """Whether a path survives unquoted in a shell command, which is how Triton starts its Python."""
    return re.fullmatch(r"[\w/.@+,=-]+", str(path)) is not None


def cache() -> Path:
    """Return the folder that programs are installed into."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = Path(os.environ.get("MODELPACT_CACHE") or base / "modelpact").absolute()
    if not is_shell_safe(path):
        raise SandboxError(
            f"Triton cannot run from '{path}'. "
            "Set MODELPACT_CACHE to a folder with no space or shell character in its path."
        )
    return path


def make_scratch_folder() -> Path:
    """Make a private temporary folder whose path needs no quoting."""
    base = Path(tempfile.gettempdir())
    return Path(tempfile.mkdtemp(prefix="modelpact-", dir=base if is_shell_safe(base) else "/tmp"))


@contextmanager
def reserve_loopback_address() -> Iterator[str]:
    """Reserve an address in 127.0.0.0/8, by an abstract socket that closes with its process."""
    with socket.socket(socket.AF_UNIX) as reservation:
        while True:
            address = ".".join(["127", *(str(_random.randint(1, 254)) for _ in range(3))])
            try:
                reservation.bind(f"\0modelpact/{address}")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        yield address


def free_ports(address: str, count: int) -> list[int]:
    """Return that many distinct ports that are free at an address."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((address, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
