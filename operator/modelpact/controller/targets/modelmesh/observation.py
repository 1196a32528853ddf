"""Reading a resource's objects on ModelMesh."""

import asyncio
from dataclasses import replace

from modelpact.api.deployment import Metadata
from modelpact.api.schema import Json
from modelpact.controller.context import ResourceContext
from modelpact.controller.pods import Pod, is_alive
from modelpact.controller.remote.inference_services import InferenceServiceStatus
from modelpact.controller.targets.modelmesh.objects import MeshObjects
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import BlockedError
from modelpact.kube.client import Api, ApiError
from modelpact.kube.kinds import DEPLOYMENT, INFERENCE_SERVICE, JOB, POD, SECRET, SERVING_RUNTIME, Kind
from modelpact.kube.ownership import controller_of, is_owned
from modelpact.render.mesh.storage import model_in

STORAGE_CONFIG, ENABLED_LABEL = "storage-config", "modelmesh-enabled"


async def read_objects(context: ResourceContext) -> MeshObjects:
    """Read the Jobs, InferenceServices and runtimes, and check that ModelMesh can work in the namespace."""
    owner, api, kinds = context.owner, context.shared.api, context.shared.kinds
    jobs = await owned(context, JOB)
    live = MeshObjects(jobs=jobs, job_pods=await _job_pods(context, jobs))
    try:
        served = await kinds.find(INFERENCE_SERVICE, owner.namespace, owner.name)
        await kinds.find(SERVING_RUNTIME, owner.namespace, owner.name)
    except BlockedError as error:
        return replace(live, blocker=error.blocker)
    services, runtimes, blocker = await asyncio.gather(
        owned(context, INFERENCE_SERVICE),
        owned(context, SERVING_RUNTIME),
        _namespace_blocker(api, context.key.namespace),
    )
    services |= {owner.name: served} if served else {}
    runtime_problem = await _runtime_problem(api, owner, services)
    return replace(
        live, services=services, runtimes=runtimes, blocker=blocker, runtime_problem=runtime_problem
    )


async def owned(context: ResourceContext, kind: Kind) -> dict[str, Json]:
    found = await context.select(kind)
    return {live["metadata"]["name"]: live for live in found if is_owned(live, context.owner.uid)}


async def _job_pods(context: ResourceContext, jobs: dict[str, Json]) -> dict[str, list[Pod]]:
    found: dict[str, list[Pod]] = {}
    for manifest in await context.select(POD):
        job, pod = controller_of(manifest) or {}, Pod.of(manifest)
        if job.get("kind") != "Job" or manifest.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            continue
        # Anyone can copy our labels, and an earlier Job may have had this name.
        uid = jobs.get(job["name"], {}).get("metadata", {}).get("uid")
        is_current = uid == job["uid"] and is_alive(manifest)
        if is_current and pod.address and manifest["spec"]["containers"][0].get("ports"):
            pod = replace(pod, report=await context.shared.agents.report(pod.address))
        found.setdefault(job["name"] if is_current else "", []).append(pod)
    return found


async def _namespace_blocker(api: Api, namespace: str) -> Blocker | None:
    """Say why ModelMesh would do nothing here. What the operator may not read is taken to be in order."""
    try:
        metadata = (await api.get(f"/api/v1/namespaces/{namespace}"))["metadata"]
        label = (metadata.get("labels") or {}).get(ENABLED_LABEL)
        # ModelMesh's own namespace is on unless it says otherwise.
        if label != "true" and (
            label or not await api.find(DEPLOYMENT.path(namespace, "modelmesh-controller"))
        ):
            message = (
                f"ModelMesh ignores this namespace: kubectl label namespace {namespace} {ENABLED_LABEL}=true"
            )
            return Blocker("NamespaceNotEnabled", message + " --overwrite" * bool(label), stalls=True)
        if not await api.exists(SECRET.path(namespace, STORAGE_CONFIG)):
            message = (
                f"ModelMesh's pods cannot start without a Secret {STORAGE_CONFIG} in this namespace; "
                "create it, with an entry for each storage or with none"
            )
            return Blocker("StorageConfigMissing", message, stalls=True)
    except ApiError as error:
        if error.status != 403:
            raise
    return None


async def _runtime_problem(api: Api, owner: Metadata, services: dict[str, Json]) -> str:
    """Ask an unhealthy runtime's pods why they do not start, since a ServingRuntime has no status."""
    for service in services.values():
        runtime = model_in(service).get("runtime")
        if (
            runtime
            and InferenceServiceStatus.of(service).reason == "RuntimeUnhealthy"
            and is_owned(service, owner.uid)
        ):
            labels = {"name": f"modelmesh-serving-{runtime}"[:63].rstrip("-.")}
            pods = map(Pod.of, await api.select(POD.path(owner.namespace), labels))
            if blocker := next((pod.blocker for pod in pods if pod.blocker), None):
                return blocker.message
    return ""
