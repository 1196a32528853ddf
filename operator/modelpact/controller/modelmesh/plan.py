"""The objects that a rollout needs, and those that it no longer does. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass

from modelpact.agentapi.record import Record
from modelpact.api.deployment import Metadata
from modelpact.api.names import DEPLOYMENT_MODE_ANNOTATION, MODEL_MESH
from modelpact.api.schema import Json
from modelpact.controller.modelmesh.observation import Observed
from modelpact.controller.modelmesh.rollout import Rollout, is_confirmed
from modelpact.controller.modelmesh.states import job_ending
from modelpact.controller.modelmesh.verdicts import needs_job
from modelpact.controller.remote.inference_services import Published
from modelpact.kube.blockers import Blocker
from modelpact.kube.ownership import controller_of, is_owned
from modelpact.render.mesh import jobs, objects, storage
from modelpact.render.mesh.objects import mesh_of
from modelpact.render.mesh.storage import model_in


@dataclass(frozen=True)
class Plan:
    runtimes: list[Json]
    services: list[Json]
    # At most one runs at a time, or a sweep could take away what is being staged.
    job: Json | None


def plan_of(observed: Observed, rollout: Rollout) -> Plan:
    owner, attempted, deployed = observed.owner, rollout.attempted, rollout.deployed
    runtimes = {
        objects.runtime_name(record): objects.serving_runtime(owner, record, runtime)
        for record in rollout.live
        if (runtime := mesh_of(record).own_runtime) and objects.predictor(record)
    }
    services = [objects.inference_service(owner, deployed, owner.name)] if deployed else []
    if (candidate := rollout.candidate) and objects.predictor(candidate):
        services.append(objects.inference_service(owner, candidate, objects.candidate_name(candidate)))
    if attempted and needs_job(attempted) and (staging := mesh_of(attempted).staging):
        return Plan(list(runtimes.values()), services, jobs.stage_job(owner, attempted, staging))
    return Plan(list(runtimes.values()), services, _sweep(observed, rollout))


def swept(rollout: Rollout, observed: Observed) -> Rollout:
    job = _sweep(observed, rollout)
    live = observed.jobs.get(job["metadata"]["name"]) if job else None
    if live and job_ending(live, "Complete"):
        return rollout.noting(rollout.littering[0], swept=True)
    return rollout


def _sweep(observed: Observed, rollout: Rollout) -> Json | None:
    """Only when nothing is on its way in or out."""
    moving = rollout.deployed and not is_confirmed(rollout.deployed)
    if (
        rollout.candidate
        or moving
        or observed.services.keys() - {observed.owner.name}
        or not rollout.littering
    ):
        return None
    record = rollout.littering[0]
    staging = mesh_of(record).staging
    keep = [each.mesh_state.staged.uri for each in rollout.live if each.mesh_state.staged]
    # Whatever the served name reads stays, even if its record is lost.
    keep += map(storage_uri, observed.services.values())
    return jobs.sweep_job(observed.owner, record, staging, keep) if staging else None


def last_sweeps(owner: Metadata, records: Iterable[Record]) -> dict[str, Json]:
    """For a resource that is gone: by folder, a Job that empties it with the latest keys."""
    return {
        jobs.folder_of(owner, staging): jobs.last_sweep_job(owner, record, staging)
        for record in sorted(records, key=lambda record: record.requested)
        if (staging := mesh_of(record).staging) and not record.mesh_state.swept
    }


def storage_uri(service: Json) -> str:
    return str(model_in(service).get("storageUri", ""))


def name_conflict(observed: Observed) -> Blocker | None:
    """Why the InferenceService of this name cannot become ours."""
    served, resource = observed.services.get(observed.owner.name), observed.request.written
    if served is None or is_owned(served, observed.owner.uid):
        return None
    name, owner = observed.owner.name, controller_of(served)
    if owner and (owner["kind"], owner["name"]) == ("ModelDeployment", name):
        return Blocker(
            "AwaitingCleanup", f"the InferenceService {name} of an earlier resource is still being deleted"
        )
    if owner:
        why = f"belongs to the {owner['kind']} {owner['name']}; use another name"
    elif not Published.of(served).on_mesh:
        why = "is not on ModelMesh, and a mode cannot be changed; delete it, or use another name"
    elif not (resource and resource.spec.model_mesh and resource.spec.model_mesh.adopt):
        why = "is not this resource's; set spec.modelMesh.adopt to take it over"
    else:
        return None
    return Blocker("NameTaken", f"an InferenceService named {name} exists and {why}", stalls=True)


def adoption(live: Json, desired: Json) -> list[Json]:
    """A JSON patch, so that ModelMesh never sees half of the old spec with half of the new."""
    metadata, ours = live["metadata"], desired["metadata"]
    dropped = (storage.SECRET_KEY, storage.SCHEMA_PATH, storage.SERVING_RUNTIME)
    annotations = {
        key: value for key, value in (metadata.get("annotations") or {}).items() if key not in dropped
    }
    fields = {
        "/metadata/resourceVersion": metadata["resourceVersion"],
        "/metadata/ownerReferences": [*(metadata.get("ownerReferences") or ()), *ours["ownerReferences"]],
        "/metadata/labels": (metadata.get("labels") or {}) | ours["labels"],
        "/metadata/annotations": annotations | {DEPLOYMENT_MODE_ANNOTATION: MODEL_MESH},
        "/spec": desired["spec"],
    }
    return [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
