"""The health check, in a real Lua 5.1. tests/scenarios also runs it on what the operator wrote."""

import pytest

from modelpact.api.crd import definitions
from modelpact.kube.conditions import ReconcileState, Summary, kstatus_conditions
from tests.gitops import argocd, kstatus

KINDS = [definition["spec"]["names"]["kind"] for definition in definitions()]


def resource(kind, progress=None, generation=2, **spec):
    status = {"observedGeneration": -1}
    if progress:
        stated = kstatus_conditions(Summary(progress, "Why", 'it "is" so…')).items()
        conditions = [
            {"type": type, "status": str(claim.holds), "reason": claim.reason, "message": claim.message}
            for type, claim in stated
        ]
        status = {"observedGeneration": 2, "conditions": conditions}
    return {"kind": kind, "metadata": {"generation": generation}, "spec": spec, "status": status}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("progress", "generation", "flux", "argo"),
    [
        (None, 1, "InProgress", "Progressing"),
        (ReconcileState.RECONCILING, 2, "InProgress", "Progressing"),
        (ReconcileState.READY, 2, "Current", "Healthy"),
        (ReconcileState.STALLED, 2, "Failed", "Degraded"),
        (ReconcileState.READY, 3, "InProgress", "Progressing"),
        (ReconcileState.STALLED, 3, "InProgress", "Progressing"),
    ],
)
def test_argo_cd_and_kstatus_agree(kind, progress, generation, flux, argo):
    found = resource(kind, progress, generation)
    health, message = argocd(found)
    assert (kstatus(found), health) == (flux, argo)
    assert message.endswith('it "is" so…') == (generation == 2)


def test_a_manifest_without_a_status_is_progressing_and_a_suspended_one_says_so():
    assert argocd({"kind": KINDS[0], "metadata": {"generation": 1}, "spec": {}})[0] == "Progressing"
    assert argocd(resource(KINDS[0], ReconcileState.READY, suspend=True))[0] == "Suspended"
