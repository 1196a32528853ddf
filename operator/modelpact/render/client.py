"""Render a Python program that calls a model. Whatever comes from a resource enters it through repr()."""

import math
from collections.abc import Sequence
from string import Template

import numpy as np
from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.contract import DType, Encoding, Tensor
from modelpact.api.deployment import ModelDeployment
from modelpact.api.names import GRPC_PORT, HTTP_PORT
from modelpact.contract.arrays import Array, to_values
from modelpact.contract.images import plain_image
from modelpact.contract.interface import ModelInterface, format_shape
from modelpact.contract.samples import DecodedSample
from modelpact.contract.sizing import Sizes, ordinary_sizes, shape_at
from modelpact.contract.synthesis import plain_value
from modelpact.contract.values import is_image
from modelpact.render.config import extra_config
from modelpact.render.pbtxt import has_text_sequence_ids

# A sample larger than this would bury the code.
MAX_LISTED = 256

_PROGRAM = Template('''\
"""Calls a model as $encoding. Usage: python client.py [HOST:PORT]$image. Needs: pip install $needs"""

$imports

MODEL = $model
# The shapes are those that travel.
INPUTS = {
$inputs
}
DTYPES = {$dtypes}
$constants$helpers

$infer

if __name__ == "__main__":
    address = (sys.argv[1] if sys.argv[1:] else "localhost:$port").split("://")[-1].rstrip("/")
$read_image    inputs = {
$values
    }
    for name, array in $call:
        print(name, array.dtype, list(array.shape), np.array2string(array, threshold=32))
''')

_READ_IMAGE = Template("""\
    # An image file as it is stored. With none given, a grey square.
    image = pathlib.Path(sys.argv[2]).read_bytes() if sys.argv[2:] else $example
""")
_TO_BASE64 = "    image = base64.b64encode(image)  # JSON carries only text.\n"

_TO_BYTES = """

def to_bytes(array):
    if array.dtype == object:
        return b"".join(len(item).to_bytes(4, "little") + item for item in array.flat)
    return array.tobytes()
"""

_FROM_BYTES = """

def from_bytes(raw, datatype, shape):
    if datatype != "BYTES":
        return np.frombuffer(raw, DTYPES[datatype]).reshape(shape)
    items, start = [], 0
    while start < len(raw):
        end = start + 4 + int.from_bytes(raw[start : start + 4], "little")
        items.append(raw[start + 4 : end])
        start = end
    return np.array(items, object).reshape(shape)
"""

_GRPC = Template("""\
def infer(stub, inputs):
    request = service_pb2.ModelInferRequest(model_name=MODEL)
$parameters    for name, values in inputs.items():
        array = np.asarray(values, DTYPES[INPUTS[name]])
        tensor = request.inputs.add(name=name, datatype=INPUTS[name], shape=array.shape)
        $fill
    for response in $responses:
        for output, raw in zip(response.outputs, response.raw_output_contents):
            yield output.name, from_bytes(raw, output.datatype, output.shape)


def connect(address):
    # A stock channel refuses a reply of more than 4 MiB.
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
    return service_pb2_grpc.GRPCInferenceServiceStub(channel)
""")

_STREAM = """

def stream(stub, request):
    request.parameters["triton_enable_empty_final_response"].bool_param = True
    for reply in stub.ModelStreamInfer(iter([request])):
        if reply.error_message:
            raise RuntimeError(reply.error_message)
        yield reply.infer_response
        if reply.infer_response.parameters["triton_final_response"].bool_param:
            return
"""

_POST = """

def post(address, body, headers):
    request = urllib.request.Request(f"http://{address}/v2/models/{MODEL}/infer", body, headers)
    try:
        with urllib.request.urlopen(request) as response:
            return response.read(), response.headers
    except urllib.error.HTTPError as error:
        raise RuntimeError(error.read().decode()) from None
"""

_HTTP_JSON = Template("""\
def infer(address, inputs):
    tensors = []
    for name, values in inputs.items():
        array = np.asarray(values, DTYPES[INPUTS[name]])
        data = array.ravel().tolist()
        tensors.append({"name": name, "datatype": INPUTS[name], "shape": array.shape, "data": data})
    body = json.dumps({"inputs": tensors$parameters}, default=bytes.decode).encode()
    reply, _ = post(address, body, {"Content-Type": "application/json"})
    for output in json.loads(reply)["outputs"]:
        yield output["name"], np.array(output["data"], DTYPES[output["datatype"]]).reshape(output["shape"])
""")

_HTTP_BINARY = Template("""\
def infer(address, inputs):
    tensors, blobs = [], []
    for name, values in inputs.items():
        array = np.asarray(values, DTYPES[INPUTS[name]])
        blobs.append(to_bytes(array))
        size = {"binary_data_size": len(blobs[-1])}
        tensors.append({"name": name, "datatype": INPUTS[name], "shape": array.shape, "parameters": size})
    header = json.dumps({"inputs": tensors$parameters}).encode()
    length = "Inference-Header-Content-Length"
    headers = {"Content-Type": "application/octet-stream", length: str(len(header))}
    reply, headers = post(address, header + b"".join(blobs), headers)
    start = int(headers.get(length, len(reply)))
    for output in json.loads(reply[:start])["outputs"]:
        end = start + output.get("parameters", {}).get("binary_data_size", 0)
        yield output["name"], from_bytes(reply[start:end], output["datatype"], output["shape"])
        start = end
""")


def client_program(
    resource: ModelDeployment,
    interface: ModelInterface,
    encoding: Encoding,
    stored: Sequence[ModelConfig] = (),
    examples: Sequence[DecodedSample] = (),
    *,
    may_stream: bool = False,
) -> str:
    """Render the program.

    `stored` are the configs among the model's files. With `may_stream` those were not read, so a gRPC client
    uses the stream, on which every model answers. Raises ValueError if no such client can work.
    """
    configs = [*stored, extra_config(resource.spec)]
    decoupled = any(config.model_transaction_policy.decoupled for config in configs)
    if decoupled and not encoding.is_grpc:
        raise ValueError("EncodingUnsupported: a decoupled model answers only over gRPC")
    streams = decoupled or (may_stream and encoding.is_grpc)
    dtypes = dict.fromkeys(tensor.dtype for tensor in (*interface.inputs, *interface.outputs))
    needs = ["numpy", *["ml_dtypes"] * (DType.BF16 in dtypes), *["'tritonclient[grpc]'"] * encoding.is_grpc]
    helpers = [
        (_TO_BYTES, encoding.is_binary),
        (_FROM_BYTES, encoding is not Encoding.HTTP_JSON),
        (_STREAM, streams),
        (_POST, not encoding.is_grpc),
    ]
    fields = {str(tensor.dtype): tensor.dtype.contents_field for tensor in interface.inputs}
    takes_images = any(map(is_image, interface.inputs))
    return _PROGRAM.substitute(
        encoding=encoding,
        needs=" ".join(needs),
        image=" [IMAGE]" * takes_images,
        imports=_imports(encoding, DType.BF16 in dtypes, takes_images),
        model=repr(resource.model_name),
        inputs="\n".join(
            f"    {tensor.name!r}: {str(tensor.dtype)!r},  # {format_shape(interface.wire_shape(tensor))}"
            + ", optional" * tensor.optional
            for tensor in interface.inputs
        ),
        dtypes=", ".join(f"{str(dtype)!r}: {_numpy_type(dtype)}" for dtype in dtypes),
        constants=f"# Each dtype has a contents field of its own.\nFIELDS = {fields!r}\n"
        if encoding is Encoding.GRPC_TYPED
        else "",
        helpers="".join(text for text, needed in helpers if needed),
        infer=_infer(encoding, _sequence(configs), streams),
        port=GRPC_PORT if encoding.is_grpc else HTTP_PORT,
        read_image=_read_image(encoding) if takes_images else "",
        values=_values(interface, () if takes_images else examples),
        call=f"infer({'connect(address)' if encoding.is_grpc else 'address'}, inputs)",
    )


def _imports(encoding: Encoding, bf16: bool, images: bool) -> str:
    standard = ["sys"] if encoding.is_grpc else ["json", "sys", "urllib.error", "urllib.request"]
    if images:
        standard = sorted([*standard, "pathlib", *["base64"] * (encoding is Encoding.HTTP_JSON)])
    others = [*["grpc"] * encoding.is_grpc, *["ml_dtypes"] * bf16, "numpy as np"]
    text = "\n\n".join("\n".join(f"import {module}" for module in group) for group in (standard, others))
    return text + "\nfrom tritonclient.grpc import service_pb2, service_pb2_grpc" * encoding.is_grpc


def _read_image(encoding: Encoding) -> str:
    reading = _READ_IMAGE.substitute(example=repr(plain_image(128)))
    return reading + _TO_BASE64 * (encoding is Encoding.HTTP_JSON)


def _numpy_type(dtype: DType) -> str:
    special = {DType.BYTES: "object", DType.BOOL: "bool", DType.BF16: "ml_dtypes.bfloat16"}
    return special.get(dtype, f"np.{dtype.numpy_name}")


def _sequence(configs: Sequence[ModelConfig]) -> dict[str, bool | int | str]:
    """Return the parameters of a sequence that is one request long, where the model keeps sequences."""
    if not any(config.HasField("sequence_batching") for config in configs):
        return {}
    identity = "1" if any(map(has_text_sequence_ids, configs)) else 1
    return {"sequence_id": identity, "sequence_start": True, "sequence_end": True}


def _infer(encoding: Encoding, parameters: dict[str, bool | int | str], streams: bool) -> str:
    if not encoding.is_grpc:
        parameters = parameters | ({"binary_data_output": True} if encoding.is_binary else {})
        template = _HTTP_BINARY if encoding.is_binary else _HTTP_JSON
        return template.substitute(parameters=f', "parameters": {parameters!r}' if parameters else "")
    kinds = {bool: "bool", int: "int64", str: "string"}
    return _GRPC.substitute(
        parameters="".join(
            f"    request.parameters[{name!r}].{kinds[type(value)]}_param = {value!r}\n"
            for name, value in parameters.items()
        ),
        fill="request.raw_input_contents.append(to_bytes(array))"
        if encoding.is_binary
        else "getattr(tensor.contents, FIELDS[tensor.datatype]).extend(array.ravel().tolist())",
        responses="stream(stub, request)" if streams else "[stub.ModelInfer(request)]",
    )


def _values(interface: ModelInterface, examples: Sequence[DecodedSample]) -> str:
    small = (example.inputs for example in examples if _is_listable(list(example.inputs.values())))
    if sample := next(small, None):
        values = {
            name: repr(np.array(to_values(array), object).reshape(array.shape).tolist())
            for name, array in sample.items()
        }
    else:
        sizes = ordinary_sizes(interface)[0]
        values = {tensor.name: _filled(interface, tensor, sizes) for tensor in interface.inputs}
    return "\n".join(f"        {name!r}: {value}," for name, value in values.items())


def _is_listable(arrays: list[Array]) -> bool:
    if sum(array.size for array in arrays) > MAX_LISTED or not all(array.size for array in arrays):
        return False
    # nan and inf have no literal.
    values = [value for array in arrays for value in to_values(array)]
    return all(
        len(value) <= MAX_LISTED if isinstance(value, bytes) else np.isfinite(float(value))
        for value in values
    )


def _filled(interface: ModelInterface, tensor: Tensor, sizes: Sizes) -> str:
    shape = shape_at(interface, tensor, sizes)
    if is_image(tensor):  # np.full would drop the zero bytes at a file's end.
        return f"np.array([image] * {math.prod(shape)}, object).reshape({shape!r})"
    return f"np.full({shape!r}, {plain_value(interface, tensor, sizes)!r}, {_numpy_type(tensor.dtype)})"
