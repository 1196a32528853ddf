"""Every check of a spec that needs neither the model nor a server."""

from collections.abc import Iterator

from modelpact.api.deployment import Spec
from modelpact.api.status import Violation
from modelpact.contract.catalogue import Refusal
from modelpact.contract.consistency import check_terms, check_verification
from modelpact.contract.findings import Finding
from modelpact.contract.terms import Terms
from modelpact.render.mesh.review import review_mesh

SPEC = "Spec"


def declared_terms(spec: Spec) -> Terms | None:
    return Terms.of(spec.contract, spec.batching) if spec.contract else None


def review_spec(spec: Spec, inferred: Terms | None = None) -> Finding:
    terms = declared_terms(spec) or inferred
    violations = [
        *(check_terms(terms) if terms else ()),
        *check_verification(spec.verification),
        *_config(spec),
        *review_mesh(spec),
    ]
    return Finding.of(SPEC, violations, "its fields agree with each other")


def _config(spec: Spec) -> Iterator[Violation]:
    if spec.model.config:
        from modelpact.render.config import (
            extra_config,
        )  # This loads protobuf, and most specs have no config.

        try:
            extra_config(spec)
        except Refusal as refusal:
            yield refusal.violation
