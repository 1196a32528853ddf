"""Render the Triton config that a resource asks for."""

from typing import Any

from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from modelpact.api.contract import BATCH, FREE, Batching, Tensor
from modelpact.api.deployment import Format, ModelDeployment
from modelpact.api.targets import Triton
from modelpact.contract import catalogue as codes
from modelpact.contract.interface import ModelInterface, format_shape, shape_on_wire, triton_shape
from modelpact.contract.signature import Signature, TensorMetadata, tensor_field
from modelpact.formats.table import FORMATS, format_by_backend
from modelpact.render.pbtxt import ENSEMBLE, backend_of
from modelpact.render.user_config import (
    extra_config,
    identity_conflicts,
    microseconds,
    overlay,
    reject_conflicts,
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
    reject_conflicts(identity_conflicts(extra, resource.model_name, format))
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
    if spec.batching and not batching:
        config.ClearField("max_batch_size")
    # Somebody else's runtime may or may not have a GPU, so there Triton chooses.
    target = spec.model_mesh.as_triton if spec.model_mesh else spec.triton or Triton()
    if backend_of(config) != ENSEMBLE and target:
        _set_instances(config, target)
    return config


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
        config.dynamic_batching.max_queue_delay_microseconds = microseconds(dynamic.max_queue_delay)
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
