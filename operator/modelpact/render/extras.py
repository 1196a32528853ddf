"""`spec.model.config`: what it may say beside the other fields."""

from collections.abc import Iterator

from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from modelpact.api.deployment import Format, Spec
from modelpact.api.scalars import seconds
from modelpact.api.targets import Triton
from modelpact.contract import catalogue as codes
from modelpact.contract.terms import Terms, sizes, spell
from modelpact.formats.table import FORMATS
from modelpact.render.pbtxt import ENSEMBLE, PLATFORMS, backend_of, dtype_of, parse_config


def extra_config(spec: Spec) -> ModelConfig:
    """Raises InvalidSpec if the text cannot be read or contradicts a field. Repeating a field is allowed."""
    extra = parse_config(spec.model.config)
    refuse(identity_clashes(extra, spec.model.name, spec.model.format))
    refuse(_version_clashes(extra, spec))
    refuse(_batching_clashes(extra, spec))
    if not (spec.pool or spec.model_mesh):
        refuse(_device_clashes(extra, spec.triton or Triton()))
    if spec.contract:
        terms = Terms.of(spec.contract, spec.batching)
        refuse(tensor_clashes(extra, terms, dims=bool(spec.batching) or not _stored(spec)))
    return extra


def refuse(clashes: Iterator[str]) -> None:
    if clash := next(clashes, None):
        raise codes.INVALID_SPEC.error(
            f"spec.model.config {clash}",
            field="spec.model.config",
            fix="remove that setting from spec.model.config, or make the two agree",
        )


def _stored(spec: Spec) -> bool:
    """Whether the model brings a config of its own, which then decides what the fields leave out."""
    return spec.model.format is Format.TRITON


def identity_clashes(extra: ModelConfig, name: str | None, format: Format | None) -> Iterator[str]:
    if name and extra.name not in ("", name):
        yield f"names the model {extra.name}, but the resource calls it {name}"
    filename = extra.default_model_filename
    if filename.startswith("/") or ".." in filename.split("/") or "\0" in filename:
        yield f"has the default_model_filename {filename!r}, which is not inside the model's folder"
    if format and (backend := FORMATS[format].backend):
        for named in filter(None, (extra.backend, PLATFORMS.get(extra.platform))):
            if named != backend:
                runs_on = f"format {format} runs on {backend}"
                yield f"names the backend {named}, but {runs_on}; format triton takes any"
        if extra.HasField("ensemble_scheduling"):
            yield f"describes an ensemble, which needs format triton, not {format}"
    if backend_of(extra) == ENSEMBLE and extra.instance_group:
        yield "gives an ensemble an instance_group, which only its members can have"


def _version_clashes(extra: ModelConfig, spec: Spec) -> Iterator[str]:
    policy, version = extra.version_policy, spec.model.version
    if policy.HasField("specific") and version is not None and version not in policy.specific.versions:
        yield f"serves the versions {spell(policy.specific.versions)}, but spec.model.version is {version}"


def _batching_clashes(extra: ModelConfig, spec: Spec) -> Iterator[str]:
    batching = spec.batching
    if not batching:
        if extra.max_batch_size and not _stored(spec):
            yield f"sets max_batch_size to {extra.max_batch_size}, but spec.batching is left out"
        return
    if extra.max_batch_size not in (0, batching.max_batch_size):
        yield (
            f"sets max_batch_size to {extra.max_batch_size}, "
            f"but spec.batching.maxBatchSize is {batching.max_batch_size}"
        )
    scheduler = extra.WhichOneof("scheduling_choice")
    if not batching.dynamic:
        if scheduler == "dynamic_batching":
            yield "has dynamic_batching, but spec.batching.dynamic is left out"
        return
    if scheduler not in (None, "dynamic_batching"):
        yield f"has {scheduler}, which Triton cannot combine with spec.batching.dynamic"
    settings, dynamic = extra.dynamic_batching, batching.dynamic
    if settings.max_queue_delay_microseconds not in (0, microseconds(dynamic.max_queue_delay)):
        yield (
            f"sets max_queue_delay_microseconds to {settings.max_queue_delay_microseconds}, "
            f"but spec.batching.dynamic.maxQueueDelay is {dynamic.max_queue_delay}"
        )
    if set(settings.preferred_batch_size) not in (set(), set(dynamic.preferred_batch_sizes)):
        yield (
            f"prefers the batch sizes {spell(settings.preferred_batch_size)}, "
            f"but spec.batching.dynamic.preferredBatchSizes is {spell(dynamic.preferred_batch_sizes)}"
        )


def microseconds(duration: str) -> int:
    return min(round(seconds(duration) * 10**6), 2**64 - 1)


def _device_clashes(extra: ModelConfig, target: Triton) -> Iterator[str]:
    groups = extra.instance_group
    for group in groups:
        if not target.has_gpu and (group.kind == ModelInstanceGroup.KIND_GPU or group.gpus):
            yield "puts instances on a GPU, but spec.triton.gpu is left out"
        if target.gpu and (absent := [index for index in group.gpus if not 0 <= index < target.gpu.count]):
            yield (
                f"uses GPU {absent[0]}, but a pod numbers its spec.triton.gpu.count of "
                f"{target.gpu.count} from 0"
            )
        if target.instances > 1 and group.count not in (0, target.instances):
            yield f"asks for {group.count} instances, but spec.triton.instances is {target.instances}"
    if target.has_gpu and groups and all(group.kind == ModelInstanceGroup.KIND_CPU for group in groups):
        yield "puts every instance on the CPU, but spec.triton asks for a GPU"


def tensor_clashes(extra: ModelConfig, terms: Terms, *, dims: bool = True) -> Iterator[str]:
    """Without `dims`, sizes are not compared, since whether they include the batch axis is not known."""
    for side, tensors in (("input", terms.inputs), ("output", terms.outputs)):
        declared = {tensor.name: tensor for tensor in tensors}
        for each in getattr(extra, side):
            if not (tensor := declared.get(each.name)):
                yield (
                    f"has an {side} {each.name or 'with no name'}, but the contract has only "
                    f"{', '.join(declared)}"
                )
                continue
            if dtype_of(each) not in (None, tensor.dtype):
                yield f"says {each.name} is {dtype_of(each)}, but the contract says {tensor.dtype}"
            expected = sizes(terms.wire_shape(tensor))[bool(terms.batching) :]
            if dims and list(each.dims) not in ([], expected):
                yield (
                    f"gives {each.name} the dims {spell(each.dims)}, but the contract makes them "
                    f"{spell(expected)}"
                )
            if side == "input" and each.optional and not tensor.optional:
                yield f"makes {each.name} optional, but the contract does not"
            if side == "output" and each.label_filename and tensor.labels:
                yield f"gives {each.name} a label file, but the contract lists its labels"
