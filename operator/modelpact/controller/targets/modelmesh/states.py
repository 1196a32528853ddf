"""Turning the status of an InferenceService or a Job into violations and blockers. No I/O."""

import re
from datetime import datetime, timedelta

from modelpact.api.schema import Json
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.diagnosis import diagnose_load, summarize_error
from modelpact.contract.runtimes import SettingsPath
from modelpact.controller.pods import condition_in
from modelpact.controller.remote.inference_services import InferenceServiceStatus
from modelpact.kube.blockers import Blocker
from modelpact.render.mesh.storage import concrete_id

# ModelMesh writes a first status within seconds, even while it has no pod.
STATUS_DEADLINE = timedelta(seconds=60)
_NOT_PULLED = re.compile(r"Failed to pull model from storage|Did not find storage config", re.IGNORECASE)
_FIXES = {
    "NoSupportingRuntime": "name a runtime in spec.modelMesh.runtime, or give the settings of one to create",
    "RuntimeNotRecognized": "install that runtime, or correct spec.modelMesh.runtime.name",
    "RuntimeDisabled": "enable that runtime, or use another",
    "InvalidPredictorSpec": "if a Predictor has this name, delete it",
}


def load_error(service: Json) -> str | None:
    """Return why the current spec failed to load. Just after a change, status still speaks of the last."""
    found = InferenceServiceStatus.of(service)
    failed = "FailedToLoad" in (found.active, found.target) and found.reason == "ModelLoadFailed"
    if failed and found.failed in ("", concrete_id(service)):
        return found.message or "no reason was given"
    return None


def violation_of(error: str) -> Violation:
    if _NOT_PULLED.search(error):
        return codes.ARTIFACT_UNAVAILABLE.at(
            f"ModelMesh cannot fetch the model: {summarize_error(error)}",
            fix="check the address, and the entry of the storage-config Secret that storageKey names; then "
            "change the modelpact.dev/verify-at annotation",
        )
    return diagnose_load(error, SettingsPath.MESH)


def job_condition(job: Json, type: str) -> Json | None:
    """Return the condition Complete or Failed, if it holds."""
    condition = condition_in(job.get("status") or {}, type)
    return condition if condition.get("status") == "True" else None


def is_settled(service: Json) -> bool:
    """Whether its status says that it is loaded. That may be stale: only a reply's hash is proof."""
    found = InferenceServiceStatus.of(service)
    return found.answers and found.transition == "UpToDate"


def service_blocker(
    service: Json | None, since: datetime, now: datetime, runtime_problem: str = ""
) -> Blocker | None:
    """Say why an InferenceService cannot be probed yet."""
    if service is None:
        return Blocker("AwaitingModelMesh", "its InferenceService is being created", since)
    found, name = InferenceServiceStatus.of(service), f"the InferenceService {service['metadata']['name']}"
    if is_settled(service):
        return None
    if not (found.active or found.transition):
        if now - since < STATUS_DEADLINE:
            return Blocker("AwaitingModelMesh", f"ModelMesh has not looked at {name} yet")
        message = (
            f"ModelMesh has written no status on {name} in {STATUS_DEADLINE.seconds} s; check that its "
            "controller runs and watches this namespace. Only its log tells why it skips an object"
        )
        return Blocker("NoStatus", message, stalls=True)
    if error := load_error(service):
        violation = violation_of(error)
        return Blocker(
            violation.code, f"under {name}, {violation.message}. Fix: {violation.fix}", stalls=True
        )
    if found.reason in _FIXES:
        message = f"ModelMesh says of {name}: {found.message or found.reason}. Fix: {_FIXES[found.reason]}"
        # A runtime that was created a moment ago may not be known yet.
        return Blocker(
            found.reason,
            message,
            stalls=found.reason != "RuntimeNotRecognized" or now - since >= STATUS_DEADLINE,
        )
    if found.reason == "RuntimeUnhealthy":
        return Blocker(
            "RuntimeStarting", f"{name} waits for its runtime: {runtime_problem or found.message}", since
        )
    return Blocker("Loading", f"ModelMesh is loading {name}", since)
