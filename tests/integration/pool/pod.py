"""A pool's pod with no cluster: the real agent in this process, a real Triton, and a kubelet's part."""

import asyncio
import hashlib
import secrets
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import numpy as np

from modelpact.agent.pool.context import PodContext, StorageMounts
from modelpact.agent.pool.main import PoolAgent
from modelpact.agent.records import AssignmentReader
from modelpact.agent.triton import PodTriton
from modelpact.agentapi.assignments import Assignment, PodAssignments
from modelpact.agentapi.record import State, VerificationResult
from modelpact.agentapi.report import RESTART_PREFIX
from modelpact.api.contract import Encoding
from modelpact.api.deployment import Metadata
from modelpact.api.status import Report
from modelpact.api.targets import Triton
from modelpact.protocols.server import InferRequest
from modelpact.render.assignments import manifest_file, pages
from modelpact.render.defaults import Defaults
from modelpact.render.record import new_record
from modelpact.sandbox import host, layout
from modelpact.sandbox.environment import SYSTEM_PATH
from modelpact.sandbox.node.pod_spec import project
from modelpact.sandbox.processes import run_in_session
from modelpact.sandbox.reaper import start_reaper
from modelpact.sandbox.triton import installation
from tests import models
from tests.scenarios.cluster import PATIENCE
from tests.scenarios.tenant import CONTRACT
from tests.unit.agent.fakes import running


async def until(condition):
    """Return the first true value of `condition`."""
    async with asyncio.timeout(PATIENCE):
        while not (found := condition()):
            await asyncio.sleep(0.05)
    return found


def in_initialize(code):
    return f"def initialize(self, args):\n    {code}"


class PoolPod:
    def __init__(self, folder, address):
        self.folder, self._address, self._ports = folder, address, host.free_ports(address, 3)
        for name in ("models", "mount", "claim"):
            (folder / name).mkdir()
        self.starts, self.agent, self._process = 0, None, None
        # By member, and then by revision.
        self._records = {}
        self._pod_fields = {}

    def python(self, key, factor=2, *, execute="pass", members=""):
        """Store a model that multiplies by `factor`, and return its key."""
        code = f"{execute}\nreturn {{'scores': inputs['features'] * np.float32({factor})}}"
        models.python_model(self.folder / "claim" / key / "model.py", code, members)
        return key

    def assign(self, member, key, *, admitted=True, requirements=None, **spec):
        """Add the revision `key` to a member's assignment."""
        fields = {"contract": CONTRACT, "batching": {"maxBatchSize": 4}, "pool": {"name": "p"}, **spec}
        given = {name: value for name, value in fields.items() if value}
        model = {"uri": f"pvc://claim/{key}/", "requirements": requirements}
        resource = models.resource(member, model, **given)
        stored = new_record(resource, key, 1, {}, Defaults())
        if admitted:
            passed = VerificationResult(
                attempt=stored.record.attempt, report=Report(verdict="Pass"), version=1
            )
            stored = stored.changed(state=State.ADMITTED, result=passed, digest=self._digest(key))
        self._records.setdefault(member, {})[key] = stored
        self.mount()

    def amend(self, member, key, **changes):
        """Change fields of a revision's record."""
        self._records[member][key] = self._records[member][key].changed(**changes)
        self.mount()

    def remove(self, member, key=None):
        if key:
            del self._records[member][key]
        else:
            del self._records[member]
        self.mount()

    def mount(self, **pod_fields):
        self._pod_fields |= pod_fields
        files = {name: list(map(manifest_file, own.values())) for name, own in self._records.items()}
        assignments = {
            name: Assignment(uid=name, manifests=[file.name for file in own]) for name, own in files.items()
        }
        texts = {file.name: file.text for own in files.values() for file in own}
        whole = PodAssignments(assignments=assignments, **self._pod_fields)
        (page,) = pages(Metadata(name="p"), "pod", whole, texts)
        project(self.folder / "mount", {key: text.encode() for key, text in page["data"].items()})

    def report(self, member):
        return self.agent.report().assignments.get(member)

    def is_serving(self, member, key=None):
        report = self.report(member)
        return bool(report and report.serving and key in (None, report.active_revision))

    async def serve(self, member, key, **spec):
        self.assign(member, key, **spec)
        await until(lambda: self.is_serving(member, key) and not self.agent.report().lock_holder)

    async def revision_report(self, member, key, having):
        """Return a revision's report once this field of it is set."""

        def found():
            report = (own := self.report(member)) and own.revisions.get(key)
            return report and getattr(report, having) and report

        return await until(found)

    async def ask(self, model):
        request = InferRequest({"features": np.ones((1, 4), np.float32)}, Encoding.GRPC_RAW, timeout=30)
        async with self.triton.connect(model) as server:
            (answer,) = await server.infer(request)
        return answer["scores"].item(0)

    async def ready(self):
        async with asyncio.timeout(PATIENCE):
            while not await self.agent.is_ready():
                await asyncio.sleep(0.05)

    def stubs(self):
        """Return the names of the models that have a process."""
        return {name for _, name in self.stub_ids()}

    def stub_ids(self):
        repository, found = f"{self.folder / 'models'}/", set()
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError, IndexError):
                if (path := file.read_text(errors="replace").split("\0")[1]).startswith(repository):
                    found.add((file.parent.name, path.removeprefix(repository).partition("/")[0]))
        # That one may still be exiting.
        return {(pid, name) for pid, name in found if name != "modelpact@stub-killer"}

    async def kill_triton(self):
        starts = self.starts
        self._process.kill()
        await until(lambda: self.starts > starts)

    @asynccontextmanager
    async def agent_running(self):
        http, grpc = (f"{self._address}:{port}" for port in self._ports[:2])
        self.triton = PodTriton("pod", self.folder / "models", self.folder / "key", grpc, http)
        context = PodContext(self.triton, Triton(), StorageMounts({}, {"claim": self.folder / "claim"}))
        self.agent = PoolAgent(context, AssignmentReader(self.folder / "mount"))
        async with running(self.agent):
            yield
        await self.triton.control.close()

    async def run(self):
        """Keep a Triton running, and end one when the agent asks, as the start script does."""
        command = [
            str(installation().tritonserver),
            f"--model-repository={self.folder / 'models'}",
            "--model-control-mode=explicit",
            "--exit-on-error=false",
        ]
        for service, port in zip(("http", "grpc", "metrics"), self._ports, strict=True):
            command += [f"--{service}-address={self._address}", f"--{service}-port={port}"]
        prefix = f"modelpact-{secrets.token_hex(4)}-"
        environment = {"PATH": SYSTEM_PATH, "HOME": str(self.folder), layout.SHM_PREFIX: prefix}
        with start_reaper() as reaper:
            reaper.watch(Path("/dev/shm", f"{prefix}*"))
            while True:
                (self.folder / "key.new").write_text(key := secrets.token_hex(8))
                marker = self.folder / "models" / f"{RESTART_PREFIX}{key}"
                (self.folder / "key.new").replace(self.folder / "key")
                self.starts += 1
                log = self.folder / "triton.log"
                async with run_in_session(reaper, command, environment, self.folder, log) as self._process:
                    while self._process.returncode is None and not marker.exists():
                        await asyncio.sleep(0.1)

    def _digest(self, key):
        root = self.folder / "claim" / key
        files = sorted(path for path in root.rglob("*") if path.is_file())
        listing = "".join(
            f"{hashlib.sha256(file.read_bytes()).hexdigest()}  ./{file.relative_to(root)}\n" for file in files
        )
        return f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"
