"""`spec.contract` and `spec.batching`: what a model takes and gives, and the element types of its tensors."""

import re
import sys
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from modelpact.api import scalars
from modelpact.api.schema import AS_SET, KEYED, UNIQUE, Rule, Schema, distinct, ordered

_GREATEST_FLOAT = {
    "FP16": 65504.0,
    "BF16": 3.3895313892515355e38,
    "FP32": 3.4028235e38,
    "FP64": sys.float_info.max,
}
BATCH = "batch"
FREE = -1
MAX_TENSORS = 256
MAX_RANK = 16
MAX_CHOICES = 1024
MAX_TEXT_LENGTH = 2**24
_LONGEST_CHOICE = 1024
_SURROGATE = re.compile(r"[\ud800-\udfff]")
AXIS_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_AXIS = "an axis is a size of 1 or more, -1, or a name of letters, digits and underscores"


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
    meant = scalars.closest_match({"float": "fp32", "int": "int64"}.get(spelling, spelling), list(SPELLINGS))
    hint = f"did you mean {SPELLINGS[meant]}?" if meant else _KNOWN
    raise ValueError(f"{str(value)[:40]} is not a dtype: {hint}")


_RULE = {"rule": f"self.lowerAscii() in {sorted(SPELLINGS)}", "message": f"unknown dtype: {_KNOWN}"}
SpelledDType = Annotated[
    DType,
    PlainValidator(parse_dtype),
    PlainSerializer(str),
    WithJsonSchema({"type": "string", "maxLength": 32, "x-kubernetes-validations": [_RULE]}),
]


def _axis(value: Any) -> int | str:
    if isinstance(value, bool):
        raise ValueError(scalars.QUOTE_IT)
    if isinstance(value, int) and (1 <= value <= scalars.INT32_MAX or value == FREE):
        return value
    if isinstance(value, str) and len(value) <= 64 and re.fullmatch(AXIS_NAME, value):
        return value
    raise ValueError(_AXIS)


_AXIS_SCHEMA = {
    "x-kubernetes-int-or-string": True,
    "pattern": f"^{AXIS_NAME}$",
    "maxLength": 64,
    "minimum": FREE,
    "maximum": scalars.INT32_MAX,
    # Kubernetes 1.30 cannot bound the cost of comparing types, and would refuse the CRD.
    "x-kubernetes-validations": [{"rule": "self != 0", "message": _AXIS}],
}
Axis = Annotated[int | str, PlainValidator(_axis), WithJsonSchema(_AXIS_SCHEMA)]
AxisName = Annotated[str, *scalars.matching(AXIS_NAME, "a name of letters, digits and underscores", 64)]


def _term(value: Any) -> int | str:
    if value == FREE:
        raise ValueError("a sum holds names and sizes, and -1 is neither: name that axis")
    return _axis(value)


_TERM_SCHEMA = {key: _AXIS_SCHEMA[key] for key in _AXIS_SCHEMA if key != "x-kubernetes-validations"}
Term = Annotated[int | str, PlainValidator(_term), WithJsonSchema(_TERM_SCHEMA | {"minimum": 1})]


class Encoding(StrEnum):
    """How a request carries its tensors."""

    GRPC_RAW = "GrpcRaw"
    GRPC_TYPED = "GrpcTyped"
    HTTP_JSON = "HttpJson"
    HTTP_BINARY = "HttpBinary"

    @property
    def is_grpc(self) -> bool:
        return self.startswith("Grpc")

    @property
    def is_binary(self) -> bool:
        return self in (Encoding.GRPC_RAW, Encoding.HTTP_BINARY)


class Role(StrEnum):
    """What the elements of a tensor mean."""

    MASK = "Mask"
    PADDING = "Padding"
    LENGTH = "Length"
    PROBABILITIES = "Probabilities"
    UNIT_VECTOR = "UnitVector"
    IMAGE = "Image"


def _choice(value: object) -> str | int | float:
    if isinstance(value, bool):
        raise ValueError(f"{scalars.QUOTE_IT}, or write 0 or 1 for BOOL")
    if isinstance(value, str):
        if len(value) > _LONGEST_CHOICE or _SURROGATE.search(value):
            raise ValueError(f"must be at most {_LONGEST_CHOICE} characters of Unicode text")
    elif not isinstance(value, int | float) or not abs(value) <= sys.float_info.max:
        raise ValueError("must be text or a finite number")
    return value


# A CRD has no type for "text or a number", so only `lint` and the operator check an entry.
Choice = Annotated[
    str | int | float, PlainValidator(_choice), WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})
]
Choices = Annotated[list[Choice], Field(min_length=1, max_length=MAX_CHOICES), AfterValidator(distinct)]
TextLength = Annotated[scalars.Natural, Field(le=MAX_TEXT_LENGTH)]


class Values(Schema):
    """The values that a tensor may hold."""

    rules = (
        ordered("min", "max"),
        ordered("min_length", "max_length"),
        Rule(
            "a role sets the range, so leave out min and max; only Length takes a min",
            "!has(self.role) || !(has(self.max) || (has(self.min) && self.role != 'Length'))",
            lambda self: (
                not self.role or (self.max is None and (self.min is None or self.role is Role.LENGTH))
            ),
        ),
        Rule(
            "the role Length needs an axis, and nothing else takes one",
            "has(self.axis) == (has(self.role) && self.role == 'Length')",
            lambda self: (self.axis is not None) == (self.role is Role.LENGTH),
            field="axis",
        ),
        Rule(
            "oneOf lists every value, so leave out the other fields",
            None,  # CEL cannot see a list whose entries have no type.
            lambda self: self.one_of is None or not (self.bounds_numbers or self.bounds_text),
        ),
        Rule(
            "minLength and maxLength are for text, and min, max and role are for numbers",
            "!(has(self.minLength) || has(self.maxLength)) || "
            "!(has(self.min) || has(self.max) || has(self.role))",
            lambda self: not (self.bounds_numbers and self.bounds_text),
        ),
    )

    min: scalars.Number | None = Field(None, description="The least value of an element.")
    max: scalars.Number | None = Field(None, description="The greatest value of an element.")
    role: Role | None = Field(
        None,
        description="Mask: each element is 0 or 1, and no row is all 0. Padding: a Mask whose zeros mark "
        "padding, which changes no answer. Length: how many positions of `axis` are not padding. "
        "Probabilities: the last axis is not negative, and adds up to 1. UnitVector: the last axis has a "
        "Euclidean length of 1. Image: each BYTES element is an image file, which HttpJson carries in "
        "base64.",
    )
    axis: AxisName | None = Field(None, description="The named axis whose positions a Length counts.")
    one_of: Choices | None = Field(
        None,
        description="Every value that an element may have: texts for BYTES, and otherwise numbers. "
        "With it, leave out the other fields.",
    )
    min_length: TextLength | None = Field(None, description="The fewest characters in a BYTES element.")
    max_length: TextLength | None = Field(None, description="The most characters in a BYTES element.")

    @property
    def bounds_numbers(self) -> bool:
        return (self.min, self.max, self.role) != (None, None, None)

    @property
    def bounds_text(self) -> bool:
        return (self.min_length, self.max_length) != (None, None)


class Tensor(Schema):
    """An input or an output of a contract."""

    name: scalars.NameOrNumber = Field(description="The tensor's name on the wire.")
    dtype: SpelledDType = Field(
        description="The element type, as Triton (INT64, TYPE_STRING), NumPy (float32) or PyTorch "
        "(torch.long) spells it, in any letter case."
    )
    shape: list[Axis] = Field(
        max_length=MAX_RANK,
        description="The whole shape, as a client sends it. The batch axis is named batch. Another name, or "
        "-1, is a free axis, and a name used twice is one size.",
    )
    optional: scalars.Flag = Field(False, description="An input may be left out; an output may be absent.")
    values: Values | None = Field(
        None, description="The values that an input may hold, or that an output must stay within."
    )
    labels: list[scalars.NameOrNumber] | None = Field(
        None, min_length=1, max_length=32768, description="The class names along an output's last axis."
    )


class Dimension(Schema):
    """Bounds on a named axis, and the axes that it is the sum of."""

    rules = (ordered("min", "max"),)

    name: AxisName = Field(description="The name of an axis, as the shapes use it.")
    min: scalars.Natural | None = Field(None, description="The least size.")
    max: scalars.Count | None = Field(None, description="The greatest size.")
    multiple_of: scalars.Count = Field(1, description="Every size is a multiple of this.")
    sum: list[Term] | None = Field(
        None,
        min_length=2,
        max_length=8,
        description="The size is the sum of these: names of axes that are not sums, and fixed sizes.",
    )


Tensors = Annotated[list[Tensor], Field(max_length=MAX_TENSORS), KEYED, UNIQUE]
Encodings = Annotated[list[Encoding], Field(min_length=1, max_length=len(Encoding)), *AS_SET]


class Contract(Schema):
    """`spec.contract`."""

    inputs: Tensors = Field(min_length=1, description="What a client sends.")
    outputs: Tensors = Field(min_length=1, description="What a client receives.")
    dimensions: Annotated[list[Dimension], Field(max_length=64), KEYED, UNIQUE] = Field(
        [], description="Bounds on named axes. Each bound is tried."
    )
    max_elements: scalars.Count | None = Field(
        None, description="A cap on the elements of one input, where the maxima cannot all hold at once."
    )
    encodings: Encodings | None = Field(
        None, description="The encodings that clients use. By default, all that the dtypes allow."
    )


class DynamicBatching(Schema):
    """`spec.batching.dynamic`."""

    max_queue_delay: scalars.Duration = Field(
        "0s", description="How long a request may wait for others to join it."
    )
    preferred_batch_sizes: list[scalars.Count] = Field(
        [], max_length=32, description="Sizes at which a batch leaves without waiting any longer."
    )


class Batching(Schema):
    """`spec.batching`."""

    rules = (
        Rule(
            "a preferred batch size must not be greater than maxBatchSize",
            # The API server cannot bound the cost of a loop over the result of orValue.
            "!has(self.dynamic) || !has(self.dynamic.preferredBatchSizes) || "
            "self.dynamic.preferredBatchSizes.all(n, n <= self.maxBatchSize)",
            lambda self: (
                not self.dynamic or all(n <= self.max_batch_size for n in self.dynamic.preferred_batch_sizes)
            ),
            field="dynamic.preferredBatchSizes",
        ),
    )

    max_batch_size: scalars.Count = Field(description="The most rows in one request, and in one execution.")
    dynamic: DynamicBatching | None = Field(
        None, description="Merge concurrent requests into batches. `{}` turns it on with no delay."
    )
