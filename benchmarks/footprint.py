"""What the agent holds while it serves, and how long `modelpact lint` keeps its user waiting."""

import compileall
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import modelpact
from benchmarks import machine, minilm
from benchmarks.figures import Figure, Under
from benchmarks.pod import serving_pod
from modelpact.agentapi.report import Run
from tests.scenarios.cluster import eventually

LINTS, PODS, REST = 15, 3, 3


def lint() -> float:
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("modelpact"), "lint", minilm.EXAMPLE]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def agent() -> tuple[float, float]:
    """Its memory at rest and at its peak, once it has run the full suite and a periodic check."""
    with tempfile.TemporaryDirectory() as scratch, serving_pod(Path(scratch), f"{REST}s") as pod:
        eventually(lambda: pod.report().timings[Run.PERIODIC], "a periodic check")
        time.sleep(REST / 2)
        return machine.resident(pod.agent.pid), machine.peak_resident(pod.agent.pid)


def measure() -> Iterator[Figure]:
    # As pip does when it installs a wheel.
    compileall.compile_dir(Path(modelpact.__file__).parent, quiet=1)
    yield Figure("modelpact lint of one file", "s", [lint() for _ in range(LINTS)], target=Under(0.5))
    resting, peak = zip(*(agent() for _ in range(PODS)), strict=True)
    yield Figure("the agent at rest, serving MiniLM", "MiB", resting, target=Under(100))
    yield Figure("the agent at its peak", "MiB", peak)
