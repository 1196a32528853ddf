"""Paddle Serving's pipeline API over HTTP. Text goes as keys and values, and numbers as tensors."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from modelpact.api.contract import DType, Encoding, Tensor, parse_dtype
from modelpact.api.schema import Json
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Array, Arrays, dtype_of, from_values, is_text, to_values
from modelpact.contract.diagnosis import summarize_error
from modelpact.protocols import v2
from modelpact.protocols.server import InferRequest, RequestRejectedError
from modelpact.protocols.session import HttpSession, InferenceOnlyServer

# The elem_type, and the field that holds the values. The server reads no other dtype as itself.
_KINDS = {
    DType.INT64: (0, "int64_data"),
    DType.FP32: (1, "float_data"),
    DType.INT32: (2, "int_data"),
    DType.FP64: (3, "float64_data"),
    DType.INT16: (4, "int_data"),
    DType.FP16: (5, "float_data"),
    DType.UINT8: (7, "uint32_data"),
    DType.INT8: (8, "int_data"),
    DType.BOOL: (9, "bool_data"),
}
_BY_NUMBER = {number: (dtype, field) for dtype, (number, field) in _KINDS.items()}
_BY_NUMBER[12] = DType.BYTES, "str_data"  # Only in answers.
_SHAPE = re.compile(r",\s*shape=\(([\d, ]{0,400})\)")
_DTYPE = re.compile(r",\s*dtype=(\w{1,16})\s*$")
_WRAPPING = re.compile(r"^Log_id: \d+ +Raise_msg: |  ClassName: \S{1,200} +FunctionName: \w+$")
_JSON_SPELLINGS = {"True": "true", "False": "false", "nan": "NaN", "inf": "Infinity", ".": ".0"}


class PaddleServing(InferenceOnlyServer):
    """A client for one pipeline. `outputs` are the contract's, since answers need not state their dtypes."""

    encodings = frozenset({Encoding.HTTP_JSON})

    def __init__(self, session: HttpSession, model: str, outputs: Mapping[str, Tensor]) -> None:
        super().__init__(session, "{}/prediction", model)
        self._outputs = outputs

    async def infer(self, request: InferRequest) -> list[Arrays]:
        body, headers = json.dumps(encode(request.inputs)).encode(), {"Content-Type": "application/json"}
        reply, _ = await self._session.call(self._path, request.timeout, body, headers)
        self._session.access.check_json_size(len(reply))
        return [await v2.run_decoder(partial(decode, reply, self._outputs), len(reply))]


def encode(inputs: Arrays) -> Json:
    """Build the JSON body of a request."""
    body: Json = {"key": [], "value": [], "tensors": []}
    for name, array in inputs.items():
        dtype = dtype_of(array)
        if dtype in _KINDS:
            number, field = _KINDS[dtype]
            body["tensors"].append(
                {"name": name, "elem_type": number, "shape": array.shape, field: to_values(array)}
            )
        elif dtype is DType.BYTES and is_text(array):
            texts = [text.decode() for text in array.flat]
            body["key"].append(name)
            body["value"].append(texts[0] if len(texts) == 1 else json.dumps(texts, ensure_ascii=False))
        else:
            what = "bytes that are not UTF-8" if dtype is DType.BYTES else dtype
            message = f"{name} holds {what}, which Paddle Serving's API cannot carry"
            fix = f"send text, such as base64, or one of {', '.join(_KINDS)}"
            raise codes.ENCODING_UNSUPPORTED.error(message, tensor=name, fix=fix)
    return body


def decode(reply: bytes, declared: Mapping[str, Tensor]) -> Arrays:
    """Read the outputs of a reply. Raises RequestRejectedError if it reports a failure."""
    with v2.parsing("the response"):
        body = json.loads(reply)
        # A failure comes with HTTP 200.
        if body.get("err_no"):
            reason = _WRAPPING.sub("", body.get("err_msg") or "no reason was given")
            raise RequestRejectedError(f"{summarize_error(reason)} (err_no {int(body['err_no'])})")
        pairs = zip(body.get("key") or (), body.get("value") or (), strict=True)
        outputs = [(str(key), partial(_value, text, declared.get(key))) for key, text in pairs]
        outputs += ((str(tensor["name"]), partial(_tensor, tensor)) for tensor in body.get("tensors") or ())
        return v2.decode_outputs(outputs)


def _tensor(tensor: Json) -> Array:
    dtype, field = _BY_NUMBER[tensor.get("elem_type", 0)]
    values = tensor.get(field) or []
    if dtype is not DType.BYTES:  # Protobuf's JSON has 64-bit integers and NaN as strings.
        number = float if dtype.is_float else int
        values = [number(value) if isinstance(value, str) else value for value in values]
    return from_values(values, dtype, tensor.get("shape") or [len(values)])


def _value(text: str, declared: Tensor | None) -> Array:
    """Read a value, which is always a string. Numbers are read as such, unless the contract says text."""
    if declared and declared.dtype is not DType.BYTES:
        if text.startswith("array("):
            return _from_repr(text.removeprefix("array(").rstrip().removesuffix(")"))
        with suppress(ValueError):
            return _numbers(_literal(text), declared.dtype)
    return from_values([text], DType.BYTES)


def _from_repr(text: str) -> Array:
    """Read NumPy's repr, which omits a default dtype, and a shape that the lists show."""
    stated, shape = _DTYPE.search(text[-64:]), _SHAPE.search(text[-512:])
    values = _literal(re.split(r",\s*(?:shape|dtype)=", text, maxsplit=1)[0])
    if stated:
        dtype = parse_dtype(stated[1])
    elif re.search("True|False", text):
        dtype = DType.BOOL
    else:
        dtype = DType.FP64 if re.search(r"\.|nan|inf", text) else DType.INT64
    sizes = [int(size) for size in re.findall(r"\d+", shape[1])] if shape else None
    return from_values(values, dtype, sizes)


def _numbers(values: Any, declared: DType) -> Array:
    """Read a plain list, which states no dtype, as the contract's if its values fit."""
    try:
        return from_values(values, declared)
    except ValueError:
        return from_values(values, DType.FP64)


def _literal(text: str) -> Any:
    """Parse Python's numbers and lists, by way of JSON. Nothing is evaluated."""
    if "..." in text:
        raise ValueError(
            "NumPy has left values out, as ...; return var.tolist() or raise its print threshold"
        )
    try:
        return json.loads(re.sub(r"True|False|nan|inf|\.(?!\d)", lambda m: _JSON_SPELLINGS[m[0]], text))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not numbers") from None
