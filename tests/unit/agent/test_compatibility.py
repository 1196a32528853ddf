"""Which reports count for which records."""

import pytest

from modelpact.agentapi.compatibility import speaks_of, unsupported_by
from modelpact.agentapi.record import State, VerificationResult
from modelpact.agentapi.report import PROTOCOL_LEVEL, AgentReport
from modelpact.api.contract import Batching
from modelpact.api.status import MAX_CHECKS, Check, Report
from modelpact.contract.catalogue import LOAD_FAILED
from modelpact.contract.compatibility import COMPATIBILITY
from modelpact.probes.verification import CHECKS
from modelpact.render.defaults import Defaults
from modelpact.render.record import new_record
from tests.models import resource

URI = "s3://models/linear"
DIGEST, OTHER_DIGEST = (f"sha256:{digit * 64}" for digit in "01")
MERGING = {"maxBatchSize": 8, "dynamic": {}}
SAMPLE = {"name": "one", "file": "one.npz"}


def member(**spec):
    return new_record(resource(pool={"name": "p"}, **spec), "1234abcd", 1, {}, Defaults()).record


def declaring(values, dtype="INT64", **contract):
    """A member whose one input has these values."""
    tensor = {"dtype": dtype, "shape": ["a", "b", "c"]}
    inputs, outputs = [{"name": "x", "values": values, **tensor}], [{"name": "y", **tensor}]
    return member(contract={"inputs": inputs, "outputs": outputs, **contract})


def passed(record, **found):
    return VerificationResult(attempt=record.attempt, report=Report(verdict="Pass"), **found)


def test_a_report_counts_unless_it_names_another_revision():
    counts = [speaks_of(AgentReport(revision=name), member()) for name in (None, "1234abcd", "5678abcd")]
    assert counts == [True, True, False]


@pytest.mark.parametrize(
    ("record", "found", "missing"),
    [
        (member(model={"uri": URI, "version": 1}), {}, "version folder"),
        (member(model={"uri": URI, "requirements": ["six"]}), {}, "install spec.model.requirements"),
        (member(batching=MERGING), {}, "merged requests"),
        (member(), {"batching": Batching.model_validate(MERGING)}, "merged requests"),
        (member(model={"uri": URI, "config": "sequence_batching {}"}), {}, "sequences"),
        (member(), {"config": "sequence_batching {}"}, "sequences"),
        (member(), {"config": "ensemble_scheduling {}"}, "ensemble"),
        (member(verification={"deterministic": False, "samples": [SAMPLE]}), {}, "not deterministic"),
        (member().replace(digest=DIGEST), {"digest": OTHER_DIGEST}, "admitted files"),
        (declaring({"role": "Padding"}), {}, "roles"),
        (declaring({"oneOf": [1, 5]}), {}, "listed values"),
        (declaring({"minLength": 0}, "BYTES"), {}, "lengths of text"),
        (declaring(None, dimensions=[{"name": "c", "sum": ["a", "b"]}]), {}, "sums"),
    ],
)
def test_the_first_agent_gives_no_verdict_on_what_it_cannot_check(record, found, missing):
    report = AgentReport(result=passed(record, **found))
    assert missing in unsupported_by(report, record)
    assert unsupported_by(report.replace(level=PROTOCOL_LEVEL), record) is None


@pytest.mark.parametrize(
    "record",
    [
        member(),
        declaring({"role": "Mask"}, dimensions=[{"name": "c", "max": 8}]),
        member(batching={"maxBatchSize": 8}),
        member(model={"uri": URI, "config": "# no sequence_batching"}),
        member().replace(digest=DIGEST),
        member().replace(version_filled=True),
        member(model={"uri": URI, "version": 3}, batching=MERGING).replace(format=1),
    ],
)
def test_the_first_agent_still_verifies_a_plain_model_and_a_record_that_was_written_for_it(record):
    assert unsupported_by(AgentReport(result=passed(record, digest=DIGEST)), record) is None


@pytest.mark.parametrize(("version", "supported"), [(None, True), (1, True), (3, False)])
def test_the_first_agent_serves_an_admitted_revision_only_under_the_right_number(version, supported):
    record = member(batching=MERGING)
    record = record.replace(state=State.ADMITTED, result=passed(record, version=version))
    assert (unsupported_by(AgentReport(), record) is None) == supported


def test_a_private_name_that_triton_refuses_is_the_fault_of_an_earlier_agent_and_not_of_the_model():
    record, refusal = member(), LOAD_FAILED.at("Invalid stub name: contains invalid characters")
    result = VerificationResult(attempt=record.attempt, report=Report(verdict="Fail", violations=[refusal]))
    assert "a name that this Triton takes" in unsupported_by(AgentReport(level=2, result=result), record)
    assert unsupported_by(AgentReport(level=PROTOCOL_LEVEL, result=result), record) is None


def test_the_first_agent_can_read_a_record_that_lists_every_check():
    """It shares records with today's while an agent upgrade is under way, or after one was rolled back."""
    assert len([*CHECKS, COMPATIBILITY]) <= MAX_CHECKS
    checks = [Check(name=str(number), result="Passed", message="") for number in range(MAX_CHECKS)]
    result = VerificationResult(attempt="a", report=Report(verdict="Pass", checks=checks))

    assert len(result.dump()["report"]["checks"]) == 32
    assert VerificationResult.model_validate_json(result.model_dump_json()) == result


def test_an_agent_is_believed_when_it_says_that_a_record_is_too_new():
    report = AgentReport(level=PROTOCOL_LEVEL, unsupported="read spec.canary")
    assert unsupported_by(report, member()) == "read spec.canary"
