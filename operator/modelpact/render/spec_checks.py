"""Every check of a spec that needs neither the model nor a server."""

from collections.abc import Iterator

from modelpact.api.deployment import Spec
from modelpact.api.pool import PoolSpec
from modelpact.api.status import Violation
from modelpact.contract.catalogue import INVALID_SPEC, ViolationError
from modelpact.contract.consistency import check_interface, check_verification, check_waived_tensors
from modelpact.contract.findings import Finding
from modelpact.contract.interface import ModelInterface
from modelpact.render.credentials import credentials_in_pod, credentials_in_spec
from modelpact.render.quantities import amounts_in_pod, amounts_in_spec, unlikely_size

SPEC = "Spec"


def declared_interface(spec: Spec) -> ModelInterface | None:
    """Return the contract with its batching, if the spec declares one."""
    return ModelInterface.of(spec.contract, spec.batching) if spec.contract else None


def check_spec(spec: Spec, inferred: ModelInterface | None = None) -> Finding:
    """Run the Spec check. `inferred` stands in for a contract that the spec leaves out."""
    interface = declared_interface(spec) or inferred
    violations = [
        *(check_interface(interface) if interface else ()),
        *check_verification(spec.verification),
        *(check_waived_tensors(interface, spec) if interface else ()),
        *_config(spec),
        *_mesh(spec),
        *credentials_in_spec(spec),
        *amounts_in_spec(spec),
    ]
    return Finding.of(SPEC, violations, "its fields agree with each other")


def check_pool_spec(pool: PoolSpec) -> Finding:
    """Run the Spec check of a ModelPool."""
    violations = [
        *credentials_in_pod(pool.pod, "spec.pod"),
        *amounts_in_pod(pool, "spec"),
        *unlikely_size(pool.memory, "spec.memory"),
    ]
    return Finding.of(SPEC, violations, "its fields are valid")


def membership_violation(spec: Spec, pool: PoolSpec) -> Violation | None:
    """Report storage that a member needs and its pool does not list.

    A pod cannot mount more without a restart.
    """
    secret = spec.model.secret_ref and spec.model.secret_ref.name
    for kind, name, field, listed, where in (
        ("Secret", secret, "spec.model.secretRef", pool.secret_refs, "secretRefs"),
        ("claim", spec.model.claim, "spec.model.uri", pool.claim_refs, "claimRefs"),
    ):
        if name and name not in (reference.name for reference in listed):
            return INVALID_SPEC.at(
                f"{field} names the {kind} {name}, which the pool's pods do not have",
                field=field,
                fix=f"add it to the pool's spec.{where}",
            )
    return None


def _mesh(spec: Spec) -> Iterator[Violation]:
    if spec.model_mesh:
        # This loads every format's reader, and most specs are not for ModelMesh.
        from modelpact.render.mesh.spec_checks import check_mesh

        yield from check_mesh(spec)


def _config(spec: Spec) -> Iterator[Violation]:
    if spec.model.config:
        # This loads protobuf, and most specs have no config.
        from modelpact.render.user_config import extra_config

        try:
            extra_config(spec)
        except ViolationError as error:
            yield error.violation
