"""`fetch.py CLIENT URI FOLDER`: one download in a process of its own, which prints what it cost."""

import json
import os
import resource
import sys
import time
from pathlib import Path


def modelpact(uri, into):
    from modelpact.daemon.allocator import tune_allocator

    tune_allocator()  # As the agent does.
    import asyncio

    # The fetch would import its scheme's module only in the call, as the baseline does with boto3.
    import modelpact.storage.s3  # noqa: F401
    from modelpact.storage.fetching import fetch

    return lambda: asyncio.run(fetch(uri, Path(into), os.environ)).digest


def kserve(uri, into):
    import boto3  # noqa: F401
    from kserve_storage import Storage

    def call():
        Storage.download(uri, into)

    return call


if __name__ == "__main__":
    client, *arguments = sys.argv[1:]
    start = time.perf_counter()
    call = {"modelpact": modelpact, "kserve": kserve}[client](*arguments)
    imported, spent = time.perf_counter(), sum(os.times()[:4])
    digest = call()
    end, cpu = time.perf_counter(), sum(os.times()[:4]) - spent
    # Not getrusage, whose peak starts at that of the parent.
    own = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    # The baseline downloads in a child process, so the larger of the two counts.
    peak = max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024
    print(
        json.dumps({"call": end - imported, "whole": end - start, "cpu": cpu, "peak": peak, "digest": digest})
    )
