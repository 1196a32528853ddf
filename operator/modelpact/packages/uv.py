"""Running uv for another Python than the one at hand. It builds nothing, and runs no package's code."""

import asyncio
import json
import ssl
import sys
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from modelpact.packages.container import Container
from modelpact.packages.failures import UvError
from modelpact.packages.index import IndexAccess

# uv would otherwise size these by the node's cores, and take far more memory than an agent requests.
_LIMITS = {"UV_CONCURRENT_DOWNLOADS": "4", "UV_CONCURRENT_INSTALLS": "2", "MALLOC_ARENA_MAX": "2"}


@dataclass(frozen=True)
class Wheels:
    """What the index says of one package's wheels that suit the container."""

    hashes: list[str]
    # Of the largest, in bytes. 0 where the index does not tell.
    size: int


@dataclass(frozen=True)
class Uv:
    """uv, set up for one container and one index. Its methods raise UvError."""

    container: Container
    index: IndexAccess
    # An empty folder that no model can read.
    scratch: Path

    async def resolve(self, requirements: Sequence[str], constraints: Sequence[str]) -> dict[str, str]:
        """Return the versions to install, by name. What the container has and will do is left out."""
        constraints = [*constraints, *self.container.constraints]
        plan = await self._run(
            "install",
            "--dry-run",
            "--output-format=json",
            f"--target={await asyncio.to_thread(self._container_folder)}",
            f"--requirements={self._write('requirements.txt', requirements)}",
            f"--constraints={self._write('constraints.txt', constraints)}",
        )
        changes = json.loads(plan)["changes"]
        return {change["name"]: change["version"] for change in changes if change["action"] == "installed"}

    async def wheels(self, versions: Mapping[str, str]) -> dict[str, Wheels]:
        pins = self._write("pins.txt", (f"{name}=={version}" for name, version in versions.items()))
        lock = tomllib.loads(await self._run("compile", "--no-deps", "--format=pylock.toml", str(pins)))
        found = {}
        for package in lock.get("packages", ()):
            wheels = package.get("wheels", ())
            hashes = [wheel.get("hashes", {}).get("sha256") for wheel in wheels]
            size = max((wheel.get("size", 0) for wheel in wheels), default=0)
            found[str(canonicalize_name(package["name"]))] = Wheels(hashes if all(hashes) else [], size)
        return found

    async def install(
        self, versions: Mapping[str, str], hashes: Mapping[str, Sequence[str]], target: Path
    ) -> None:
        """Unpack exactly these packages into a folder. Those that have hashes must match one."""
        lines = (
            " ".join([f"{name}=={version}", *(f"--hash=sha256:{digest}" for digest in hashes.get(name, ()))])
            for name, version in versions.items()
        )
        pins = self._write("lock.txt", lines)
        await self._run("install", "--no-deps", "--link-mode=hardlink", f"--target={target}", f"-r{pins}")

    async def _run(self, command: str, *arguments: str) -> str:
        process = await asyncio.create_subprocess_exec(
            find_uv_bin(),
            "pip",
            command,
            *arguments,
            "--only-binary=:all:",
            f"--python={sys.executable}",
            "--no-python-downloads",
            f"--python-version={self.container.python}",
            f"--python-platform={self.container.platform}",
            "--color=never",
            "--no-progress",
            *(("--no-index", "--offline") if self.index.is_forbidden else self.index.flags),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=self._environment(),
            cwd="/",  # uv looks for a project's settings from here upwards.
        )
        try:
            output, errors = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if process.returncode:
            said = errors.decode(errors="replace")
            raise UvError(
                said if process.returncode != -9 else "uv was killed, as when memory runs out", self.index
            )
        return output.decode()

    def _environment(self) -> dict[str, str]:
        own = _LIMITS | {"HOME": str(self.scratch), "TMPDIR": str(self.scratch)}
        if not self.index.has_cache:
            # The agent retries, and reports the cause meanwhile.
            own |= {"UV_CACHE_DIR": str(self.scratch / "cache"), "UV_HTTP_RETRIES": "1"}
        if self.index.authority:
            # An index may send downloads on to a public host.
            public = ssl.get_default_verify_paths().cafile
            trusted = [self.index.authority, Path(public).read_text() if public else ""]
            own["SSL_CERT_FILE"] = str(self._write("trusted.pem", trusted))
        return own | dict(self.index.variables)

    def _container_folder(self) -> Path:
        """Make a folder in which uv finds the container's packages installed. It has only metadata."""
        folder = self.scratch / "container"
        for name, version in self.container.versions.items() if not folder.exists() else ():
            (entry := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir(parents=True)
            fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
            fields += (f"Requires-Dist: {needed}" for needed in self.container.dependencies[name])
            (entry / "METADATA").write_text("\n".join(fields))
            (entry / "RECORD").touch()
        return folder

    def _write(self, name: str, lines: Iterable[str]) -> Path:
        (path := self.scratch / name).write_text("\n".join(lines) + "\n")
        return path
