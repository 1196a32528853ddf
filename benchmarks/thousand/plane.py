"""A fresh etcd and API server that hold many ModelDeployments, and the operator on them.

No controller manager or scheduler runs. On a small machine, their work would be most of what is timed.
"""

import asyncio
import json
import os
import sys
import tempfile
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import yaml

from modelpact.kube.kinds import LEASE, MODEL_DEPLOYMENT
from modelpact.sandbox.cluster import controlplane
from tests.servers.processes import free_port, running

EXAMPLE = Path(__file__).parents[2] / "examples/minilm/good.yaml"
NAMESPACE = "default"
RESOURCES = MODEL_DEPLOYMENT.path(NAMESPACE)
OPERATOR = f"system:serviceaccount:{controlplane.NAMESPACE}:{controlplane.ACCOUNT}"
RECONCILES = "modelpact_reconciles_total"
QUIET = {"modelpact_queue_depth 0.0", "modelpact_busy_workers 0.0"}
AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [{"level": "Metadata", "users": [OPERATOR]}],
}


async def map_concurrently(items, job):
    """The results, in order, with a few jobs at a time."""
    limit = asyncio.Semaphore(8)

    async def one(item):
        async with limit:
            return await job(item)

    return await asyncio.gather(*map(one, items))


class Plane:
    def __init__(self, folder, api, resources, stack):
        self.folder, self.api, self.resources, self._stack = folder, api, resources, stack
        self.kubectl = [controlplane.programs() / "kubectl", f"--kubeconfig={folder / 'admin'}"]
        self._address = f"127.0.0.1:{free_port()}"

    def start_operator(self):
        command = [sys.executable, "-m", "modelpact", "operator", f"--health-address={self._address}"]
        command.append(f"--lease={controlplane.NAMESPACE}/{controlplane.ACCOUNT}")
        environment = os.environ | {"KUBECONFIG": str(self.folder / "operator")}
        return self._stack.enter_context(running(command, self.folder / "log", environment, lambda: True))

    async def until_all(self, holds):
        """Until this has been true of every resource."""
        left = {resource["metadata"]["name"] for resource in self.resources}
        async with asyncio.timeout(900):
            while left:  # The API server ends a watch that falls behind.
                listing = await self.api.get(RESOURCES)
                left -= {resource["metadata"]["name"] for resource in listing["items"] if holds(resource)}
                watch = self.api.watch(f"{RESOURCES}?", listing["metadata"]["resourceVersion"])
                async with aclosing(watch) as events:
                    while left and (event := await anext(events, None)):
                        if holds(event["object"]):
                            left.discard(event["object"]["metadata"]["name"])

    async def metrics(self):
        async with aiohttp.ClientSession() as web, web.get(f"http://{self._address}/metrics") as response:
            return (await response.text()).splitlines()

    async def until_quiet(self, reconciles=0):
        """Until the operator has made at least so many, and has none left to make."""
        async with asyncio.timeout(900):
            while True:
                with suppress(aiohttp.ClientConnectionError):  # It is starting.
                    lines = await self.metrics()
                    made = sum(float(line.split()[-1]) for line in lines if line.startswith(RECONCILES))
                    if made >= reconciles and set(lines) >= QUIET:
                        return
                await asyncio.sleep(1)

    def requests(self):
        """The operator's so far, as (verb, resource). Only on a plane that is audited."""
        entries = map(json.loads, (self.folder / "audit.log").read_text().split("\n")[:-1])
        return [(entry["verb"], entry.get("objectRef", {}).get("resource", "discovery")) for entry in entries]


@asynccontextmanager
async def plane_with(count, *, audited=False):
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="modelpact-bench-")))
        plane = controlplane.ControlPlane(controlplane.programs(), folder)
        (folder / "audit.json").write_text(json.dumps(AUDIT))
        audit = ["--audit-policy-file=audit.json", "--audit-log-path=audit.log", "--audit-log-maxsize=1000"]
        for command in (plane.etcd(), plane.api_server() + (audit if audited else [])):
            stack.enter_context(running(command, folder, {}, lambda: True))
        api = await stack.enter_async_context(plane.connect())
        async with asyncio.timeout(120):
            await controlplane.wait_until(api, "/readyz")
            await controlplane.install_crds(api)
        plane.authority.kubeconfig(folder / "admin", plane.server, plane.admin.credentials)
        plane.authority.kubeconfig(folder / "operator", plane.server, {"token": await _token(api)})
        example = yaml.safe_load(EXAMPLE.read_text())
        manifests = [example | {"metadata": {"name": f"model-{index}"}} for index in range(count)]
        resources = await map_concurrently(manifests, lambda manifest: api.create(RESOURCES, manifest))
        yield Plane(folder, api, resources, stack)


async def _token(api):
    """Of the operator's account, which may also hold a Lease."""
    token, roles = await controlplane.operator_token(api), f"/apis/{controlplane.RBAC}/v1/clusterroles"
    rule = {"apiGroups": ["coordination.k8s.io"], "resources": [LEASE.plural], "verbs": ["*"]}
    role = await api.get(f"{roles}/{controlplane.ACCOUNT}")
    await api.patch(f"{roles}/{controlplane.ACCOUNT}", {"rules": [*role["rules"], rule]})
    return token
