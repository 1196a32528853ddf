from datetime import UTC, datetime, timedelta

from modelpact.api.deployment import Metadata
from modelpact.api.endpoint import Depth
from modelpact.api.status import Status
from modelpact.api.verification import Policy
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import Finding, build_report
from modelpact.controller.endpointcontract.probing import EndpointProbeResult
from modelpact.controller.endpointcontract.status import EndpointState, build_status
from modelpact.kube.blockers import Blocker
from modelpact.probes.verification import VerificationOutcome

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def found(evidence, *violations):
    return EndpointProbeResult(
        VerificationOutcome(build_report([Finding.of("Inference", violations, evidence)])), location="the pod"
    )


def status(state, previous=None, now=NOW):
    return build_status(Metadata(name="model"), state, Policy.ENFORCE, previous or Status(), now)


def test_a_light_pass_keeps_the_full_suites_evidence_and_a_failure_brings_the_full_suite_back():
    passed = EndpointState("a").apply_result(found("full"), routine=False)
    failed = passed.apply_result(found("", codes.NON_FINITE_OUTPUT.at("NaN")), routine=True)

    assert passed.apply_result(found("light"), routine=True) == passed
    assert (passed.next_depth(Depth.FULL), failed.next_depth(Depth.FULL)) == (Depth.LIGHT, Depth.FULL)


def test_the_same_fault_in_other_words_changes_nothing():
    slow = EndpointState("a").apply_result(found("", codes.LATENCY_EXCEEDED.at("61ms")), routine=False)

    assert slow.apply_result(found("", codes.LATENCY_EXCEEDED.at("64ms")), routine=False) == slow
    assert slow.apply_result(EndpointProbeResult(), routine=False) == slow


def test_status_holds_all_that_is_known_of_its_own_attempt_and_nothing_of_another():
    state = EndpointState("a").apply_result(found("", codes.NON_FINITE_OUTPUT.at("NaN")), routine=False)

    assert EndpointState.from_status(status(state), "a") == state
    assert EndpointState.from_status(status(state), "b") == EndpointState("b")


def test_a_server_that_stays_away_stalls_the_resource_and_is_still_no_violation():
    away = EndpointState("a").apply_result(
        EndpointProbeResult(blocker=Blocker("Unreachable", "refused")), routine=False
    )

    later = status(away, status(away), NOW + timedelta(minutes=11))

    assert status(away).condition("Reconciling")
    assert later.condition("Stalled")
    assert (later.condition("ContractSatisfied").status, later.violations) == ("Unknown", None)
