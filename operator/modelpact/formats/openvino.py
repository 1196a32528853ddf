"""OpenVINO's IR: a graph in XML, and its weights in a .bin file of the same name."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from modelpact.api.contract import FREE, DType
from modelpact.api.deployment import Format, Spec
from modelpact.contract.signature import Signature, TensorMetadata
from modelpact.formats.base import Artifact, FormatSpec, MalformedFileError, ModelConfig, corrupt_error
from modelpact.formats.contents import read_head, require_weights

MAX_XML_BYTES = 64 * 1024 * 1024
MAX_NESTING = 64
_DTYPES = {
    **{dtype.replace("UINT", "U").replace("INT", "I"): dtype for dtype in DType if dtype.is_integer},
    **{str(dtype): dtype for dtype in DType if dtype.is_float},
    "BOOL": DType.BOOL,
    "STRING": DType.BYTES,
}


@dataclass
class _Port:
    names: list[str]
    dtype: DType | None
    dims: list[str] = field(default_factory=list)


class _Graph:
    """A SAX handler that keeps only the outermost graph's ports, and the extent of the weights."""

    def __init__(self) -> None:
        self.path: list[str] = []
        self.version = ""
        self.layer: dict[str, str] = {}
        self.ports: dict[tuple[str, str], _Port] = {}
        self.port = _Port([], None)
        self.inputs: list[_Port] = []
        self.results: list[str] = []
        self.sources: dict[str, tuple[str, str]] = {}
        self.weights_end = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.path.append(tag)
        if len(self.path) > MAX_NESTING:
            raise ValueError(f"it is nested more than {MAX_NESTING} deep")
        match self.path:
            case ["net"]:
                self.version = attributes.get("version", "")
            case ["net", "layers", "layer"]:
                self.layer = attributes
                if attributes.get("type") == "Result":
                    self.results.append(attributes["id"])
            case ["net", "layers", "layer", "output", "port"]:
                names = re.split(r"(?<!\\),", attributes.get("names") or self.layer["name"])
                dtype = _DTYPES.get(attributes.get("precision", ""))
                self.port = _Port([name.replace("\\,", ",") for name in names], dtype)
                self.ports[self.layer["id"], attributes["id"]] = self.port
                if self.layer.get("type") == "Parameter":
                    self.inputs.append(self.port)
            case ["net", "layers", "layer", "output", "port", "dim"]:
                self.port.dims.append("")
            case ["net", "layers", "layer", "data"] if self.layer.get("type") == "Const":
                end = int(attributes.get("offset", 0)) + int(attributes.get("size", 0))
                self.weights_end = max(self.weights_end, end)
            case ["net", "edges", "edge"]:
                self.sources[attributes["to-layer"]] = attributes["from-layer"], attributes["from-port"]

    def end(self, tag: str) -> None:
        self.path.pop()

    def text(self, text: str) -> None:
        if self.path == ["net", "layers", "layer", "output", "port", "dim"]:
            self.port.dims[-1] = (self.port.dims[-1] + text.strip())[:18]


def _matches_name(path: Path) -> bool:
    return path.suffix.lower() == ".xml" and (
        path.with_suffix(".bin").is_file() or _matches_content(read_head(path))
    )


def _matches_content(head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").startswith(b"<") and b"<net " in head[:512]


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    graph, outputs = _parse(path)
    files = {"model.xml": path}
    weights = path.with_suffix(".bin")
    if weights == path and graph.weights_end:
        raise corrupt_error(path, "is a graph under the name of its own weights", "rename it to end in .xml")
    if weights != path and (graph.weights_end or weights.is_file()):
        files["model.bin"] = require_weights(path, weights.name, graph.weights_end)
    declared = (
        {tensor.name for tensor in (*spec.contract.inputs, *spec.contract.outputs)}
        if spec.contract
        else set()
    )
    # With this parameter, the backend gives the graph whatever shapes the config has.
    reshaped = bool(spec.contract) and "RESHAPE_IO_LAYERS" in config.parameters

    def stated(port: _Port) -> TensorMetadata:
        name = next((name for name in port.names if name in declared), port.names[0])
        shape = tuple(int(size) if size.isdecimal() else FREE for size in port.dims)
        return TensorMetadata(name, port.dtype, None if reshaped else shape)

    sides = ({tensor.name: tensor for tensor in map(stated, ports)} for ports in (graph.inputs, outputs))
    signature = Signature(*(tuple(side.values()) for side in sides))
    return Artifact(f"an OpenVINO graph (IR {graph.version[:8]})", files, signature)


def _parse(path: Path) -> tuple[_Graph, list[_Port]]:
    if path.stat().st_size > MAX_XML_BYTES:
        raise MalformedFileError(f"is over the limit of {MAX_XML_BYTES:,} bytes for an OpenVINO graph")

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a DOCTYPE")

    graph, parser = _Graph(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = graph.start, graph.end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = graph.text, refuse_doctype
    try:
        parser.Parse(path.read_bytes(), True)
        outputs = [graph.ports[graph.sources[result]] for result in graph.results]
    except expat.ExpatError as error:
        raise MalformedFileError(f"is cut short or is not XML: {error}") from None
    except KeyError as error:
        raise MalformedFileError(f"is not an OpenVINO graph: it lacks {error}") from None
    except (ValueError, LookupError) as error:
        raise MalformedFileError(f"is not an OpenVINO graph: {error}") from None
    if not (graph.inputs and outputs):
        raise corrupt_error(
            path, "has no Parameter or no Result layer", "convert the model to IR version 10 or later"
        )
    return graph, outputs


SPEC = FormatSpec(
    format=Format.OPENVINO,
    name_test=_matches_name,
    matches_content=_matches_content,
    weight_files=lambda path: [path.with_suffix(".bin")],
    read=_read,
    explains=lambda head: head.lstrip().startswith(b"<"),
    backend="openvino",
    is_native=True,
    default_files=("model.xml",),
)
