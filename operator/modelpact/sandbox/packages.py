"""Installing programs from conda-forge and PyPI, once, into the user's cache."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from modelpact.sandbox import host
from modelpact.sandbox.environment import installer_variables
from modelpact.sandbox.host import SandboxError

# Written last, so a folder without it is what an interrupted build left.
COMPLETE = ".complete"
# Takes each line of an installation's progress.
Reporter = Callable[[str], None]


def print_progress(line: str) -> None:
    """Write a line of progress to standard error."""
    print(line, file=sys.stderr, flush=True)


def environment(
    name: str, specs: Sequence[str], pip: Sequence[str] = (), report: Reporter = print_progress
) -> Path:
    """Return a prefix that holds the conda-forge `specs`, and what `pip install` makes of `pip`."""
    host.require_platform()

    def build(prefix: Path, lock: int) -> None:
        host.require_extra("rattler")
        report(f"Installing {name} into {prefix} (first use only)")
        conda = [sys.executable, "-P", "-m", "modelpact.sandbox.conda", str(host.cache()), str(prefix)]
        _run([*conda, *specs], f"{', '.join(specs)} from conda-forge", lock, report)
        if pip:
            wheels = ", ".join(word for word in pip if not word.startswith("-"))
            report(f"  from PyPI: {wheels}")
            command = [str(prefix / "bin/python"), "-I", "-m", "pip", "install", "--quiet", "--no-user"]
            _run([*command, "--only-binary=:all:", *pip], f"{wheels} from PyPI", lock, report)

    return build_once(environment_path(name, specs, pip), build, report)


def environment_path(name: str, specs: Sequence[str], pip: Sequence[str] = ()) -> Path:
    """Return where `environment` puts these packages, whether or not it has yet."""
    return cache_path(name, [sorted(specs), list(pip)])


def cache_path(name: str, key: object) -> Path:
    """Return the cache's folder for the version of `name` that `key` describes."""
    digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:12]
    return host.cache() / "environments" / f"{name}-{digest}"


def build_once(path: Path, build: Callable[[Path, int], None], report: Reporter = print_progress) -> Path:
    """Build `path` unless it is complete. A conda prefix cannot be moved, so this happens in place."""
    if (path / COMPLETE).exists():
        return path

    import fcntl  # Windows has none, and must get as far as being told so.

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(f"{path.name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                report(f"Waiting for another process to finish installing {path.name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not (path / COMPLETE).exists():
                shutil.rmtree(path, ignore_errors=True)
                path.mkdir()
                build(path, lock.fileno())
                (path / COMPLETE).touch()
    except OSError as error:
        raise SandboxError(
            f"cannot write to the cache: {error}. Set MODELPACT_CACHE to a writable folder with room."
        ) from error
    return path


def _run(command: Sequence[str], what: str, lock: int, report: Reporter) -> None:
    """Run an installer, whose standard output is progress and whose standard error is why it failed."""
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            pass_fds=[lock],  # An installer that outlives a killed caller must still keep others out.
            env=installer_variables(os.environ)
            | {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_ROOT_USER_ACTION": "ignore"},
        ) as installer,
    ):
        try:
            for line in installer.stdout or ():
                report(f"  {line.rstrip()}")
            installer.wait()
        finally:
            installer.kill()
        errors.seek(0)
        detail = "\n".join(f"  {line}" for line in errors.read().strip().splitlines()[-6:])
    if installer.returncode:
        raise SandboxError(
            f"cannot install {what}:\n{detail}\n"
            "The first run needs the network. Check the connection and any proxy settings, then try again."
        )
