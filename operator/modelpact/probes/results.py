"""The result of a verification, as an agent reports it and a record stores it. No I/O."""

from modelpact.agentapi.record import MAX_CONFIG, MAX_RESULT, VerificationResult
from modelpact.api.contract import Contract
from modelpact.artifacts.inspection import Inspection
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import Finding, build_report
from modelpact.probes.verification import VerificationOutcome
from modelpact.render.pbtxt import config_text
from modelpact.render.spec_checks import SPEC


def verification_result(
    attempt: str, conclusion: VerificationOutcome, digest: str | None, inspection: Inspection | None = None
) -> VerificationResult:
    """Turn a conclusion into a result, within what the operator can read and store."""
    interface, configs = conclusion.interface, list(inspection.configs.values()) if inspection else []
    whole = VerificationResult(
        attempt=attempt,
        report=conclusion.report,
        digest=digest,
        contract=_without_labels(interface.contract) if interface else None,
        batching=interface.batching if interface else None,
        answer_shapes=conclusion.answer_shapes,
        version=inspection.version if inspection else None,
        sequential=any(config.HasField("sequence_batching") for config in configs) or None,
    )
    if (size := _size(whole)) <= MAX_RESULT:
        return with_config(whole, config_text(configs[0])) if configs else whole
    violation = codes.INVALID_SPEC.at(
        f"the model's tensors and its report take {size // 1024} KiB, "
        f"and a revision's record has room for {MAX_RESULT // 1024} KiB",
        field="spec.contract",
        fix="give the model fewer tensors, or its tensors and axes shorter names",
    )
    report = build_report([Finding.failed(SPEC, violation)], conclusive=False)
    return VerificationResult(attempt=attempt, report=report, digest=digest)


def with_config(result: VerificationResult, config: str) -> VerificationResult:
    """Add the config's text if there is room. It is only there for people to read."""
    whole = result.replace(config=config)
    return whole if len(config) <= MAX_CONFIG and _size(whole) <= MAX_RESULT else result


def _size(result: VerificationResult) -> int:
    return len(result.model_dump_json(exclude_none=True).encode())


def _without_labels(contract: Contract) -> Contract:
    """Drop the labels, which are in the record's spec already, and may be most of it."""
    return contract.replace(outputs=[tensor.replace(labels=None) for tensor in contract.outputs])
