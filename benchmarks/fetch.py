"""1 GiB from a real S3 server to the disk, against KServe's storage initializer."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import AtMost, Figure, Under, alternate
from modelpact.sandbox import packages
from tests.servers.s3 import s3_server

KSERVE = "kserve-storage==0.21.0"
SIZE, ROUNDS = 2**30, 7
URI = "s3://models/large/model.bin"
PROGRAM = Path(__file__).parent / "programs/fetch.py"


def kserve_python() -> Path:
    """The same interpreter as ours, with the baseline's packages alone."""

    def build(prefix: Path, _lock: int) -> None:
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run([prefix / "bin/pip", "install", "--quiet", KSERVE], check=True)

    return (
        packages.build_once(packages.cache_path("kserve-storage", [KSERVE, sys.version]), build)
        / "bin/python"
    )


def download(python: Path, client: str, environ: dict[str, str], into: Path, digest: str) -> dict[str, float]:
    into.mkdir()
    command = [python, "-P", PROGRAM, client, URI, into]
    done = subprocess.run(command, env=environ, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{client} failed:\n{done.stderr[-2000:]}")
    result = json.loads(done.stdout.splitlines()[-1])
    with next(into.rglob("model.bin")).open("rb") as file:
        on_disk = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    if {on_disk, result["digest"] or digest} != {digest}:
        raise RuntimeError(f"{client} wrote {on_disk} and said {result['digest']}, but {digest} is stored")
    shutil.rmtree(into)
    return result


def measure() -> Iterator[Figure]:
    pythons = {"modelpact": Path(sys.executable), "kserve": kserve_python()}
    with tempfile.TemporaryDirectory() as scratch, s3_server(Path(scratch, "s3")) as server:
        data = os.urandom(SIZE)
        server.put(URI.removeprefix("s3://"), data)
        start = time.process_time()
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        hashing = time.process_time() - start
        del data
        environ = server.environ | {"HOME": scratch, "AWS_EC2_METADATA_DISABLED": "true"}
        sides = [
            partial(download, python, client, environ, Path(scratch, "into"), digest)
            for client, python in pythons.items()
        ]
        alternate(1, *sides)  # Fills the page cache.
        runs = alternate(ROUNDS, *sides)

    def samples(key: str) -> list[list[float]]:
        return [[run[key] for run in side] for side in runs]

    yield Figure("the call that fetches; only ours takes a digest", "s", *samples("call"), AtMost(0.5))
    yield Figure("the same with imports", "s", *samples("whole"))
    yield Figure("the client's CPU time in the call", "s", *samples("cpu"))
    yield Figure("of ours, SHA-256 alone", "s", [hashing])
    yield Figure("peak memory of the largest process", "MiB", *samples("peak"), Under(150))
