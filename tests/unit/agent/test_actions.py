import pytest

from modelpact.agent.actions import Action, gate_violations, may_serve, next_action
from modelpact.agent.volume import RevisionProgress
from modelpact.agentapi.record import MAX_REPORT, State, VerificationResult
from modelpact.agentapi.report import AgentReport
from modelpact.api.status import Report
from modelpact.artifacts.inspection import inspect_model
from modelpact.contract import catalogue as codes
from modelpact.probes.verification import VerificationOutcome, verification_result
from modelpact.render.defaults import Defaults
from modelpact.render.record import new_record
from modelpact.render.spec_checks import declared_interface
from tests.models import contract, linear_model, resource

DIGEST = "sha256:" + "0" * 64


def record(state=State.UNDECIDED, known=(), **spec):
    fresh = new_record(resource(**spec), "1234abcd", 1, {}, Defaults()).record
    if state is State.UNDECIDED:
        return fresh
    result = VerificationResult(attempt=fresh.attempt, report=Report(verdict="Pass", violations=list(known)))
    return fresh.replace(state=state, digest=DIGEST, result=result)


def test_a_pod_that_passed_the_suite_still_waits_for_the_verdict():
    waiting = record()
    passed = RevisionProgress(digest=DIGEST, loaded_in="key", result=record(State.ADMITTED).result)
    assert next_action(waiting, passed, "pod", "key") is Action.WAIT
    assert not may_serve(waiting, passed, "key")
    assert next_action(record(State.ADMITTED), passed, "pod", "key") is Action.LOAD_AND_CHECK


def test_a_pod_serves_only_in_the_triton_process_that_it_checked():
    admitted, checked = (
        record(State.ADMITTED),
        RevisionProgress(digest=DIGEST, loaded_in="key", gate_passed_in="key"),
    )
    assert may_serve(admitted, checked, "key")
    assert not may_serve(admitted, checked, "next key")
    assert next_action(admitted, checked, "pod", "next key") is Action.LOAD_AND_CHECK


def test_a_pod_with_other_bytes_than_the_admitted_ones_fetches_again():
    other = RevisionProgress(digest="sha256:" + "1" * 64, loaded_in="key")
    assert next_action(record(State.ADMITTED), other, "pod", "key") is Action.FETCH


def test_the_gate_holds_a_pod_back_only_for_what_the_revision_was_not_let_in_with():
    failure, no_gpu = codes.INFERENCE_FAILED.at(""), codes.GPU_UNAVAILABLE.at("")
    found = Report(verdict="Fail", violations=[no_gpu, failure])
    assert gate_violations(record(State.ADMITTED), found) == [no_gpu, failure]
    assert gate_violations(record(State.ADMITTED).replace(tolerated=[failure.code]), found) == [no_gpu]
    assert gate_violations(record(State.ADMITTED, known=[failure]), found) == [no_gpu]
    assert gate_violations(record(State.ADMITTED, verification={"policy": "Warn"}), found) == [no_gpu]


@pytest.mark.parametrize("folder", [0, 3, 1700000000000])
def test_a_result_tells_any_version_that_triton_can_serve(tmp_path, folder):
    linear_model(tmp_path / f"{folder}/model.onnx")
    inspection = inspect_model(resource(), tmp_path)
    result = verification_result("attempt", VerificationOutcome(Report(verdict="Pass")), DIGEST, inspection)
    assert record(State.ADMITTED).replace(result=result).served_version == folder


def test_a_model_that_is_too_wide_to_report_on_is_refused_in_a_report_that_the_operator_reads():
    def result_for(axis):
        inputs, outputs = ([(f"{side}{n}", "FP32", [axis] * 16) for n in range(256)] for side in "xy")
        interface = declared_interface(resource(contract=contract(inputs, outputs)).spec)
        return verification_result("attempt", VerificationOutcome(Report(verdict="Pass"), interface), DIGEST)

    fitting, wide = result_for("a"), result_for("a" * 64)

    assert (fitting.report.verdict, len(fitting.contract.inputs)) == ("Pass", 256)
    assert ([error.code for error in wide.report.errors], wide.contract) == (["InvalidSpec"], None)
    assert len(AgentReport(result=wide).model_dump_json()) < MAX_REPORT
