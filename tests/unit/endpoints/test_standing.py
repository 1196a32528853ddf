from datetime import UTC, datetime, timedelta

from modelpact.api.deployment import Metadata
from modelpact.api.endpoint import Depth
from modelpact.api.status import Status
from modelpact.api.verification import Policy
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import Finding, judge
from modelpact.controller.endpointcontract.status import Standing, status_of
from modelpact.controller.endpointcontract.survey import Survey
from modelpact.kube.blockers import Blocker
from modelpact.probes.verification import Conclusion

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def found(evidence, *violations):
    return Survey(Conclusion(judge([Finding.of("Inference", violations, evidence)])), where="the pod")


def status(standing, previous=None, now=NOW):
    return status_of(Metadata(name="model"), standing, Policy.ENFORCE, previous or Status(), now)


def test_a_light_pass_keeps_the_full_suites_evidence_and_a_failure_brings_the_full_suite_back():
    passed = Standing("a").after(found("full"), routine=False)
    failed = passed.after(found("", codes.NON_FINITE_OUTPUT.at("NaN")), routine=True)

    assert passed.after(found("light"), routine=True) == passed
    assert (passed.depth(Depth.FULL), failed.depth(Depth.FULL)) == (Depth.LIGHT, Depth.FULL)


def test_the_same_fault_in_other_words_changes_nothing():
    slow = Standing("a").after(found("", codes.LATENCY_EXCEEDED.at("61ms")), routine=False)

    assert slow.after(found("", codes.LATENCY_EXCEEDED.at("64ms")), routine=False) == slow
    assert slow.after(Survey(), routine=False) == slow


def test_status_holds_all_that_is_known_of_its_own_attempt_and_nothing_of_another():
    standing = Standing("a").after(found("", codes.NON_FINITE_OUTPUT.at("NaN")), routine=False)

    assert Standing.recalled(status(standing), "a") == standing
    assert Standing.recalled(status(standing), "b") == Standing("b")


def test_a_server_that_stays_away_stalls_the_resource_and_is_still_no_violation():
    away = Standing("a").after(Survey(blocker=Blocker("Unreachable", "refused")), routine=False)

    later = status(away, status(away), NOW + timedelta(minutes=11))

    assert status(away).condition("Reconciling")
    assert later.condition("Stalled")
    assert (later.condition("ContractSatisfied").status, later.violations) == ("Unknown", None)
