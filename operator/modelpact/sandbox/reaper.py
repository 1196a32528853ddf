"""A small process that cleans up after its owner, however the owner ends.

The owner tells it over a pipe which sessions and files exist. When the pipe closes, which SIGKILL also
brings about, it ends and removes whatever is left. It runs as a script, on the standard library alone.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


class Reaper:
    """The owner's end of the pipe to the reaper process."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe

    def watch(self, item: int | Path) -> None:
        """Have a session (by its leader's pid) or files (the last part may be a pattern) cleaned up."""
        self._send(True, item)

    def forget(self, item: int | Path) -> None:
        """Undo `watch`, for what the owner has cleaned up itself."""
        self._send(False, item)

    def _send(self, watched: bool, item: int | Path) -> None:
        with suppress(BrokenPipeError):
            self._pipe.write(json.dumps([watched, item], default=str).encode() + b"\n")


@contextmanager
def start_reaper(locks: Sequence[int] = ()) -> Iterator[Reaper]:
    """Start a reaper, which holds `locks` until it has cleaned up. Leaving the block waits for that."""
    command = [sys.executable, "-I", "-S", __file__]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        pass_fds=locks,
        start_new_session=True,
    ) as process:
        assert process.stdin is not None
        try:
            yield Reaper(process.stdin)
        finally:
            # Popen itself does not wait once Ctrl-C has been pressed.
            process.stdin.close()
            process.wait()


def session_pids(session: int) -> list[int]:
    """List the living processes of a session."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _parent, _group, leader = (process / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            if int(leader) == session and state != b"Z":
                found.append(int(process.name))
    return found


def kill_session(session: int) -> None:
    """Kill every process of a session, and wait for them to go."""
    deadline = time.monotonic() + 10
    while (pids := session_pids(session)) and time.monotonic() < deadline:
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)


def remove_matching(pattern: Path) -> None:
    """Remove the files and folders that match a pattern in the last part of a path."""
    for path in list(pattern.parent.glob(pattern.name)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


def _main() -> None:
    items: set[int | str] = set()
    for line in sys.stdin:
        watched, item = json.loads(line)
        (items.add if watched else items.discard)(item)
    # Processes first, or they could write the files again.
    for item in items:
        if isinstance(item, int):
            kill_session(item)
    for item in items:
        if isinstance(item, str):
            remove_matching(Path(item))


if __name__ == "__main__":
    _main()
