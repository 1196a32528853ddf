"""Everything that one reconcile of a resource on ModelMesh reads."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from modelpact.api.deployment import Metadata
from modelpact.api.schema import Json
from modelpact.api.status import Status
from modelpact.controller.agents import Agents
from modelpact.controller.deployments.observation import with_stored_samples
from modelpact.controller.deployments.request import Request, read_request
from modelpact.controller.pods import Pod, is_alive
from modelpact.controller.remote.inference_services import Published
from modelpact.controller.reporting import previous_status
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import BlockedError
from modelpact.kube.client import Api, ApiError
from modelpact.kube.discovery import OptionalKinds
from modelpact.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    INFERENCE_SERVICE,
    JOB,
    POD,
    SECRET,
    SERVING_RUNTIME,
    Kind,
)
from modelpact.kube.ownership import controller_of, is_owned
from modelpact.render.mesh.storage import model_in
from modelpact.render.metadata import labels
from modelpact.render.record import StoredRecord, read_config_map

STORAGE_CONFIG, ENABLED_LABEL = "storage-config", "modelmesh-enabled"


@dataclass(frozen=True)
class Observed:
    owner: Metadata
    request: Request
    previous: Status = field(default_factory=Status)
    # By revision.
    records: Mapping[str, StoredRecord] = field(default_factory=dict)
    # The live objects, by name. The served InferenceService is among them whoever owns it.
    config_maps: Mapping[str, Json] = field(default_factory=dict)
    services: Mapping[str, Json] = field(default_factory=dict)
    runtimes: Mapping[str, Json] = field(default_factory=dict)
    jobs: Mapping[str, Json] = field(default_factory=dict)
    # By Job: its pods that have not ended. One that is being deleted may still be writing.
    pods: Mapping[str, list[Pod]] = field(default_factory=dict)
    # Why ModelMesh would do nothing here.
    blocker: Blocker | None = None
    # Why a pod of a runtime that is being waited for does not start.
    runtime_trouble: str = ""


async def observe(
    api: Api, kinds: OptionalKinds, agents: Agents, manifest: Json, remembered: Mapping[str, StoredRecord]
) -> Observed:
    """`remembered` stands in for records that somebody has deleted or edited."""
    owner = Metadata.model_validate(manifest["metadata"])

    async def ours(kind: Kind) -> dict[str, Json]:
        found = await api.select(kind.path(owner.namespace), labels(owner.name))
        return {each["metadata"]["name"]: each for each in found if is_owned(each, owner.uid)}

    request, config_maps, jobs = await asyncio.gather(
        with_stored_samples(api, owner.namespace, read_request(manifest)), ours(CONFIG_MAP), ours(JOB)
    )
    stored = {each.record.revision: each for each in map(read_config_map, config_maps.values()) if each}
    pods = await _job_pods(api, agents, owner, jobs)
    observed = Observed(owner, request, previous_status(manifest), {**remembered, **stored}, config_maps)
    observed = replace(observed, jobs=jobs, pods=pods)
    try:
        served = await kinds.find(INFERENCE_SERVICE, owner.namespace, owner.name)
        await kinds.find(SERVING_RUNTIME, owner.namespace, owner.name)
    except BlockedError as obstruction:
        return replace(observed, blocker=obstruction.blocker)
    services, runtimes, obstacle = await asyncio.gather(
        ours(INFERENCE_SERVICE), ours(SERVING_RUNTIME), _unprepared(api, owner.namespace or "")
    )
    services |= {owner.name: served} if served else {}
    trouble = await _runtime_trouble(api, owner, services)
    return replace(observed, services=services, runtimes=runtimes, blocker=obstacle, runtime_trouble=trouble)


async def _job_pods(
    api: Api, agents: Agents, owner: Metadata, jobs: Mapping[str, Json]
) -> dict[str, list[Pod]]:
    found: dict[str, list[Pod]] = {}
    for manifest in await api.select(POD.path(owner.namespace), labels(owner.name)):
        job, pod = controller_of(manifest) or {}, Pod.of(manifest)
        if job.get("kind") != "Job" or manifest.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            continue
        # Anyone can copy our labels, and an earlier Job may have had this name.
        uid = jobs.get(job["name"], {}).get("metadata", {}).get("uid")
        current = uid == job["uid"] and is_alive(manifest)
        if current and pod.address and manifest["spec"]["containers"][0].get("ports"):
            pod = replace(pod, report=await agents.report(pod.address))
        found.setdefault(job["name"] if current else "", []).append(pod)
    return found


async def _unprepared(api: Api, namespace: str) -> Blocker | None:
    """What the operator may not read is taken to be in order."""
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


async def _runtime_trouble(api: Api, owner: Metadata, services: Mapping[str, Json]) -> str:
    """A ServingRuntime has no status, so its pods must tell."""
    for service in services.values():
        runtime = model_in(service).get("runtime")
        if runtime and Published.of(service).reason == "RuntimeUnhealthy" and is_owned(service, owner.uid):
            pods = await api.select(
                POD.path(owner.namespace), {"name": f"modelmesh-serving-{runtime}"[:63].rstrip("-.")}
            )
            if obstacle := next(filter(None, (Pod.of(each).blocker for each in pods)), None):
                return obstacle.message
    return ""
