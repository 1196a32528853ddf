"""A contract and its batching, read together: the shapes as they travel, and the sizes they allow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from modelpact.api.contract import BATCH, FREE, Batching, Contract, Dimension, Encoding, Tensor
from modelpact.api.scalars import seconds
from modelpact.api.status import WireSignature, WireTensor

Axis = int | str
Shape = Sequence[Axis]


def is_free(axis: Axis) -> bool:
    return isinstance(axis, str) or axis == FREE


def sizes(shape: Shape) -> list[int]:
    """The shape as Triton writes it, with -1 for every free axis."""
    return [FREE if isinstance(axis, str) else axis for axis in shape]


def spell(shape: Shape) -> str:
    return f"[{', '.join(map(str, shape))}]"


def travelling(shape: Shape, batched: bool) -> list[Axis]:
    """Triton wants one axis besides the batch, so [batch] travels as [batch, 1] and a scalar as [1]."""
    return [*shape, 1] if len(shape) <= batched else list(shape)


def carries(encoding: Encoding, tensor: Tensor, *, is_input: bool) -> bool:
    if encoding.is_binary or tensor.dtype.contents_field:
        return True
    return encoding.is_grpc and not is_input  # Triton's gRPC answers are always raw.


@dataclass(frozen=True)
class Terms:
    contract: Contract
    batching: Batching | None

    @classmethod
    def of(cls, contract: Contract, batching: Batching | None) -> Self:
        """With batching on, a leading -1 is the batch axis, and is given its name here."""

        def named(tensors: list[Tensor]) -> list[Tensor]:
            return [
                each.replace(shape=[BATCH, *each.shape[1:]])
                if batching and each.shape[:1] == [FREE]
                else each
                for each in tensors
            ]

        return cls(contract.replace(inputs=named(contract.inputs), outputs=named(contract.outputs)), batching)

    @property
    def inputs(self) -> list[Tensor]:
        return self.contract.inputs

    @property
    def outputs(self) -> list[Tensor]:
        return self.contract.outputs

    @property
    def max_batch(self) -> int:
        """Triton's max_batch_size: 0 where there is no batching."""
        return self.batching.max_batch_size if self.batching else 0

    @property
    def queue_delay(self) -> float:
        dynamic = self.batching and self.batching.dynamic
        return seconds(dynamic.max_queue_delay) if dynamic else 0.0

    @property
    def encodings(self) -> list[Encoding]:
        """The declared encodings that can work, or all that can."""
        return [
            encoding
            for encoding in self.contract.encodings or Encoding
            if all(carries(encoding, tensor, is_input=True) for tensor in self.inputs)
            and all(carries(encoding, tensor, is_input=False) for tensor in self.outputs)
        ]

    def wire_shape(self, tensor: Tensor) -> list[Axis]:
        return travelling(tensor.shape, self.batching is not None)

    def bounds(self, axis: Axis) -> Dimension:
        """The sizes that an axis allows. A bound of None is one on which the contract is silent."""
        if isinstance(axis, int):
            size = None if axis == FREE else axis
            return Dimension.model_construct(name=str(axis), min=size, max=size)
        stated = next((each for each in self.contract.dimensions if each.name == axis), None)
        if axis == BATCH and self.batching:
            return Dimension.model_construct(name=BATCH, min=1, max=self.max_batch)
        return stated or Dimension.model_construct(name=axis)

    def allows(self, axis: Axis, size: int) -> bool:
        bounds = self.bounds(axis)
        return (bounds.min or 0) <= size <= (bounds.max or size) and size % bounds.multiple_of == 0

    def extremes(self, axis: Axis) -> tuple[int | None, int | None]:
        """The least and the greatest size that can be sent, where the contract states them."""
        bounds = self.bounds(axis)
        step = bounds.multiple_of
        least = None if bounds.min is None else -(-bounds.min // step) * step
        return least, None if bounds.max is None else bounds.max // step * step

    def describe(self, axis: Axis) -> str:
        bounds = self.bounds(axis)
        if bounds.min is not None and bounds.min == bounds.max:
            return str(bounds.min)
        limits = [
            f"{words} {value}"
            for words, value in (("at least", bounds.min), ("at most", bounds.max))
            if value is not None
        ]
        if bounds.multiple_of > 1:
            limits.append(f"a multiple of {bounds.multiple_of}")
        return " and ".join(limits) or "any size"

    def wire_signature(self) -> WireSignature:
        def wire(tensor: Tensor, contents_field: str | None) -> WireTensor:
            return WireTensor(
                name=tensor.name,
                dtype=str(tensor.dtype),
                shape=sizes(self.wire_shape(tensor)),
                optional=tensor.optional or None,
                contents_field=contents_field,
            )

        return WireSignature(
            inputs=[wire(tensor, tensor.dtype.contents_field) for tensor in self.inputs],
            outputs=[wire(tensor, None) for tensor in self.outputs],
        )
