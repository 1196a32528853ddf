"""The first state of a revision on ModelMesh: its record, and its objects."""

from collections.abc import Mapping

from modelpact.agentapi.record import ModelMeshState
from modelpact.api.deployment import Metadata, ModelDeployment
from modelpact.api.mesh import ModelMesh
from modelpact.api.pods import Reference
from modelpact.api.schema import Json
from modelpact.render.defaults import Defaults
from modelpact.render.mesh.jobs import job_template, stage_job
from modelpact.render.mesh.objects import inference_service, mesh_of, serving_runtime
from modelpact.render.record import StoredRecord, config_map, first_record, shaped


def untried(
    resource: ModelDeployment, revision: str, requested: int, samples: Mapping[str, bytes], defaults: Defaults
) -> StoredRecord:
    name, spec = resource.metadata.name, resource.spec
    mesh = _pinned(spec.model_mesh or ModelMesh(), defaults)
    kept = shaped(spec, model_mesh=mesh)
    template = job_template(name, revision, kept, mesh.staging, defaults) if mesh.staging else {}
    return first_record(resource, revision, requested, samples, kept, template).changed(mesh=ModelMeshState())


def first_objects(owner: Metadata, stored: StoredRecord) -> list[Json]:
    """All that can be known beforehand. The address of a stage comes from its files."""
    record, mesh = stored.record, mesh_of(stored.record)
    runtimes = [serving_runtime(owner, record, mesh.own_runtime)] if mesh.own_runtime else []
    last = (
        stage_job(owner, record, mesh.staging)
        if mesh.staging
        else inference_service(owner, record, owner.name)
    )
    return [config_map(owner, stored), *runtimes, last]


def _pinned(mesh: ModelMesh, defaults: Defaults) -> ModelMesh:
    """The record holds the operator's defaults, so that changing them restarts no runtime."""
    if (runtime := mesh.own_runtime) is None:
        return mesh
    secrets = dict.fromkeys(
        [*(each.name for each in runtime.image_pull_secrets or ()), *defaults.image_pull_secrets]
    )
    return mesh.replace(
        runtime=runtime.replace(
            image=defaults.mirrored(runtime.image or defaults.triton_image),
            image_pull_secrets=[Reference(name=each) for each in secrets] or None,
        )
    )
