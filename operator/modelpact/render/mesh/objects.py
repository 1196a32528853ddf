"""The objects of a revision on ModelMesh: its InferenceServices and its ServingRuntime."""

from modelpact.agentapi.record import Record
from modelpact.api.deployment import Format, Metadata
from modelpact.api.names import DEPLOYMENT_MODE_ANNOTATION, GRPC_PORT, HTTP_PORT, MODEL_MESH, REVISION_LABEL
from modelpact.api.pods import PodOptions, Resources
from modelpact.api.scalars import parse_quantity
from modelpact.api.schema import Json, fingerprint
from modelpact.api.targets import ModelMesh, PodSettings, Runtime
from modelpact.formats.table import FORMATS, PRIMARY
from modelpact.render import scheduling, threads
from modelpact.render.defaults import Defaults
from modelpact.render.mesh.jobs import stage_job
from modelpact.render.mesh.spec_checks import evident_format
from modelpact.render.metadata import child_of, manifest_of, without_empty
from modelpact.render.record import StoredRecord, config_map

_REPOSITORY = "/models/_triton_models"
# The adapter runs as another user, and links each model into this folder.
_START = f'mkdir -p {_REPOSITORY} && chmod 777 {_REPOSITORY} && exec tritonserver "$@"'


def first_objects(owner: Metadata, stored: StoredRecord, defaults: Defaults) -> list[Json]:
    """Render all that can be known beforehand. The address of a stage comes from its files."""
    record, mesh = stored.record, mesh_of(stored.record)
    runtimes = [serving_runtime(owner, record, mesh.own_runtime, defaults)] if mesh.own_runtime else []
    last = (
        stage_job(owner, record, mesh.staging, defaults)
        if mesh.staging
        else inference_service(owner, record, owner.name)
    )
    return [config_map(owner, stored), *runtimes, last]


def mesh_of(record: Record) -> ModelMesh:
    return record.spec.model_mesh or ModelMesh()


def predictor(record: Record) -> Json | None:
    """Render what ModelMesh is to load. None until it has been staged."""
    mesh, staged = mesh_of(record), record.mesh_state.staged
    if mesh.staging and staged is None:
        return None
    format = (staged.format if staged else evident_format(record.spec.model)) or Format.TRITON
    key = mesh.staging.storage_key if mesh.staging else mesh.storage_key
    return without_empty(
        {
            "modelFormat": {"name": FORMATS[format].mesh_name},
            "runtime": runtime_name(record),
            "storageUri": staged.uri if staged else record.spec.model.uri,
            "storage": {"key": key} if key else None,
        }
    )


def candidate_name(record: Record) -> str:
    """Name the InferenceService of one attempt.

    Each has its own, since ModelMesh does not say which generation a status is about.
    """
    return f"{record.name}-{fingerprint(record.revision, record.attempt, predictor(record), length=8)}"


def inference_service(owner: Metadata, record: Record, name: str) -> Json:
    metadata = child_of(owner, name, {REVISION_LABEL: record.revision})
    metadata |= {"annotations": {DEPLOYMENT_MODE_ANNOTATION: MODEL_MESH}}
    spec = {"predictor": {"model": predictor(record)}}
    return manifest_of("serving.kserve.io/v1beta1", "InferenceService", metadata, spec)


def runtime_name(record: Record) -> str | None:
    """Return the ServingRuntime's name.

    Ours is named after its settings, so that a new image or GPU is verified beside the old.
    """
    mesh = mesh_of(record)
    if own := mesh.own_runtime:
        # ModelMesh puts modelmesh-serving- before it, in a label's value.
        settings = own.replace(replicas=None).dump_non_default()
        return f"{record.name[:35]}-{fingerprint(record.name, settings, length=8)}"
    return mesh.runtime.name if mesh.runtime else None


def serving_runtime(owner: Metadata, record: Record, runtime: Runtime, defaults: Defaults) -> Json:
    """Render a Triton ServingRuntime for this resource alone."""
    product = runtime.gpu and runtime.gpu.product
    # The product goes by label, since ModelMesh defeats a required affinity.
    selector = (runtime.node_selector or {}) | ({scheduling.PRODUCT_LABEL: product} if product else {})
    settings = PodSettings(
        gpu=runtime.gpu and runtime.gpu.replace(product=None),
        resources=_resources(runtime, defaults),
        pod=PodOptions(node_selector=selector, tolerations=runtime.tolerations or []),
    )
    capacity = {"name": "CONTAINER_MEM_REQ_BYTES", "value": str(parse_quantity(runtime.capacity or 0))}
    adapter = {
        "serverType": "triton",
        "runtimeManagementPort": GRPC_PORT,
        "memBufferBytes": 2**27,
        "modelLoadingTimeoutMillis": 600_000,
        "env": [capacity] if runtime.capacity else None,
    }
    spec = {
        "multiModel": True,
        # Nothing lands here by auto-selection, since the runtime goes when its resource does.
        "supportedModelFormats": [{"name": spec.mesh_name, "autoSelect": False} for spec in PRIMARY],
        "protocolVersions": ["grpc-v2"],
        "grpcEndpoint": "port:8085",
        "grpcDataEndpoint": f"port:{GRPC_PORT}",
        "builtInAdapter": without_empty(adapter),
        "containers": [_triton(runtime, settings, record.spec.model.config)],
        "replicas": runtime.replicas,
        "labels": runtime.labels,
        "annotations": runtime.annotations,
        "imagePullSecrets": [secret.dump() for secret in runtime.image_pull_secrets or ()],
        **scheduling.placement(settings),
    }
    metadata = child_of(owner, runtime_name(record))
    return manifest_of("serving.kserve.io/v1alpha1", "ServingRuntime", metadata, without_empty(spec))


def _resources(runtime: Runtime, defaults: Defaults) -> Resources:
    """Fill in the default resources, and both amounts of memory.

    ModelMesh sizes its capacity by the request, and the volume for models by the limit.
    """
    own = runtime.resources or Resources()
    given, usual = defaults.resources.for_triton(own), "8Gi" if runtime.gpu else "4Gi"
    # A default request is no reason for a lower limit.
    least = max(usual, given.requests.get("memory", 0), key=parse_quantity)
    memory = given.limits.get("memory") or own.requests.get("memory") or least
    return Resources(requests={"memory": memory} | given.requests, limits={"memory": memory} | given.limits)


def _triton(runtime: Runtime, settings: PodSettings, config: str) -> Json:
    """Render the container. ModelMesh wants this name, and allows no readiness probe and no lifecycle."""
    flags = [
        f"--model-repository={_REPOSITORY}",
        "--model-control-mode=explicit",
        "--strict-readiness=false",
        # Only the pod's own containers may reach the API that loads models.
        "--grpc-address=127.0.0.1",
        "--http-address=127.0.0.1",
        *threads.model_thread_flags(settings.resources, config),
    ]
    # ModelMesh names no user, and one that the cluster assigns has no name or home in the image.
    environment = {"HOME": "/tmp", "USER": "triton"} | threads.thread_variables(settings.resources)
    if not runtime.gpu:
        environment["NVIDIA_VISIBLE_DEVICES"] = "void"
    live = ["curl", "--fail", "--silent", "--max-time", "9", f"http://127.0.0.1:{HTTP_PORT}/v2/health/live"]
    return without_empty(
        {
            "name": "triton",
            "image": runtime.image,
            # No command, since the image's entrypoint sets up CUDA's forward compatibility.
            "args": ["/bin/sh", "-c", _START, "triton", *flags],
            "env": [{"name": name, "value": value} for name, value in environment.items()],
            "resources": scheduling.resources(settings),
            "livenessProbe": {
                "exec": {"command": live},
                "initialDelaySeconds": 30,
                "periodSeconds": 30,
                "timeoutSeconds": 10,
            },
        }
    )
