"""Check the files against `spec.model.digest`."""

from modelpact.api.deployment import Model
from modelpact.contract.catalogue import DIGEST_MISMATCH


def check_pin(model: Model, digest: str) -> None:
    """Raise ViolationError if the resource pins another digest than this."""
    if model.digest not in (None, digest):
        raise DIGEST_MISMATCH.error(
            f"the files have the digest {digest}, but the resource pins {model.digest}",
            field="spec.model.digest",
            expected=model.digest,
            observed=digest,
        )
