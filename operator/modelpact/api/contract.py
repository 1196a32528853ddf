"""`spec.contract` and `spec.batching`: what a model takes and gives."""

import re
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from modelpact.api.dtypes import SpelledDType
from modelpact.api.scalars import (
    INT32_MAX,
    QUOTE_IT,
    Count,
    Duration,
    Flag,
    NameOrNumber,
    Natural,
    Number,
    matching,
)
from modelpact.api.schema import KEYED, UNIQUE, Keywords, Rule, Schema, ordered

BATCH = "batch"
FREE = -1
MAX_TENSORS = 256
MAX_RANK = 16
AXIS_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_AXIS = "an axis is a size of 1 or more, -1, or a name of letters, digits and underscores"


def _axis(value: Any) -> int | str:
    if isinstance(value, bool):
        raise ValueError(QUOTE_IT)
    if isinstance(value, int) and (1 <= value <= INT32_MAX or value == FREE):
        return value
    if isinstance(value, str) and len(value) <= 64 and re.fullmatch(AXIS_NAME, value):
        return value
    raise ValueError(_AXIS)


def _distinct(items: list[Any]) -> list[Any]:
    if len(set(items)) < len(items):
        raise ValueError("lists an entry twice")
    return items


_AXIS_SCHEMA = {
    "x-kubernetes-int-or-string": True,
    "pattern": f"^{AXIS_NAME}$",
    "maxLength": 64,
    "minimum": FREE,
    "maximum": INT32_MAX,
    # Kubernetes 1.30 cannot bound the cost of comparing types, and would refuse the CRD.
    "x-kubernetes-validations": [{"rule": "self != 0", "message": _AXIS}],
}
Axis = Annotated[int | str, PlainValidator(_axis), WithJsonSchema(_AXIS_SCHEMA)]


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


class Values(Schema):
    """The values that a tensor may hold."""

    rules = (
        ordered("min", "max"),
        Rule(
            "a role sets the range, so leave out min and max",
            "!has(self.role) || !(has(self.min) || has(self.max))",
            lambda self: self.role is None or (self.min is None and self.max is None),
        ),
    )

    min: Number | None = Field(None, description="The least value of an element.")
    max: Number | None = Field(None, description="The greatest value of an element.")
    role: Role | None = Field(None, description="Mask: each element is 0 or 1, and no row is all 0.")


class Tensor(Schema):
    """An input or an output of a contract."""

    name: NameOrNumber = Field(description="The tensor's name on the wire.")
    dtype: SpelledDType = Field(
        description="The element type, as Triton (INT64, TYPE_STRING), NumPy (float32) or PyTorch "
        "(torch.long) spells it, in any letter case."
    )
    shape: list[Axis] = Field(
        max_length=MAX_RANK,
        description="The whole shape, as a client sends it. The batch axis is named batch. Another name, or "
        "-1, is a free axis, and a name used twice is one size.",
    )
    optional: Flag = Field(False, description="An input may be left out; an output may be absent.")
    values: Values | None = Field(
        None, description="The values that an input may hold, or that an output must stay within."
    )
    labels: list[NameOrNumber] | None = Field(
        None, min_length=1, max_length=32768, description="The class names along an output's last axis."
    )


class Dimension(Schema):
    """Bounds on a named axis."""

    rules = (ordered("min", "max"),)

    name: Annotated[str, *matching(AXIS_NAME, "a name of letters, digits and underscores", 64)] = Field(
        description="The name of an axis, as the shapes use it."
    )
    min: Natural | None = Field(None, description="The least size.")
    max: Count | None = Field(None, description="The greatest size.")
    multiple_of: Count = Field(1, description="Every size is a multiple of this.")


Tensors = Annotated[list[Tensor], Field(max_length=MAX_TENSORS), KEYED, UNIQUE]
_AS_SET = Keywords({"x-kubernetes-list-type": "set"}), AfterValidator(_distinct)
Encodings = Annotated[list[Encoding], Field(min_length=1, max_length=len(Encoding)), *_AS_SET]


class Contract(Schema):
    """`spec.contract`."""

    inputs: Tensors = Field(min_length=1, description="What a client sends.")
    outputs: Tensors = Field(min_length=1, description="What a client receives.")
    dimensions: Annotated[list[Dimension], Field(max_length=64), KEYED, UNIQUE] = Field(
        [], description="Bounds on named axes. Each bound is tried."
    )
    max_elements: Count | None = Field(
        None, description="A cap on the elements of one input, where the maxima cannot all hold at once."
    )
    encodings: Encodings | None = Field(
        None, description="The encodings that clients use. By default, all that the dtypes allow."
    )


class DynamicBatching(Schema):
    """`spec.batching.dynamic`."""

    max_queue_delay: Duration = Field("0s", description="How long a request may wait for others to join it.")
    preferred_batch_sizes: list[Count] = Field(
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

    max_batch_size: Count = Field(description="The most rows in one request, and in one execution.")
    dynamic: DynamicBatching | None = Field(
        None, description="Merge concurrent requests into batches. `{}` turns it on with no delay."
    )
