import pytest

from modelpact.cli.status_summary import StatusSummary


def serving_without_checks(reason):
    conditions = [
        {"type": type, "status": status, "reason": why, "message": f"because of {why}"}
        | {"observedGeneration": 1, "lastTransitionTime": "2030-01-01T00:00:00Z"}
        for type, status, why in (("Ready", "True", "Serving"), ("ContractSatisfied", "Unknown", reason))
    ]
    status = {"observedGeneration": 1, "servingRevision": "abc", "conditions": conditions}
    metadata = {"name": "model", "generation": 1}
    return StatusSummary.of({"kind": "ModelDeployment", "metadata": metadata, "status": status})


@pytest.mark.parametrize(("reason", "waits"), [("NotProbed", True), ("AgentTooOld", False)])
def test_a_new_verification_is_waited_for_unless_the_agent_is_too_old_to_run_it(reason, waits):
    summary = serving_without_checks(reason)
    assert (summary.pending is not None, summary.report.verdict) == (waits, "Inconclusive")
    assert ("because of AgentTooOld" in "".join(summary.detail_lines())) is not waits
