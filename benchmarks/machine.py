"""What Linux says of this machine, and of a process on it."""

import os
import platform
import re
from pathlib import Path


def hardware() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores, memory = len(os.sched_getaffinity(0)), _mebibytes("/proc/meminfo", "MemTotal") / 1024
    return (
        f"{cores} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )


def resident(pid: int) -> float:
    """MiB in memory now."""
    return _mebibytes(f"/proc/{pid}/status", "VmRSS")


def peak_resident(pid: int) -> float:
    """The most MiB that it has had in memory."""
    return _mebibytes(f"/proc/{pid}/status", "VmHWM")


def cpu_seconds(pid: int) -> float:
    # The fields are counted from after the name, which may hold spaces.
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _mebibytes(file: str, field: str) -> float:
    return int(Path(file).read_text().partition(f"{field}:")[2].split()[0]) / 1024
