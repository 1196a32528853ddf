"""Errors of a model that was pickled in another environment than the server's."""

from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import Code
from modelpact.contract.symptoms.symptom import Symptom


def saved_with_other_version(code: Code) -> Symptom:
    """Build the symptom of the words that a runner puts before an error, from a load or from a request."""
    return Symptom(
        code,
        r"the model was saved with (?P<library>[-\w]{1,40}) (?P<expected>[\w.+]{1,40}), but the server has "
        r"(?P=library) (?P<observed>[\w.+]{1,40}): (?P<why>[^\n]{0,400})",
        "the model was saved with {library} {expected}, but the server has {library} {observed}, where it "
        "fails with {why}",
        "put {library}=={expected} in spec.model.requirements, if it has a wheel for Triton's Python; or fit "
        "and save the model again with {library} {observed}",
    )


UNPICKLING = (
    saved_with_other_version(codes.LOAD_FAILED),
    Symptom(
        codes.LOAD_FAILED,
        r"holds code that was compiled by another Python than the server's (?P<observed>[\d.]{1,8})",
        "the pickle holds functions or classes that another Python compiled, and the server has Python "
        "{observed}",
        "save the model again on Python {observed}; or move that code to a module, import it from there "
        "before you fit and save, and put the module beside the model",
    ),
)
