"""Parse `spec.model.config`, find where it conflicts with other fields, and merge it into a config."""

from collections.abc import Iterator
from typing import Any

from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from modelpact.api.deployment import Format, Spec
from modelpact.api.scalars import seconds
from modelpact.api.targets import Triton
from modelpact.contract import catalogue as codes
from modelpact.contract.interface import ModelInterface, format_shape, triton_shape
from modelpact.formats.table import FORMATS
from modelpact.render.pbtxt import ENSEMBLE, PLATFORMS, backend_of, dtype_of, parse_config


def overlay(config: ModelConfig, extra: ModelConfig) -> None:
    """Set the fields of `extra` in `config`. Tensors and maps merge by name, and other lists are replaced.

    Protobuf's own merge would repeat a tensor, its dims and every other list that both sides have.
    """
    for field, value in extra.ListFields():
        if field.name in ("input", "output"):
            _overlay_tensors(getattr(config, field.name), value)
        elif field.is_repeated and not _is_map(field):
            config.ClearField(field.name)
            getattr(config, field.name).extend(value)
        elif field.name == "dynamic_batching":
            config.dynamic_batching.SetInParent()
            _replace_fields(config.dynamic_batching, value)
        elif _is_map(field):
            getattr(config, field.name).MergeFrom(value)
        elif field.message_type:
            getattr(config, field.name).CopyFrom(value)
        else:
            setattr(config, field.name, value)


def extra_config(spec: Spec) -> ModelConfig:
    """Parse spec.model.config.

    Raises ViolationError if it cannot be read or contradicts a field. Repeating a field is allowed.
    """
    extra = parse_config(spec.model.config)
    reject_conflicts(identity_conflicts(extra, spec.model.name, spec.model.format))
    reject_conflicts(_version_conflicts(extra, spec))
    reject_conflicts(_batching_conflicts(extra, spec))
    if not (spec.pool or spec.model_mesh):
        reject_conflicts(_device_conflicts(extra, spec.triton or Triton()))
    if spec.contract:
        interface = ModelInterface.of(spec.contract, spec.batching)
        reject_conflicts(
            tensor_conflicts(extra, interface, dims=bool(spec.batching) or not _has_stored_config(spec))
        )
    return extra


def reject_conflicts(conflicts: Iterator[str]) -> None:
    """Raise InvalidSpec for the first conflict. Each is a phrase that follows `spec.model.config`."""
    if conflict := next(conflicts, None):
        raise codes.INVALID_SPEC.error(
            f"spec.model.config {conflict}",
            field="spec.model.config",
            fix="remove that setting from spec.model.config, or make the two agree",
        )


def _has_stored_config(spec: Spec) -> bool:
    """Return whether the model brings its own config, which decides what the fields leave out."""
    return spec.model.format is Format.TRITON


def identity_conflicts(extra: ModelConfig, name: str | None, format: Format | None) -> Iterator[str]:
    """Yield conflicts over the model's name, file name and backend."""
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


def _version_conflicts(extra: ModelConfig, spec: Spec) -> Iterator[str]:
    policy, version = extra.version_policy, spec.model.version
    if policy.HasField("specific") and version is not None and version not in policy.specific.versions:
        listed = format_shape(policy.specific.versions)
        yield f"serves the versions {listed}, but spec.model.version is {version}"


def _batching_conflicts(extra: ModelConfig, spec: Spec) -> Iterator[str]:
    batching = spec.batching
    if not batching:
        if extra.max_batch_size and not _has_stored_config(spec):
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
            f"prefers the batch sizes {format_shape(settings.preferred_batch_size)}, "
            f"but spec.batching.dynamic.preferredBatchSizes is {format_shape(dynamic.preferred_batch_sizes)}"
        )


def microseconds(duration: str) -> int:
    return min(round(seconds(duration) * 10**6), 2**64 - 1)


def _device_conflicts(extra: ModelConfig, target: Triton) -> Iterator[str]:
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


def tensor_conflicts(extra: ModelConfig, interface: ModelInterface, *, dims: bool = True) -> Iterator[str]:
    """Yield conflicts with the contract's tensors.

    Without `dims`, sizes are not compared, since whether they include the batch axis is not known.
    """
    for side, tensors in (("input", interface.inputs), ("output", interface.outputs)):
        declared = {tensor.name: tensor for tensor in tensors}
        for entry in getattr(extra, side):
            if not (tensor := declared.get(entry.name)):
                yield (
                    f"has an {side} {entry.name or 'with no name'}, but the contract has only "
                    f"{', '.join(declared)}"
                )
                continue
            if dtype_of(entry) not in (None, tensor.dtype):
                yield f"says {entry.name} is {dtype_of(entry)}, but the contract says {tensor.dtype}"
            expected = triton_shape(interface.wire_shape(tensor))[bool(interface.batching) :]
            if dims and list(entry.dims) not in ([], expected):
                yield (
                    f"gives {entry.name} the dims {format_shape(entry.dims)}, but the contract makes them "
                    f"{format_shape(expected)}"
                )
            if side == "input" and entry.optional and not tensor.optional:
                yield f"makes {entry.name} optional, but the contract does not"
            if side == "output" and entry.label_filename and tensor.labels:
                yield f"gives {entry.name} a label file, but the contract lists its labels"


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _overlay_tensors(tensors: Any, extras: Any) -> None:
    by_name = {tensor.name: tensor for tensor in tensors}
    for extra in extras:
        _replace_fields(by_name[extra.name] if extra.name in by_name else tensors.add(), extra)


def _replace_fields(message: Any, extra: Any) -> None:
    for field, _ in extra.ListFields():
        message.ClearField(field.name)
    message.MergeFrom(extra)
