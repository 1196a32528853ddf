"""What a resource asks for and what the files state, brought together."""

from dataclasses import dataclass

from modelpact.api.contract import Batching, Contract
from modelpact.api.status import Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.inference import infer_terms, served_terms
from modelpact.contract.signature import Signature, Stated, compare
from modelpact.contract.terms import Terms, is_free, spell


@dataclass(frozen=True)
class Agreement:
    terms: Terms | None
    served: Terms | None
    violations: tuple[Violation, ...] = ()
    compared: bool = False


def agree(contract: Contract | None, batching: Batching | None, signature: Signature | None) -> Agreement:
    """A model that cannot batch is served without, so that a waiver or the Warn policy can admit it."""
    if not signature:
        terms = Terms.of(contract, batching) if contract else None
        return Agreement(terms, terms)
    if not contract:
        fixed = _fixed((*signature.inputs, *signature.outputs)) if batching else []
        terms = infer_terms(signature, None if fixed else batching)
        return Agreement(terms, terms, tuple(map(_cannot_batch, fixed)), compared=True)
    terms = Terms.of(contract, batching)
    served = served_terms(terms, signature)
    names = {tensor.name for tensor in (*served.inputs, *served.outputs)}
    if batching and _fixed(
        tuple(each for each in (*signature.inputs, *signature.outputs) if each.name in names)
    ):
        served = served_terms(Terms(terms.contract, None), signature)
    return Agreement(terms, served, tuple(compare(terms, signature, Stage.ARTIFACT)), compared=True)


def _fixed(tensors: tuple[Stated, ...]) -> list[Stated]:
    return [
        each for each in tensors if each.shape is not None and not (each.shape and is_free(each.shape[0]))
    ]


def _cannot_batch(tensor: Stated) -> Violation:
    shape = spell(tensor.shape or ())
    return codes.BATCH_AXIS_FIXED.at(
        f"spec.batching is set, but {tensor.name} is {shape} in the model, with no free first axis",
        tensor=tensor.name,
        field="spec.batching",
        expected="a free first axis",
        observed=shape,
    )
