"""The objects that a revision on ModelMesh starts with."""

from modelpact.api.deployment import Metadata
from modelpact.api.schema import Json
from modelpact.render.mesh.jobs import stage_job
from modelpact.render.mesh.objects import inference_service, mesh_of, serving_runtime
from modelpact.render.record import StoredRecord, config_map


def first_objects(owner: Metadata, stored: StoredRecord) -> list[Json]:
    """Render all that can be known beforehand. The address of a stage comes from its files."""
    record, mesh = stored.record, mesh_of(stored.record)
    runtimes = [serving_runtime(owner, record, mesh.own_runtime)] if mesh.own_runtime else []
    last = (
        stage_job(owner, record, mesh.staging)
        if mesh.staging
        else inference_service(owner, record, owner.name)
    )
    return [config_map(owner, stored), *runtimes, last]
