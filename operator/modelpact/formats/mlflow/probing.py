"""Decide how an MLflow model is to be probed, and what `init` says of its tensors."""

from collections.abc import Iterator

from modelpact.api.contract import FREE, Batching, DType
from modelpact.api.verification import Verification
from modelpact.formats.folders import list_names
from modelpact.formats.mlflow.flavors import FlavorFacts
from modelpact.formats.mlflow.interface import Interface, categories_of, default_values
from modelpact.formats.mlflow.samples import Row, to_samples
from modelpact.formats.mlflow.schema import Content, Field, Form

# A sample that `init` writes must still fit if a small maxBatchSize is added.
SAMPLE_ROWS = 4
_ENCODED = {Content.DATETIME: "a time such as 2024-01-31T12:00:00", Content.JSON: "JSON text"}


def suggest_verification(
    interface: Interface, facts: FlavorFacts, rows: list[Row], batching: Batching | None, *, is_example: bool
) -> Verification | None:
    """Suggest samples, and that only those are sent if a sound model may refuse the probes' own values.

    Rows that are not from the example are no better than those values, unless these are sure to fail.
    """
    fields = interface.inputs.fields
    if not rows or any(field.shape[:1] not in ((FREE,), (1,)) for field in fields):
        return None
    is_refused = any(_refuses_some(field, interface, facts) for field in fields) or any(
        param.dtype is not DType.BOOL and not (interface.outputs and default_values(param))
        for param in interface.params
    )
    if not (is_example or is_refused):
        return None
    is_doubtful = any(_may_refuse_some(field, interface, facts) for field in fields)
    # Without batching, a sample is compared only with another whole one of its shape.
    rows_each = min(SAMPLE_ROWS, batching.max_batch_size if batching else SAMPLE_ROWS, len(rows) // 2 or 1)
    name = "input-example" if is_example else "made-up"
    samples = to_samples(rows, interface.inputs, name, rows_each if interface.takes_rows else 1)
    return Verification(samples=samples, synthetic=not (is_refused or is_doubtful))


def _refuses_some(field: Field, interface: Interface, facts: FlavorFacts) -> bool:
    """Whether an input takes only some values, and no contract that is inferred lists them."""
    is_restricted = (
        any(key in facts.restricted for key in field.keys) if field.keys else bool(facts.restricted)
    )
    # With no outputs in the files, the contract is inferred from Triton's config, which has no values.
    is_listed = bool(interface.outputs and categories_of(field, facts))
    return field.content in _ENCODED or (is_restricted and not is_listed)


def _may_refuse_some(field: Field, interface: Interface, facts: FlavorFacts) -> bool:
    """Whether an input may take only some values, as text, a column's integers and lists often do."""
    is_code = field.dtype.is_integer and interface.inputs.form is Form.COLUMNS
    return field.is_array or (not facts.is_complete and (is_code or field.dtype is DType.BYTES))


def comments_on(interface: Interface) -> Iterator[str]:
    """Say what a contract's tensors do not."""
    outputs = interface.outputs.fields if interface.outputs else ()
    fields = (*interface.inputs.fields, *interface.params, *outputs)
    if interface.guessed_from:
        yield f"The model has no signature, so its inputs are those that {interface.guessed_from} suggests."
    if not outputs:
        yield "Its files do not state its outputs, so they are learnt from one prediction."
    for content, what in _ENCODED.items():
        if names := [field.name for field in fields if field.content is content]:
            yield f"Each element of {list_names(names)} is {what}."
    for field in (field for field in fields if len(field.keys) > 1):
        yield f"{field.name} holds these columns, in order: {list_names(list(map(str, field.keys)))}."
    if interface.params:
        yield "A param that is left out has its default. To have other values tried, add them to its `oneOf`."
