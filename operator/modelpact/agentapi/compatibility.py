"""Whether an agent's report counts for a record. No I/O.

A pod keeps its agent through upgrades of the operator, so a record may ask for more than its agent knows.
"""

from collections.abc import Callable
from functools import partial

from modelpact.agentapi.record import Record, State, VerificationResult, VersionRule, config_sets
from modelpact.agentapi.report import AgentReport
from modelpact.api.contract import Role
from modelpact.api.deployment import Format

# Whether a record needs a feature. The agent's result, once there is one, shows what only the files tell.
_Needs = Callable[[Record, VerificationResult | None], bool]


def speaks_of(report: AgentReport, record: Record) -> bool:
    """Return False if the report names another revision. One of level 1 names none, and counts."""
    return report.revision in (None, record.revision)


def unsupported_by(report: AgentReport, record: Record) -> str | None:
    """Say what the record asks for that the reporting agent is too old to do or check, if anything.

    The text is a phrase that can follow "the agent is too old to".
    """
    if report.unsupported:
        return report.unsupported
    result = report.result if report.result and report.result.attempt == record.attempt else None
    missing = [what for level, what, needs in _FEATURES if level > report.level and needs(record, result)]
    return ", or to ".join(missing) or None


def _awaits_checks(record: Record) -> bool:
    # A record of format 1 was written for the agent of level 1, and its pods may have no other.
    return record.format > 1 and record.needs_verification


def _has_setting(field: str, record: Record, result: VerificationResult | None) -> bool:
    configs = [record.spec.model.config, *(found.config for found in (record.result, result) if found)]
    return _awaits_checks(record) and any(config_sets(config, field) for config in configs)


def _selects_version(record: Record, _: VerificationResult | None) -> bool:
    if record.format == 1 or record.version_rule is VersionRule.FORMAT_1:
        return False
    return record.spec.model.version is not None or record.served_version != 1


def _merges_requests(record: Record, result: VerificationResult | None) -> bool:
    declared = any(
        batching and batching.dynamic for batching in (record.spec.batching, result and result.batching)
    )
    return (declared and _awaits_checks(record)) or _has_setting("dynamic_batching", record, result)


def _has_noisy_samples(record: Record, _: VerificationResult | None) -> bool:
    verification = record.spec.verification
    return _awaits_checks(record) and not verification.deterministic and bool(verification.samples)


def _took_other_files(record: Record, result: VerificationResult | None) -> bool:
    found = result and result.digest
    return record.state is State.UNDECIDED and None not in (found, record.digest) and found != record.digest


def _refused_its_private_name(record: Record, result: VerificationResult | None) -> bool:
    errors = result.report.errors if result and record.pool else ()
    return any("Invalid stub name" in error.message for error in errors)


def _declares_more_than_ranges(record: Record, _: VerificationResult | None) -> bool:
    if not (contract := record.spec.contract):
        return False
    tensors = (*contract.inputs, *contract.outputs)
    return any(dimension.sum for dimension in contract.dimensions) or any(
        values.role not in (None, Role.MASK) or values.one_of or values.bounds_text
        for values in filter(None, (tensor.values for tensor in tensors))
    )


def _declares_images(record: Record, _: VerificationResult | None) -> bool:
    inputs = record.spec.contract.inputs if record.spec.contract else ()
    return any(tensor.values and tensor.values.role is Role.IMAGE for tensor in inputs)


def _is_hugging_face(record: Record, _: VerificationResult | None) -> bool:
    return record.spec.model.stated_format is Format.HUGGINGFACE


def _awaits_evaluation(record: Record, _: VerificationResult | None) -> bool:
    return record.needs_verification and record.spec.verification.evaluation is not None


def _changes_triton(record: Record, _: VerificationResult | None) -> bool:
    return record.comparison is not None and record.comparison.triton_change is not None


# The level that added a feature, what an earlier agent cannot do, and which records need it.
_FEATURES: list[tuple[int, str, _Needs]] = [
    (2, "serve a version folder under its own number", _selects_version),
    (2, "prove that merged requests get their own answers", _merges_requests),
    (2, "check a model that serves sequences", partial(_has_setting, "sequence_batching")),
    (2, "check how an ensemble's members batch", partial(_has_setting, "ensemble_scheduling")),
    (2, "compare the samples of a model that is not deterministic", _has_noisy_samples),
    (2, "keep the admitted files after their address was overwritten", _took_other_files),
    (3, "try a Python model under a name that this Triton takes", _refused_its_private_name),
    (4, "check a contract's roles, listed values, lengths of text and sums", _declares_more_than_ranges),
    (5, "score a model on spec.verification.evaluation", _awaits_evaluation),
    (6, "hold a model on a new Triton to its answers on the old one", _changes_triton),
    (7, "send images to an input of the role Image", _declares_images),
    (7, "serve a Hugging Face model", _is_hugging_face),
    (7, "install spec.model.requirements", lambda record, _: bool(record.spec.model.requirements)),
]
