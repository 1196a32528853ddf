"""Element types, and the ways people spell them."""

import sys
from enum import StrEnum
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from modelpact.api.scalars import closest_match

_GREATEST_FLOAT = {
    "FP16": 65504.0,
    "BF16": 3.3895313892515355e38,
    "FP32": 3.4028235e38,
    "FP64": sys.float_info.max,
}


class DType(StrEnum):
    """An element type, named as in the inference protocol."""

    BOOL = "BOOL"
    UINT8 = "UINT8"
    UINT16 = "UINT16"
    UINT32 = "UINT32"
    UINT64 = "UINT64"
    INT8 = "INT8"
    INT16 = "INT16"
    INT32 = "INT32"
    INT64 = "INT64"
    FP16 = "FP16"
    BF16 = "BF16"
    FP32 = "FP32"
    FP64 = "FP64"
    BYTES = "BYTES"

    @property
    def config_name(self) -> str:
        """The name in a config.pbtxt."""
        return "TYPE_STRING" if self is DType.BYTES else f"TYPE_{self}"

    @property
    def numpy_name(self) -> str:
        if self is DType.BYTES:
            return "object"
        return self.replace("FP", "float").replace("BF", "bfloat").lower()

    @property
    def contents_field(self) -> str | None:
        """Where a gRPC client puts typed values. The 16-bit floats have no such field."""
        if self in (DType.FP16, DType.BF16):
            return None
        if self.is_integer and self.size < 8:
            return "uint_contents" if self.startswith("U") else "int_contents"
        return f"{self.lower()}_contents"

    @property
    def is_float(self) -> bool:
        return self[:2] in ("FP", "BF")

    @property
    def is_integer(self) -> bool:
        return "INT" in self

    @property
    def size(self) -> int:
        """Bytes in one element. For BYTES that is the length prefix, the least an element can take."""
        return {"BOOL": 1, "BYTES": 4}.get(self) or int(self.lstrip("UINTFPB")) // 8

    @property
    def limits(self) -> tuple[int | float, int | float]:
        """The least and the greatest finite value of a numeric type."""
        if self.is_float:
            greatest = _GREATEST_FLOAT[self]
            return -greatest, greatest
        bits = 1 if self is DType.BOOL else 8 * self.size
        return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if self.startswith("INT") else (0, 2**bits - 1)


def _spellings() -> dict[str, DType]:
    python = {dtype.numpy_name: dtype for dtype in DType}
    python |= {"half": DType.FP16, "float": DType.FP32, "double": DType.FP64, "bool_": DType.BOOL}
    python |= {"short": DType.INT16, "long": DType.INT64}
    python |= dict.fromkeys(("object_", "str", "str_", "string", "bytes_"), DType.BYTES)
    spellings = {spelling.lower(): dtype for dtype in DType for spelling in (dtype, dtype.config_name)}
    for prefix in ("", "np.", "numpy.", "torch."):
        spellings |= {prefix + name: dtype for name, dtype in python.items()}
    # NumPy's float and int are 64 bits wide and PyTorch's are 32, so only the sure spellings are taken.
    del spellings["np.float"], spellings["numpy.float"], spellings["float"]
    return spellings | {"torch.int": DType.INT32, "type_bytes": DType.BYTES}


SPELLINGS = _spellings()
_KNOWN = f"use one of {', '.join(DType)}, or its Triton, NumPy or PyTorch spelling"


def parse_dtype(value: Any) -> DType:
    """Parse any known spelling. Raises ValueError, with a suggestion."""
    spelling = str(value).lower()
    if spelling in SPELLINGS:
        return SPELLINGS[spelling]
    meant = closest_match({"float": "fp32", "int": "int64"}.get(spelling, spelling), list(SPELLINGS))
    hint = f"did you mean {SPELLINGS[meant]}?" if meant else _KNOWN
    raise ValueError(f"{str(value)[:40]} is not a dtype: {hint}")


_RULE = {"rule": f"self.lowerAscii() in {sorted(SPELLINGS)}", "message": f"unknown dtype: {_KNOWN}"}
SpelledDType = Annotated[
    DType,
    PlainValidator(parse_dtype),
    PlainSerializer(str),
    WithJsonSchema({"type": "string", "maxLength": 32, "x-kubernetes-validations": [_RULE]}),
]
