"""A stand-in for a thousand serving pods, which no small machine can run.

Each is a real Pod object with a loopback address, where it answers as an agent does. Its report holds the
checks of a real `modelpact verify` of the model.
"""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, asynccontextmanager

from aiohttp import web

from benchmarks.thousand.plane import EXAMPLE, NAMESPACE, map_concurrently
from modelpact import __version__
from modelpact.agentapi.record import State, VerificationResult
from modelpact.agentapi.report import PROTOCOL_LEVEL, AgentReport
from modelpact.api.names import AGENT_PORT
from modelpact.kube.client import MERGE
from modelpact.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD
from modelpact.render.record import read_config_map
from modelpact.sandbox.host import reserve_loopback_address

DIGEST = "sha256:" + "0" * 64


def real_report():
    command = [sys.executable, "-m", "modelpact", "verify", EXAMPLE, "--output=json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@asynccontextmanager
async def serving(api, report):
    """Gives each record a ready pod, and yields the list of the reports that have been asked for."""
    reports, asked = {}, []

    async def answer(request):
        asked.append(request.host)
        # As after a periodic check, the timings differ from the last time.
        timings = {"Periodic": {"ended": time.time(), "seconds": 0.1}}
        return web.json_response(reports[request.url.host] | {"timings": timings})

    async def start(config_map):
        stored, address = read_config_map(config_map), claims.enter_context(reserve_loopback_address())
        record = stored.record
        result = VerificationResult(
            attempt=record.attempt,
            report=report,
            digest=DIGEST,
            contract=record.spec.contract,
            batching=record.spec.batching,
            version=1,
        )
        config_hash = stored.changed(state=State.ADMITTED, digest=DIGEST).record.config_hash
        reports[address] = AgentReport(
            release=__version__,
            level=PROTOCOL_LEVEL,
            revision=record.revision,
            config_hash=config_hash,
            phase="Serving",
            result=result,
        ).dump()
        await web.TCPSite(runner, address, AGENT_PORT).start()
        await _run_pod(api, record, address)

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    await api.create(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts", {"metadata": {"name": "default"}})
    with ExitStack() as claims:
        try:
            ours = {"app.kubernetes.io/managed-by": "modelpact"}
            await map_concurrently(await api.select(CONFIG_MAP.path(NAMESPACE), ours), start)
            yield asked
        finally:
            await runner.cleanup()


async def _run_pod(api, record, address):
    name = f"{record.name}-hash"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
    metadata = record.template["metadata"] | {"name": f"{name}-0", "ownerReferences": [owner]}
    await api.create(POD.path(NAMESPACE), {"metadata": metadata, "spec": record.template["spec"]})
    status = {"phase": "Running", "podIP": address, "conditions": [{"type": "Ready", "status": "True"}]}
    await api.patch(f"{POD.path(NAMESPACE, metadata['name'])}/status", {"status": status}, MERGE)
    await api.patch(f"{DEPLOYMENT.path(NAMESPACE, record.name)}/status", {"status": {"replicas": 1}}, MERGE)
