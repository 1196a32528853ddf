"""MiniLM's pod as two local processes, with no control plane to disturb a measurement."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import minilm
from modelpact.agentapi.record import RECORD_KEY, State
from modelpact.agentapi.report import AgentReport
from modelpact.api.deployment import ModelDeployment
from modelpact.api.names import AGENT_PORT
from modelpact.render.defaults import Defaults
from modelpact.render.record import StoredRecord, new_record
from modelpact.revisions.location import Location
from modelpact.revisions.replica import Replica
from modelpact.revisions.verdicts import apply_reports
from modelpact.sandbox import host, layout
from modelpact.sandbox.node.translation import Translation, expand
from modelpact.sandbox.reaper import start_reaper
from tests.scenarios.cluster import eventually, fetch
from tests.servers.processes import running
from tests.servers.s3 import s3_server


@dataclass(frozen=True)
class Pod:
    address: str
    repository: Path
    agent: subprocess.Popen[bytes]

    def ask(self, route: str) -> bytes:
        return fetch(f"http://{self.address}:{AGENT_PORT}/{route}")

    def report(self) -> AgentReport:
        return AgentReport.model_validate_json(self.ask("report"))


@contextmanager
def serving_pod(folder: Path, interval: str) -> Iterator[Pod]:
    """Fetched from S3, verified, admitted and ready, with the arguments that the operator gives a pod."""
    manifest = minilm.manifest(uri="s3://models/model.onnx")
    manifest["spec"]["verification"] = {"interval": interval}
    stored = new_record(ModelDeployment.model_validate(manifest), "bench", 1, {}, Defaults())
    triton, agent = stored.record.template["spec"]["containers"]
    volumes = {
        volume["name"]: folder / volume["name"] for volume in stored.record.template["spec"]["volumes"]
    }
    for volume in volumes.values():
        volume.mkdir(parents=True)
    mount(stored, volumes["record"])

    with ExitStack() as stack:
        address = stack.enter_context(host.reserve_loopback_address())
        regions = f"modelpact-{address}-"  # A killed Triton leaves its shared memory behind.
        stack.enter_context(start_reaper()).watch(Path("/dev/shm", f"{regions}*"))

        def start(container, program, environ):
            mounts = {entry["mountPath"]: str(volumes[entry["name"]]) for entry in container["volumeMounts"]}
            command = [
                *program,
                *(expand(Translation(address, mounts)(arg), {}) for arg in container["args"]),
            ]
            return stack.enter_context(running(command, folder / container["name"], environ, lambda: True))

        with s3_server(folder / "s3") as bucket:
            bucket.put("models/model.onnx", minilm.file().read_bytes())
            start(triton, [], {"PATH": f"{layout.install().bin}:{os.defpath}", layout.SHM_PREFIX: regions})
            process = start(
                agent, [sys.executable, "-m", "modelpact"], bucket.environ | {"POD_NAME": "bench"}
            )
            pod = Pod(address, volumes["models"], process)
            eventually(lambda: pod.report().result, "a verdict")
        stored = apply_verdict(stored, pod.report())
        if stored.record.state is not State.ADMITTED:
            raise RuntimeError(f"MiniLM was refused: {stored.record.result}")
        mount(stored, volumes["record"])
        eventually(lambda: pod.ask("ready"), "the pod to be ready")
        stack.enter_context(probed(pod))
        yield pod


def apply_verdict(stored: StoredRecord, report: AgentReport) -> StoredRecord:
    """Admit or refuse the revision, as the operator would on this report."""
    record, now = stored.record, datetime.now(UTC)
    replica = Replica(
        name="bench",
        revision=record.revision,
        location=Location.of(record.spec),
        ready=False,
        started=now,
        report=report,
        last_seen=now,
    )
    return apply_reports(stored, [replica], None)


def mount(stored: StoredRecord, volume: Path) -> None:
    (volume / "draft").write_text(stored.text)
    (volume / "draft").replace(volume / RECORD_KEY)


@contextmanager
def probed(pod: Pod) -> Iterator[None]:
    """The kubelet's readiness probe, which reaches Triton through the agent each second."""
    done = threading.Event()

    def probe() -> None:
        while not done.wait(1):
            with suppress(OSError):
                pod.ask("ready")

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
