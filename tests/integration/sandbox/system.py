"""The `sandbox` command, and what the machine shows of the processes it starts."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "modelpact", "sandbox"]


def sandbox(*arguments, **options):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False, **options)


def eventually(observe, seconds=30):
    """Return the first true thing that `observe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := observe()):
        if time.monotonic() > deadline:
            pytest.fail(f"still {value!r} after {seconds} s")
        time.sleep(0.1)
    return value


def alive(pid):
    return state(pid)[:1] not in ([], ["Z"])


def state(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return []


def family(pid):
    """A process and all that descend from it."""
    parents = {int(path.name): state(path.name)[1:2] for path in Path("/proc").glob("[0-9]*")}
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == [str(member)]]
    return found


def program(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/exe").readlink().name
    return None


def listening(pids):
    """The addresses, in /proc's hexadecimal, of the TCP sockets on which these processes listen."""
    sockets = set()
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(OSError):
                sockets.add(str(descriptor.readlink()))
    tables = [path for name in ("tcp", "tcp6") if (path := Path("/proc/net", name)).exists()]
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]


def is_loopback(address):
    # The bytes of each word are reversed, and gRPC listens on IPv4 addresses mapped into IPv6.
    return address.endswith("7F") and address[:-8] in ("", "0000000000000000FFFF0000")


def shared_memory(pids):
    """The files in /dev/shm that these processes have mapped."""
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    return {Path(line.split()[5]) for line in lines if " /dev/shm/" in line}
