"""Render the Triton config that a resource asks for, and refuse a `spec.model.config` that conflicts."""

from collections.abc import Collection, Iterator
from typing import Any

from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from modelpact.api.contract import BATCH, FREE, Batching, Tensor
from modelpact.api.deployment import Format, ModelDeployment, Spec
from modelpact.api.scalars import seconds
from modelpact.api.targets import Triton
from modelpact.contract import catalogue as codes
from modelpact.contract.interface import ModelInterface, format_shape, shape_on_wire, triton_shape
from modelpact.contract.signature import Signature, TensorMetadata, tensor_field
from modelpact.formats.table import FORMATS, format_by_backend, format_by_default_file
from modelpact.render.pbtxt import (
    ENSEMBLE,
    NO_MERGING,
    PLATFORMS,
    backend_of,
    dtype_of,
    has_merging_batcher,
    overlay,
    parse_config,
)


def triton_config(
    resource: ModelDeployment,
    interface: ModelInterface | None,
    format: Format,
    signature: Signature | None = None,
    version: int | None = None,
) -> ModelConfig:
    """Render a model's config. With no interface, the tensors are left for Triton to fill in.

    `signature` is what the file states. `version` is the number that is served, where the model's files are
    at hand to tell it.
    """
    spec = resource.spec
    extra = extra_config(spec)
    _reject_conflicts(_identity_conflicts(extra, resource.model_name, format))
    config = ModelConfig(name=resource.model_name, backend=FORMATS[format].backend)
    version = spec.model.version if version is None else version
    if version not in (None, 1):
        config.version_policy.specific.versions.append(version)
    batching = interface.batching if interface else spec.batching
    if batching:
        _set_batching(config, batching)
    if interface:
        exact = FORMATS[format].exact_output_dims
        _set_tensors(config, interface, signature or Signature((), ()), exact_outputs=exact)
        _keep_served(extra, interface)
    overlay(config, extra)
    FORMATS[format].adjust_config(config)
    if spec.batching and not batching:
        config.ClearField("max_batch_size")
    name_scheduler(config, batching)
    # Somebody else's runtime may or may not have a GPU, so there Triton chooses.
    target = spec.triton_settings
    if backend_of(config) != ENSEMBLE and target:
        _set_instances(config, target)
    return config


def name_scheduler(config: ModelConfig, batching: Batching | None, names: Collection[str] = ()) -> None:
    """Give a config a dynamic batcher where its backend would otherwise add one that merges requests.

    It runs each request alone if `batching` has no `dynamic`. With no `batching`, a stored config governs, so
    it is the batcher that the backend would add. `names` are those in the version folder.

    Triton's flag against completing configs would not do: it holds for every model of a pool or a runtime.
    """
    if config.max_batch_size < 2 or config.WhichOneof("scheduling_choice"):
        return
    backend, by_file = backend_of(config), filter(None, map(format_by_default_file, names))
    format = format_by_backend(backend) if backend else next(by_file, None)
    if format and FORMATS[format].adds_batcher(config, names):
        batcher = NO_MERGING if batching and not batching.dynamic else "dynamic_batching {}"
        overlay(config, parse_config(batcher))


def label_files(interface: ModelInterface | None) -> dict[str, bytes]:
    """Return the files that a config made from this interface refers to, by name."""
    return {
        _label_file(index): "".join(f"{label}\n" for label in tensor.labels).encode()
        for index, tensor in enumerate(interface.outputs if interface else ())
        if tensor.labels
    }


def unbatched_config(config: ModelConfig, name: str) -> ModelConfig | None:
    """Return a copy with Triton's batching off, so that outputs arrive whole.

    None where that cannot be done, or would show nothing new.
    """
    backend = backend_of(config)
    needs_scheduler = (
        config.HasField("sequence_batching")
        or config.batch_input
        or config.batch_output
        or any(tensor.allow_ragged_batch for tensor in config.input)
    )
    # Without inputs and outputs, Triton's auto-complete would turn batching back on.
    spelled_out = config.input and config.output
    if backend == "python" or not format_by_backend(backend) or needs_scheduler or not spelled_out:
        return None
    unbatched = ModelConfig()
    unbatched.CopyFrom(config)
    unbatched.name = name
    for field in ("max_batch_size", "dynamic_batching", "model_warmup", "response_cache"):
        unbatched.ClearField(field)
    del unbatched.instance_group[1:]
    for group in unbatched.instance_group:
        group.count = 1
    if config.max_batch_size > 0:
        for tensor in (*unbatched.input, *unbatched.output):
            tensor.dims.insert(0, FREE)
            if tensor.HasField("reshape"):
                tensor.reshape.shape.insert(0, FREE)
        for tensor in unbatched.input:
            tensor.ClearField("format")  # An image format wants exactly three dims.
    if backend == "pytorch":  # The other backends hold the dims to the file's.
        for tensor in unbatched.output:
            if not tensor.HasField("reshape"):
                tensor.dims[:] = [FREE] * len(tensor.dims)
    return unbatched


def _set_batching(config: ModelConfig, batching: Batching) -> None:
    config.max_batch_size = batching.max_batch_size
    if dynamic := batching.dynamic:
        config.dynamic_batching.SetInParent()
        config.dynamic_batching.max_queue_delay_microseconds = _microseconds(dynamic.max_queue_delay)
        config.dynamic_batching.preferred_batch_size.extend(dynamic.preferred_batch_sizes)


def _set_tensors(
    config: ModelConfig, interface: ModelInterface, signature: Signature, *, exact_outputs: bool
) -> None:
    inputs, outputs = (
        {tensor.name: tensor for tensor in side} for side in (signature.inputs, signature.outputs)
    )
    for tensor in interface.inputs:
        stated = inputs.get(tensor.name)
        entry = config.input.add(optional=tensor.optional or bool(stated and stated.optional))
        _describe(entry, interface, tensor, stated, exact=False)
    for index, tensor in enumerate(interface.outputs):
        entry = config.output.add(label_filename=_label_file(index) if tensor.labels else "")
        _describe(entry, interface, tensor, outputs.get(tensor.name), exact=exact_outputs)


def _describe(
    entry: Any, interface: ModelInterface, tensor: Tensor, stated: TensorMetadata | None, *, exact: bool
) -> None:
    """Fill in a config's tensor.

    A backend refuses -1 where the file's axis is fixed. With `exact` it also refuses a size where it is free.
    """
    batched = interface.batching is not None
    if batched and tensor.shape[:1] != [BATCH]:
        raise codes.BATCH_AXIS_MISSING.error(
            f"batching is on, but {tensor.name} is {format_shape(tensor.shape)}, "
            "which does not start with batch",
            tensor=tensor.name,
            field=tensor_field(interface, tensor, "shape"),
        )
    dims, rank = triton_shape(interface.wire_shape(tensor)), len(tensor.shape)
    if stated and stated.shape is not None:
        theirs = triton_shape(shape_on_wire(stated.shape, batched))
        if len(theirs) == len(dims):
            pairs = zip(dims, theirs, strict=True)
            dims, rank = [its if exact or its != FREE else ours for ours, its in pairs], len(stated.shape)
    entry.name, entry.data_type = tensor.name, tensor.dtype.config_name
    entry.dims.extend(dims[batched:])
    if batched and rank == 1:
        entry.reshape.SetInParent()


def _label_file(index: int) -> str:
    # A tensor's name may hold a slash.
    return f"labels.{index}.txt"


def _keep_served(extra: ModelConfig, interface: ModelInterface) -> None:
    """Strip from `extra` what the interface decides: which tensors there are, and their types and sizes."""
    for entries, tensors in ((extra.input, interface.inputs), (extra.output, interface.outputs)):
        names = {tensor.name for tensor in tensors}
        for index in reversed(range(len(entries))):
            entries[index].ClearField("dims")
            entries[index].ClearField("data_type")
            if entries[index].name not in names:
                del entries[index]


def _set_instances(config: ModelConfig, target: Triton) -> None:
    """State each group's kind and count.

    Triton's defaults silently fall back to the CPU, and double the count there.
    """
    if not config.instance_group:
        config.instance_group.add()
    for group in config.instance_group:
        group.count = group.count or target.instances
        if group.kind == ModelInstanceGroup.KIND_AUTO:
            group.kind = ModelInstanceGroup.KIND_GPU if target.has_gpu else ModelInstanceGroup.KIND_CPU


def extra_config(spec: Spec) -> ModelConfig:
    """Parse spec.model.config.

    Raises ViolationError if it cannot be read or contradicts a field. Repeating a field is allowed.
    """
    extra = parse_config(spec.model.config)
    _reject_conflicts(_identity_conflicts(extra, spec.model.name, spec.model.format))
    _reject_conflicts(_version_conflicts(extra, spec))
    _reject_conflicts(_batching_conflicts(extra, spec))
    if not (spec.pool or spec.model_mesh):
        _reject_conflicts(_device_conflicts(extra, spec.triton or Triton()))
    if spec.contract:
        interface = ModelInterface.of(spec.contract, spec.batching)
        reject_tensor_conflicts(extra, interface, dims=bool(spec.batching) or not _has_stored_config(spec))
    return extra


def _reject_conflicts(conflicts: Iterator[str]) -> None:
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


def _identity_conflicts(extra: ModelConfig, name: str | None, format: Format | None) -> Iterator[str]:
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
        if has_merging_batcher(extra):
            yield "has dynamic_batching, but spec.batching.dynamic is left out"
        return
    if scheduler not in (None, "dynamic_batching"):
        yield f"has {scheduler}, which Triton cannot combine with spec.batching.dynamic"
    settings, dynamic = extra.dynamic_batching, batching.dynamic
    if settings.max_queue_delay_microseconds not in (0, _microseconds(dynamic.max_queue_delay)):
        yield (
            f"sets max_queue_delay_microseconds to {settings.max_queue_delay_microseconds}, "
            f"but spec.batching.dynamic.maxQueueDelay is {dynamic.max_queue_delay}"
        )
    if set(settings.preferred_batch_size) not in (set(), set(dynamic.preferred_batch_sizes)):
        yield (
            f"prefers the batch sizes {format_shape(settings.preferred_batch_size)}, "
            f"but spec.batching.dynamic.preferredBatchSizes is {format_shape(dynamic.preferred_batch_sizes)}"
        )


def _microseconds(duration: str) -> int:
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


def reject_tensor_conflicts(extra: ModelConfig, interface: ModelInterface, *, dims: bool = True) -> None:
    """Raise InvalidSpec if `extra` conflicts with the contract's tensors.

    Without `dims`, sizes are not compared, since whether they include the batch axis is not known.
    """
    _reject_conflicts(_tensor_conflicts(extra, interface, dims=dims))


def _tensor_conflicts(extra: ModelConfig, interface: ModelInterface, *, dims: bool) -> Iterator[str]:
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
