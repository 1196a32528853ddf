"""Find the changes between two contracts that break a client of the first."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from modelpact.api.contract import FREE, Tensor
from modelpact.api.deployment import ModelDeployment
from modelpact.api.status import Severity, Violation
from modelpact.contract.catalogue import BREAKING_CHANGE
from modelpact.contract.interface import Axis, ModelInterface, format_shape, is_free
from modelpact.contract.values import stated_range

COMPATIBILITY = "Compatibility"
_breaks = partial(
    BREAKING_CHANGE.at, fix="update the clients first, or serve the new model under another name"
)


def breaking_changes(old: ModelInterface, new: ModelInterface) -> Iterator[Violation]:
    """Yield a BreakingChange for each way in which a client of `old` could fail on `new`."""
    yield from _input_changes(old, new)
    yield from _output_changes(old, new)
    if lost := [encoding for encoding in old.encodings if encoding not in new.encodings]:
        yield _breaks(f"{', '.join(lost)} can no longer be used", field="spec.contract.encodings")
    before, after = old.contract.max_elements, new.contract.max_elements
    if after and after < (before or math.inf) and after < _max_elements(old):
        yield _breaks(f"an input may now hold only {after} elements", field="spec.contract.maxElements")


def addressing_changes(
    old: ModelDeployment,
    new: ModelDeployment,
    old_version: int | None = None,
    new_version: int | None = None,
) -> Iterator[Violation]:
    """Report a change of the name or the version that clients ask for.

    `old_version` and `new_version` are the numbers that are served, where they are known.
    """
    if old.model_name != new.model_name:
        yield _address_change("name", old.model_name, new.model_name)
    stated = old.spec.model.version, new.spec.model.version
    before = stated[0] if old_version is None else old_version
    after = stated[1] if new_version is None else new_version
    if before is not None and after is not None:
        if before != after:
            yield _address_change("version", before, after)
    # Only the files tell what is served with no version stated. With no version folders, it is 1.
    elif (stated[0] or 1) != (stated[1] or 1):
        unknown = "the latest in storage"
        yield _address_change("version", stated[0] or unknown, stated[1] or unknown, "may")


def _address_change(what: str, before: object, after: object, verb: str = "will") -> Violation:
    message = f"the model's {what} changes from {before} to {after}, and clients that ask for it {verb} fail"
    return _breaks(message, field=f"spec.model.{what}", expected=before, observed=after)


def changes_in_rollout(
    old: ModelInterface, new: ModelInterface, *, declared: bool, answer_shapes: Mapping[str, Sequence[int]]
) -> Iterator[Violation]:
    """Yield the breaking changes of a new revision.

    A change that someone wrote into the spec is intended, and a warning. One from a new export is an Error.
    """
    if not declared:
        new = fill_in_outputs(new, old, answer_shapes)
        exported = breaking_changes(ModelInterface(old.contract, None), ModelInterface(new.contract, None))
        yield from (change.replace(fix=BREAKING_CHANGE.fix, field=None) for change in exported)
    yield from (change.replace(severity=Severity.WARNING) for change in breaking_changes(old, new))


def fill_in_outputs(
    new: ModelInterface, old: ModelInterface, answer_shapes: Mapping[str, Sequence[int]]
) -> ModelInterface:
    """Complete an inferred contract from the old one, since what a file does not state has not changed.

    A size that was seen in an answer is taken as seen, and may have.
    """
    before = {tensor.name: tensor for tensor in old.outputs}

    def filled(now: Tensor) -> Tensor:
        was = before.get(now.name)
        if was is None or len(was.shape) != len(now.shape):
            return now
        seen = answer_shapes.get(now.name, was.shape)
        # Where the file is silent, a size that was free stays free, and one that was fixed is as it is seen.
        implied = [
            earlier if is_free(earlier) else size
            for earlier, size in zip(was.shape, [*seen, *was.shape], strict=False)
        ]
        shape = [other if axis == FREE else axis for axis, other in zip(now.shape, implied, strict=True)]
        return now.replace(shape=shape, values=was.values, labels=now.labels or was.labels)

    sent = {axis for tensor in new.inputs for axis in tensor.shape}
    dimensions = [dimension for dimension in old.contract.dimensions if dimension.name not in sent]
    contract = new.contract.replace(outputs=list(map(filled, new.outputs)), dimensions=dimensions)
    return ModelInterface(contract, new.batching)


def _input_changes(old: ModelInterface, new: ModelInterface) -> Iterator[Violation]:
    before = {tensor.name: tensor for tensor in old.inputs}
    after = {tensor.name: tensor for tensor in new.inputs}
    for name, was in before.items():
        if name not in after:
            yield _breaks(
                f"the input {name} is gone, and Triton refuses a request that holds it", tensor=name
            )
        elif was.optional and not after[name].optional:
            yield _breaks(f"the input {name} is no longer optional", tensor=name)
        else:
            yield from _tensor_changes(old, was, new, after[name], is_input=True)
    for name, now in after.items():
        if name not in before and not now.optional:
            yield _breaks(f"the new input {name} is required", tensor=name)
    yield from _newly_shared_axes(old, new)


def _output_changes(old: ModelInterface, new: ModelInterface) -> Iterator[Violation]:
    after = {tensor.name: tensor for tensor in new.outputs}
    for was in old.outputs:
        name, now = was.name, after.get(was.name)
        if now is None:
            yield _breaks(f"the output {name} is gone", tensor=name, expected=name, observed=", ".join(after))
        elif now.optional and not was.optional:
            yield _breaks(f"the output {name} may now be absent", tensor=name)
        elif changes := list(_tensor_changes(old, was, new, now, is_input=False)):
            yield from changes
        elif was.labels and was.labels != (now.labels or [])[: len(was.labels)]:
            yield _breaks(f"the classes of {name} change their names or their order", tensor=name)


def _tensor_changes(
    old: ModelInterface, was: Tensor, new: ModelInterface, now: Tensor, *, is_input: bool
) -> Iterator[Violation]:
    """Compare two versions of a tensor: an input must take all it took, an output give only what it gave."""
    name, before, after = was.name, old.wire_shape(was), new.wire_shape(now)
    if was.dtype != now.dtype:
        yield _changed(name, was.dtype, now.dtype)
        return
    reshaped = _changed(name, format_shape(before), format_shape(after))
    if len(before) != len(after):
        yield reshaped
        return
    for one, other in zip(before, after, strict=True):
        if is_input:
            kept = _within(old, one, new, other)
        else:
            # Where the request settled the size before, the client gets what it always got.
            kept = (_is_sent(old, one) and isinstance(other, str)) or _within(new, other, old, one)
        if not kept:
            bounds = f"{other} in {name} was {old.describe(one)}, and is now {new.describe(other)}"
            yield _breaks(bounds, tensor=name) if one == other else reshaped
            return
    narrow, wide = (_range(was), _range(now)) if is_input else (_range(now), _range(was))
    if narrow[0] < wide[0] or narrow[1] > wide[1]:
        spans = [f"{low:g} to {high:g}" for low, high in (_range(was), _range(now))]
        message = f"the values of {name} were {spans[0]}, and are now {spans[1]}"
        yield _breaks(message, tensor=name, expected=spans[0], observed=spans[1])


def _changed(name: str, before: str, after: str) -> Violation:
    return _breaks(f"{name} changes from {before} to {after}", tensor=name, expected=before, observed=after)


def _is_sent(interface: ModelInterface, axis: Axis) -> bool:
    return isinstance(axis, str) and any(axis in tensor.shape for tensor in interface.inputs)


def _within(interface: ModelInterface, axis: Axis, other_interface: ModelInterface, other: Axis) -> bool:
    """Whether every size of the first axis is a size of the second."""
    least, greatest = interface.extremes(axis)
    if least is not None and least == greatest:
        return other_interface.allows(other, least)
    step, theirs = interface.bounds(axis).multiple_of, other_interface.bounds(other)
    low, high = other_interface.extremes(other)
    return (
        step % theirs.multiple_of == 0
        and (step if least is None else least) >= (low or 0)
        and (greatest or math.inf) <= (high or math.inf)
    )


def _newly_shared_axes(old: ModelInterface, new: ModelInterface) -> Iterator[Violation]:
    """Find axes that a client could size apart, and that now share a name."""
    before = {tensor.name: tensor.shape for tensor in old.inputs}
    first: dict[str, tuple[str, Axis]] = {}
    for tensor in new.inputs:
        for was, axis in zip(before.get(tensor.name, ()), tensor.shape, strict=False):
            if isinstance(axis, str) and isinstance(was, str):
                name, other = first.setdefault(axis, (tensor.name, was))
                if other != was:
                    yield _breaks(
                        f"{was} in {tensor.name} must now equal {other} in {name}", tensor=tensor.name
                    )


def _range(tensor: Tensor) -> tuple[float, float]:
    least, greatest = stated_range(tensor)
    return -math.inf if least is None else least, math.inf if greatest is None else greatest


def _max_elements(interface: ModelInterface) -> float:
    shapes = (tensor.shape for tensor in interface.inputs)
    return max(math.prod(interface.extremes(axis)[1] or math.inf for axis in shape) for shape in shapes)
