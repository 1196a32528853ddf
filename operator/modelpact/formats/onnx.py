"""ONNX. Field numbers are those of onnx.proto; the weights are never read."""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from modelpact.api.contract import FREE, DType
from modelpact.api.deployment import Format, Spec
from modelpact.contract import catalogue as codes
from modelpact.contract import runtimes
from modelpact.contract.interface import Axis, is_free
from modelpact.contract.signature import Signature, TensorMetadata
from modelpact.formats import base, wire
from modelpact.formats.base import Artifact, FormatSpec, MalformedFileError, ModelConfig, corrupt_error
from modelpact.formats.contents import read_head, require_weights
from modelpact.formats.onnx_graph import ML_DOMAIN, Graph
from modelpact.formats.wire import WireMessage

MAX_NESTING = 32
_IR_VERSION, _GRAPH, _OPSET, _FUNCTION = 1, 7, 8, 25
_NODE, _INITIALIZER, _INPUT, _OUTPUT, _SPARSE_INITIALIZER = 1, 5, 11, 12, 15
_NAME, _EXTERNAL_DATA, _DATA_LOCATION = 8, 13, 14
# The tag of a field that GraphProto has retired, and that readers therefore skip.
_RETIRED_TAG = bytes([9 << 3 | 2])
# An axis of size 1, and a tag that readers skip there too, which leaves the axis free.
_SIZE_ONE, _UNUSED_SIZE_TAG = bytes([1 << 3, 1]), bytes([15 << 3])
_DTYPES = {
    1: DType.FP32,
    2: DType.UINT8,
    3: DType.INT8,
    4: DType.UINT16,
    5: DType.INT16,
    6: DType.INT32,
    7: DType.INT64,
    8: DType.BYTES,
    9: DType.BOOL,
    10: DType.FP16,
    11: DType.FP64,
    12: DType.UINT32,
    13: DType.UINT64,
    16: DType.BF16,
}
_CONTAINERS = {4: "a sequence", 5: "a map", 8: "a sparse tensor", 9: "an optional value"}


@dataclass(frozen=True)
class _GraphValue:
    """An input or an output of the graph. `tag` is the offset of its field in the file."""

    stated: TensorMetadata
    tag: int
    # What it is, if Triton cannot carry it.
    unsupported: str | None = None


def _matches_content(head: bytes) -> bool:
    """Look for an IR version, then one of the fields that exporters write next."""
    return (
        len(head) > 2 and head[0] == 8 and 2 < head[1] < 0x80 and head[2] in b"\x12\x1a\x22\x28\x32\x3a\x42"
    )


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    with wire.open_message(path) as model:
        graph, ir = model.message(_GRAPH), model.integer(_IR_VERSION)
        opsets = _opsets(model)
        if not graph or ir < 1:
            raise MalformedFileError("holds no ONNX graph")
        if not opsets:
            raise MalformedFileError("names no opset, so it is cut short or was not made by an exporter")
        _check_versions(path, ir, opsets, runtimes.release_of(spec))
        contract, outputs = spec.contract, {value.text(1) for value in graph.messages(_OUTPUT)}
        sent = {tensor.name for tensor in contract.inputs} if contract else set()
        wanted = {tensor.name for tensor in contract.outputs} if contract else outputs
        signature, dropped = _signature(graph, ir, sent, wanted)
        signature, freed = _with_free_rows(graph, opsets, signature)
        ends = _external_ends(model, graph)
    # NVIDIA's backend refuses a graph with an output that is no tensor, even one that its config leaves out.
    patches = freed | {value.tag: _RETIRED_TAG for value in dropped}
    source = base.Patched(path, patches) if patches else path
    files: dict[str, base.FileContent] = {"model.onnx": source}
    files |= {location: _external_file(path, location, end) for location, end in ends.items()}
    versions = ", ".join(f"{domain} {version}" for domain, version in list(opsets.items())[:4])
    return Artifact(f"an ONNX graph (IR {ir}; {versions})", files, signature, has_freed_rows=bool(freed))


@contextmanager
def open_graph(path: Path) -> Iterator[tuple[Graph, Signature, dict[str, str | None]]]:
    """Open a model's graph, with the tensors that can be served, and what each other output is.

    Raises ViolationError.
    """
    try:
        with wire.open_message(path) as model:
            if not (graph := model.message(_GRAPH)):
                raise MalformedFileError("holds no ONNX graph")
            opsets = _opsets(model)
            signature, dropped = _signature(graph, model.integer(_IR_VERSION), (), ())
            if dropped and not signature.outputs:
                _require_supported(dropped[0], "only output")
            left_out = {value.stated.name: value.unsupported for value in dropped}
            yield _graph(graph, opsets), _with_free_rows(graph, opsets, signature)[0], left_out
    except MalformedFileError as error:
        raise corrupt_error(path, str(error)) from None


def _opsets(model: WireMessage) -> dict[str, int]:
    return {opset.text(1) or runtimes.DEFAULT_DOMAIN: opset.integer(2) for opset in model.messages(_OPSET)}


def _graph(graph: WireMessage, opsets: Mapping[str, int]) -> Graph:
    return Graph(graph, opsets.get(runtimes.DEFAULT_DOMAIN, 0))


def _with_free_rows(
    graph: WireMessage, opsets: Mapping[str, int], signature: Signature
) -> tuple[Signature, dict[int, bytes]]:
    """Free the first axis of a prediction that the file states as one row, as LightGBM's converter does.

    Also return the patches that say so in the file, since the backend holds a config to what that states.
    """
    outputs, patches = {stated.name: stated for stated in signature.outputs}, dict[int, bytes]()
    single = {name for name, stated in outputs.items() if (stated.shape or ())[:1] == (1,)}
    takes_rows = all(stated.shape and is_free(stated.shape[0]) for stated in signature.inputs)
    if not (single and takes_rows and ML_DOMAIN in opsets):
        return signature, patches
    nodes = _graph(graph, opsets)
    for value in graph.messages(_OUTPUT):
        name, axis = value.text(1), value.message(2, 1, 2, 1)
        if name in single and axis and axis.data().startswith(_SIZE_ONE) and nodes.predicts_each_row(name):
            patches[axis.start] = _UNUSED_SIZE_TAG
            outputs[name] = replace(outputs[name], shape=(FREE, *(outputs[name].shape or ())[1:]))
    return replace(signature, outputs=tuple(outputs.values())), patches


def _check_versions(path: Path, ir: int, opsets: Mapping[str, int], release: str | None) -> None:
    runtime = runtimes.onnx_runtime(release)
    limits = [("IR version", ir, runtime.ir)]
    limits += [(f"{domain} opset", n, runtime.opsets.get(domain, n)) for domain, n in opsets.items()]
    for what, found, greatest in limits:
        if found <= greatest:
            continue
        reader = (
            f"{runtime.name} in Triton {release} reads up to {greatest}" if release else "no runtime reads it"
        )
        export = f"export the model with {what} {greatest} or lower" if release else "export the model again"
        enough = runtimes.first_release(ir, opsets)
        raise codes.RUNTIME_TOO_OLD.error(
            f"{path.name} has {what} {found}, but {reader}",
            expected=f"{what} {greatest} or lower" if release else None,
            observed=f"{what} {found}",
            fix=f"{export}, or use the image of Triton {enough} or later" if enough else export,
        )


def _signature(
    graph: WireMessage, ir: int, sent: Collection[str], wanted: Collection[str]
) -> tuple[Signature, list[_GraphValue]]:
    """Return the signature, and the outputs that Triton cannot carry and that are not `wanted`."""
    weights = {tensor.text(_NAME) for tensor in graph.messages(_INITIALIZER)}
    weights |= {
        values.text(_NAME) for sparse in graph.messages(_SPARSE_INITIALIZER) for values in sparse.messages(1)
    }
    inputs, outputs, dropped = [], [], []
    for value in graph.messages(_INPUT):
        name = value.text(1)
        # Old exporters list weights as inputs. From IR 4 a client may override one, if the contract says so.
        if name not in weights or (ir >= 4 and name in sent):
            inputs.append(_require_supported(_graph_value(value, optional=name in weights), "input"))
    for value in graph.messages(_OUTPUT):
        value_info = _graph_value(value, optional=False)
        if value_info.unsupported and value_info.stated.name not in wanted:
            dropped.append(value_info)
        else:
            outputs.append(_require_supported(value_info, "output"))
    if not all(tensor.name for tensor in (*inputs, *outputs)):
        raise MalformedFileError("has an input or an output with no name")
    distinct = {tensor.name: tensor for tensor in inputs}, {tensor.name: tensor for tensor in outputs}
    return Signature(tuple(distinct[0].values()), tuple(distinct[1].values())), dropped


def _graph_value(value: WireMessage, *, optional: bool) -> _GraphValue:
    name, kind = value.text(1), value.message(2)
    unknown = TensorMetadata(name, None, None, optional)
    tensor = kind.message(1) if kind else None
    if not tensor:
        container = next((_CONTAINERS[number] for number, _ in kind or () if number in _CONTAINERS), None)
        return _GraphValue(unknown, value.tag, container)
    element, shape = tensor.integer(1), tensor.message(2)
    if element and element not in _DTYPES:
        return _GraphValue(unknown, value.tag, f"a tensor of ONNX element type {element}")
    axes = tuple(map(_axis, shape.messages(1))) if shape else None
    return _GraphValue(TensorMetadata(name, _DTYPES.get(element), axes, optional), value.tag)


def _axis(dimension: WireMessage) -> Axis:
    size = dimension.integer(1)
    return size if size > 0 else dimension.text(2) or FREE


def _require_supported(value_info: _GraphValue, side: str) -> TensorMetadata:
    if value_info.unsupported:
        raise codes.UNSUPPORTED_TENSOR.error(
            f"the {side} {value_info.stated.name} is {value_info.unsupported}, which Triton cannot carry",
            tensor=value_info.stated.name,
            observed=value_info.unsupported,
            fix=codes.UNSUPPORTED_TENSOR.fix
            + ("; or declare a contract without it" if side == "output" else ""),
        )
    return value_info.stated


def external_locations(path: Path) -> list[str]:
    """List a model's external data as its graph spells it. Empty for a damaged file, or any but ONNX."""
    if not (SPEC.matches_name(path) or _matches_content(read_head(path))):
        return []
    try:
        with wire.open_message(path) as model:
            graph = model.message(_GRAPH)
            return list(_external_ends(model, graph)) if graph else []
    except MalformedFileError:
        return []


def _external_ends(model: WireMessage, graph: WireMessage) -> dict[str, int]:
    """Return how long each file of external data must be."""
    nodes = (node for function in model.messages(_FUNCTION) for node in function.messages(7))
    ends: dict[str, int] = {}
    for tensors in (_graph_tensors(graph, 0), *(_node_tensors(node, 0) for node in nodes)):
        for tensor in tensors:
            if tensor.integer(_DATA_LOCATION) != 1:
                continue
            entries = {entry.text(1): entry.text(2) for entry in tensor.messages(_EXTERNAL_DATA)}
            try:
                end = int(entries.get("offset") or 0) + (
                    int(entries.get("length") or 0) or _byte_size(tensor)
                )
            except ValueError:
                raise MalformedFileError(
                    f"gives {tensor.text(_NAME)} an offset or length that is no number"
                ) from None
            location = posixpath.normpath(entries.get("location", ""))
            ends[location] = max(end, ends.get(location, 0))
    return ends


def _byte_size(tensor: WireMessage) -> int:
    dtype = _DTYPES.get(tensor.integer(2))
    size = dtype.size if dtype else 0
    for axis in tensor.integers(1):
        size = min(size * max(axis, 0), 2**63)
    return size


def _graph_tensors(graph: WireMessage, depth: int) -> Iterator[WireMessage]:
    if depth > MAX_NESTING:
        raise MalformedFileError(f"nests graphs more than {MAX_NESTING} deep")
    for number, value in graph:
        if not isinstance(value, WireMessage):
            continue
        if number == _INITIALIZER:
            yield value
        elif number == _SPARSE_INITIALIZER:
            yield from value.messages(1, 2)
        elif number == _NODE:
            yield from _node_tensors(value, depth)


def _node_tensors(node: WireMessage, depth: int) -> Iterator[WireMessage]:
    # Nearly every node is small and holds no external data, and a search is much quicker than a walk.
    if node.size <= wire.MAX_TEXT_BYTES and b"location" not in node.data():
        return
    for attribute in node.messages(5):
        yield from attribute.messages(5, 10)
        for graph in attribute.messages(6, 11):
            yield from _graph_tensors(graph, depth + 1)


def _external_file(model: Path, location: str, end: int) -> Path:
    if location.split("/")[0] in ("", ".", "..", "model.onnx") or "\0" in location:
        raise corrupt_error(
            model,
            f"keeps weights in {location!r}, which is not another file in its folder",
            "export the model with its external data beside it",
        )
    return require_weights(model, location, end)


SPEC = FormatSpec(
    format=Format.ONNX,
    suffixes=(".onnx",),
    matches_content=_matches_content,
    uri_suffix=".onnx",
    weight_files=lambda path: [path.parent / location for location in external_locations(path)],
    read=_read,
    backend="onnxruntime",
    is_native=True,
    platforms=("onnxruntime_onnx",),
    default_files=("model.onnx",),
    exact_output_dims=True,
    adds_batcher=lambda config, names: not (config.input and config.output),
    runs_locally=True,
    # There is no GPU build of 1.23.1, which the default image holds.
    gpu_framework=base.LocalFramework(
        "onnxruntime", pip=("onnxruntime-gpu==1.23.2", *base.CUDA_WHEELS, "numpy<2")
    ),
)
