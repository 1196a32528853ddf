"""The Triton that the tests of NVIDIA's backends run on: the sandbox's, or one that the user names.

MODELPACT_TEST_TRITON names a program. MODELPACT_TEST_TRITON_IMAGE names an image, which the program
MODELPACT_TEST_ENGINE runs. Either way it sees no GPU, and listens on loopback.
"""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from modelpact.sandbox import host
from modelpact.sandbox.triton import LocalTriton, local_triton
from tests.scenarios.cluster import eventually, fetch

PROGRAM, IMAGE = os.environ.get("MODELPACT_TEST_TRITON"), os.environ.get("MODELPACT_TEST_TRITON_IMAGE")
ENGINE = os.environ.get("MODELPACT_TEST_ENGINE") or "docker"
# An engine may first have to pull many gigabytes.
START_SECONDS = 3600 if IMAGE else 300


def described_triton(repository):
    """Return a context manager that runs the Triton, with this model repository."""
    return _named_triton(repository) if PROGRAM or IMAGE else local_triton(repository)


def _command(repository):
    if PROGRAM and IMAGE:
        pytest.exit("name a Triton program or a Triton image, not both", pytest.ExitCode.USAGE_ERROR)
    if not shutil.which(program := PROGRAM or ENGINE):
        pytest.exit(f"{program} is not a program that can be run", pytest.ExitCode.USAGE_ERROR)
    if PROGRAM:
        return [PROGRAM]
    options = ["--rm", "--network=host", "--shm-size=256m", "--env=NVIDIA_VISIBLE_DEVICES=void"]
    return [ENGINE, "run", *options, f"--volume={repository}:{repository}:ro,z", IMAGE, "tritonserver"]


@contextmanager
def _named_triton(repository):
    http, grpc = host.free_ports("127.0.0.1", 2)
    command = [
        *_command(repository),
        f"--model-repository={repository}",
        "--model-control-mode=explicit",
        "--allow-metrics=false",
        "--exit-timeout-secs=2",
        *("--http-address=127.0.0.1", f"--http-port={http}"),
        *("--grpc-address=127.0.0.1", f"--grpc-port={grpc}"),
    ]
    log, variables = repository.with_suffix(".log"), os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables
        )
    try:
        triton = LocalTriton(f"127.0.0.1:{grpc}", f"http://127.0.0.1:{http}", log, process)
        _await_start(triton)
        yield triton
    finally:
        process.terminate()  # An engine passes that on to its container.
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()


def _await_start(triton):
    deadline = time.monotonic() + START_SECONDS
    while triton.alive() and time.monotonic() < deadline:
        with suppress(OSError):
            fetch(f"{triton.http}/v2/health/live")
            return
        time.sleep(0.1)
    ending = triton.log.read_text(errors="replace")[-2000:]
    pytest.exit(f"{PROGRAM or IMAGE} did not start. {triton.log} ends with:\n{ending}")


def counted_statistics(client, model):
    """Return a model's statistics once they have its first batch, which Triton counts after answering it."""

    def counted():
        (stats,) = client.get_inference_statistics(model).model_stats
        return stats if stats.execution_count and stats.batch_stats else None

    return eventually(counted, f"the statistics of {model}")
