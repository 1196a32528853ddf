"""Which changes between two contracts break a client of the first."""

import math
from collections.abc import Iterator, Mapping, Sequence

from modelpact.api.contract import FREE, Role, Tensor
from modelpact.api.deployment import ModelDeployment
from modelpact.api.status import Severity, Violation
from modelpact.contract.catalogue import BREAKING_CHANGE
from modelpact.contract.terms import Axis, Terms, is_free, spell

COMPATIBILITY = "Compatibility"


def breaking_changes(old: Terms, new: Terms) -> Iterator[Violation]:
    yield from _inputs(old, new)
    yield from _outputs(old, new)
    if lost := [encoding for encoding in old.encodings if encoding not in new.encodings]:
        yield _breaks(f"{', '.join(lost)} can no longer be used", field="spec.contract.encodings")
    before, after = old.contract.max_elements, new.contract.max_elements
    if after and after < (before or math.inf) and after < _most_elements(old):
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
        yield _readdressed("name", old.model_name, new.model_name)
    stated = old.spec.model.version, new.spec.model.version
    before = stated[0] if old_version is None else old_version
    after = stated[1] if new_version is None else new_version
    if before is not None and after is not None:
        if before != after:
            yield _readdressed("version", before, after)
    # Only the files tell what is served with no version stated. With no version folders, it is 1.
    elif (stated[0] or 1) != (stated[1] or 1):
        unknown = "the latest in storage"
        yield _readdressed("version", stated[0] or unknown, stated[1] or unknown, "may")


def _readdressed(what: str, before: object, after: object, verb: str = "will") -> Violation:
    return _breaks(
        f"the model's {what} changes from {before} to {after}, and clients that ask for it {verb} fail",
        field=f"spec.model.{what}",
        expected=before,
        observed=after,
    )


def changes_in_rollout(
    old: Terms, new: Terms, *, declared: bool, answer_shapes: Mapping[str, Sequence[int]]
) -> Iterator[Violation]:
    """A change that someone wrote into the spec is chosen, and a warning. One from a new export is not."""
    if not declared:
        new = filled_in(new, old, answer_shapes)
        exported = breaking_changes(Terms(old.contract, None), Terms(new.contract, None))
        yield from (change.replace(fix=BREAKING_CHANGE.fix, field=None) for change in exported)
    yield from (change.replace(severity=Severity.WARNING) for change in breaking_changes(old, new))


def filled_in(new: Terms, old: Terms, answer_shapes: Mapping[str, Sequence[int]]) -> Terms:
    """A file says little of its outputs, and silence is no change. A size seen in an answer may be."""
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
    dimensions = [each for each in old.contract.dimensions if each.name not in sent]
    contract = new.contract.replace(outputs=list(map(filled, new.outputs)), dimensions=dimensions)
    return Terms(contract, new.batching)


def _breaks(
    message: str,
    tensor: str | None = None,
    field: str | None = None,
    expected: object = None,
    observed: object = None,
) -> Violation:
    fix = "update the clients first, or serve the new model under another name"
    return BREAKING_CHANGE.at(
        message, tensor=tensor, field=field, expected=expected, observed=observed, fix=fix
    )


def _inputs(old: Terms, new: Terms) -> Iterator[Violation]:
    before = {tensor.name: tensor for tensor in old.inputs}
    after = {tensor.name: tensor for tensor in new.inputs}
    for name, was in before.items():
        if name not in after:
            yield _breaks(f"the input {name} is gone, and Triton refuses a request that holds it", name)
        elif was.optional and not after[name].optional:
            yield _breaks(f"the input {name} is no longer optional", name)
        else:
            yield from _form(old, was, new, after[name], is_input=True)
    for name, now in after.items():
        if name not in before and not now.optional:
            yield _breaks(f"the new input {name} is required", name)
    yield from _new_ties(old, new)


def _outputs(old: Terms, new: Terms) -> Iterator[Violation]:
    after = {tensor.name: tensor for tensor in new.outputs}
    for was in old.outputs:
        name, now = was.name, after.get(was.name)
        if now is None:
            yield _breaks(f"the output {name} is gone", name, expected=name, observed=", ".join(after))
        elif now.optional and not was.optional:
            yield _breaks(f"the output {name} may now be absent", name)
        elif changes := list(_form(old, was, new, now, is_input=False)):
            yield from changes
        elif was.labels and was.labels != (now.labels or [])[: len(was.labels)]:
            yield _breaks(f"the classes of {name} change their names or their order", name)


def _form(old: Terms, was: Tensor, new: Terms, now: Tensor, *, is_input: bool) -> Iterator[Violation]:
    """An input must take all that it took, and an output give only what it gave."""
    name, before, after = was.name, old.wire_shape(was), new.wire_shape(now)
    if was.dtype != now.dtype:
        yield _breaks(f"{name} changes from {was.dtype} to {now.dtype}", name, None, was.dtype, now.dtype)
        return
    reshaped = _breaks(
        f"{name} changes from {spell(before)} to {spell(after)}", name, None, spell(before), spell(after)
    )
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
            yield _breaks(bounds, name) if one == other else reshaped
            return
    narrow, wide = (_range(was), _range(now)) if is_input else (_range(now), _range(was))
    if narrow[0] < wide[0] or narrow[1] > wide[1]:
        spans = [f"{low:g} to {high:g}" for low, high in (_range(was), _range(now))]
        yield _breaks(f"the values of {name} were {spans[0]}, and are now {spans[1]}", name, None, *spans)


def _is_sent(terms: Terms, axis: Axis) -> bool:
    return isinstance(axis, str) and any(axis in tensor.shape for tensor in terms.inputs)


def _within(terms: Terms, axis: Axis, other_terms: Terms, other: Axis) -> bool:
    """Whether every size of the first axis is a size of the second."""
    least, greatest = terms.extremes(axis)
    if least is not None and least == greatest:
        return other_terms.allows(other, least)
    step, theirs = terms.bounds(axis).multiple_of, other_terms.bounds(other)
    low, high = other_terms.extremes(other)
    return (
        step % theirs.multiple_of == 0
        and (step if least is None else least) >= (low or 0)
        and (greatest or math.inf) <= (high or math.inf)
    )


def _new_ties(old: Terms, new: Terms) -> Iterator[Violation]:
    """Axes that a client could size apart, and that now share a name."""
    before = {tensor.name: tensor.shape for tensor in old.inputs}
    first: dict[str, tuple[str, Axis]] = {}
    for tensor in new.inputs:
        for was, axis in zip(before.get(tensor.name, ()), tensor.shape, strict=False):
            if isinstance(axis, str) and isinstance(was, str):
                name, other = first.setdefault(axis, (tensor.name, was))
                if other != was:
                    yield _breaks(f"{was} in {tensor.name} must now equal {other} in {name}", tensor.name)


def _range(tensor: Tensor) -> tuple[float, float]:
    values = tensor.values
    if values is None:
        return -math.inf, math.inf
    if values.role is Role.MASK:
        return 0, 1
    return -math.inf if values.min is None else values.min, math.inf if values.max is None else values.max


def _most_elements(terms: Terms) -> float:
    return max(math.prod(terms.extremes(axis)[1] or math.inf for axis in each.shape) for each in terms.inputs)
