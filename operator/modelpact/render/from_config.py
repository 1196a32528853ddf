"""Turn an existing Triton config, or a model's own signature, into the fields of a spec."""

from collections.abc import Iterable

from pydantic import ValidationError
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from modelpact.api.contract import BATCH, Contract, Role, Values
from modelpact.api.deployment import Format
from modelpact.api.scalars import INT32_MAX
from modelpact.api.schema import Json
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.inference import infer_contract, shares_leading_axis
from modelpact.contract.signature import Signature
from modelpact.formats.table import FORMATS, SPECS, format_by_backend, format_by_default_file
from modelpact.render.pbtxt import backend_of, batching_of, config_text, signature_of


def contract_of(signature: Signature) -> Contract:
    """Infer a contract from a signature."""
    contract = infer_contract(signature, batch_first=shares_leading_axis(signature))
    # A mask of all zeros makes a healthy transformer answer NaN, so the probes must know one.
    inputs = [
        tensor.replace(values=Values(role=Role.MASK))
        if tensor.name == "attention_mask" and tensor.dtype.is_integer
        else tensor
        for tensor in contract.inputs
    ]
    return contract.replace(inputs=inputs)


def spec_of(config: ModelConfig, format: Format | None = None) -> Json:
    """Move all that fields can say out of a config, and keep the rest in model.config.

    The caller adds the address.
    """
    rest = ModelConfig()
    rest.CopyFrom(config)
    rest.ClearField("name")
    format = format or _format_of(config)
    if format_by_backend(backend_of(rest)) is format:
        rest.ClearField("backend")
        # Where a backend has several platforms, the platform says more, as of a SavedModel or a GraphDef.
        if FORMATS[format].platforms == (rest.platform,):
            rest.ClearField("platform")
    model: Json = {"format": str(format)}
    versions = list(rest.version_policy.specific.versions)
    # A policy of several versions stays as it is: which of them are stored is not known here.
    if len(versions) == 1 and 1 < versions[0] <= INT32_MAX:
        model["version"] = versions[0]
        rest.ClearField("version_policy")
    fields = {"contract": _take_contract(rest), "batching": _take_batching(rest)}
    fields["triton"] = gpu_of([config]) | _take_instances(rest)
    if text := config_text(rest):
        model["config"] = text
    return {"model": model, **{name: value for name, value in fields.items() if value}}


def gpu_of(configs: Iterable[ModelConfig]) -> Json:
    """Return the part of spec.triton that gives these models the GPUs that they ask for."""
    count = 0
    for config in configs:
        count = max(count, any(spec.needs_gpu and spec.backend == backend_of(config) for spec in SPECS))
        for group in config.instance_group:
            count = max(
                count, group.kind == ModelInstanceGroup.KIND_GPU, *(index + 1 for index in group.gpus)
            )
    return {"gpu": {"count": int(count)}} if count else {}


def without_server_defaults(served: ModelConfig) -> ModelConfig:
    """Return a config that a server reports, without what the server filled in."""
    config = ModelConfig()
    config.CopyFrom(served)
    if config.version_policy.latest.num_versions == 1:
        config.ClearField("version_policy")
    if format_by_default_file(config.default_model_filename):
        config.ClearField("default_model_filename")
    for field in ("input_pinned_memory", "output_pinned_memory"):
        if getattr(config.optimization, field).enable:
            config.optimization.ClearField(field)
    if not config.optimization.ByteSize():
        config.ClearField("optimization")
    for group in config.instance_group:
        group.ClearField("name")
        # With none listed, Triton reports every GPU of its host.
        if len(config.instance_group) == 1:
            group.ClearField("gpus")
    # This names the file of a Python-based backend, which a native one has no use for.
    if format_by_backend(backend_of(config)):
        config.ClearField("runtime")
    return config


def _format_of(config: ModelConfig) -> Format:
    backend = backend_of(config)
    # A runtime, or a platform on the Python backend, makes a backend read other files than its usual ones.
    unusual = config.runtime or (backend == "python" and config.platform)
    return Format.TRITON if unusual else format_by_backend(backend) or Format.TRITON


def _take_contract(rest: ModelConfig) -> Json | None:
    """Move the tensors out of the config. If they make no whole contract, they stay."""
    if any(size == 0 or size < -1 for tensor in (*rest.input, *rest.output) for size in tensor.dims):
        return None
    try:
        contract = contract_of(signature_of(rest))
    except (ViolationError, ValidationError):
        return None
    fields = contract.dump_non_default()
    for entries, tensors in ((rest.input, fields["inputs"]), (rest.output, fields["outputs"])):
        for entry, tensor in zip(entries, tensors, strict=True):
            flattened = entry.HasField("reshape") and not entry.reshape.shape
            if rest.max_batch_size > 0 and list(entry.dims) == [1] and flattened:
                tensor["shape"] = [BATCH]
                entry.ClearField("reshape")
            for field, _ in entry.ListFields():
                if field.name in ("data_type", "dims", "optional"):
                    entry.ClearField(field.name)
        for index in reversed(range(len(entries))):
            if len(entries[index].ListFields()) == 1:
                del entries[index]
    return fields


def _take_batching(rest: ModelConfig) -> Json | None:
    if not (batching := batching_of(rest)):
        return None
    rest.ClearField("max_batch_size")
    if batching.dynamic:
        settings = rest.dynamic_batching
        settings.ClearField("max_queue_delay_microseconds")
        if set(settings.preferred_batch_size) == set(batching.dynamic.preferred_batch_sizes):
            settings.ClearField("preferred_batch_size")
        if not settings.ByteSize():
            rest.ClearField("dynamic_batching")
    return batching.dump_non_default()


def _take_instances(rest: ModelConfig) -> Json:
    if len(rest.instance_group) != 1:
        return {}
    group = rest.instance_group[0]
    plain = {field.name for field, _ in group.ListFields()} <= {"count", "kind"}
    if not plain or group.kind == ModelInstanceGroup.KIND_MODEL:
        return {}
    count = group.count
    rest.ClearField("instance_group")
    return {"instances": count} if count > 1 else {}
