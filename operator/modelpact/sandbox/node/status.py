"""A pod's phase and conditions, from the states of its containers."""

from collections.abc import Sequence
from datetime import UTC, datetime

from modelpact.api.schema import Json


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def should_restart(policy: str, exit_code: int) -> bool:
    return policy == "Always" or (policy == "OnFailure" and exit_code != 0)


def is_sidecar(container: Json) -> bool:
    return container.get("restartPolicy") == "Always"


def phase(policy: str, initial: Sequence[Json], main: Sequence[Json], ended: bool) -> str:
    """Return a pod's phase. `initial` has no sidecars. `ended` means deleted, with nothing running."""
    codes = [_exit_code(container) for container in main]
    if ended or all(code is not None and not should_restart(policy, code) for code in codes):
        return "Succeeded" if all(code == 0 for code in codes) else "Failed"
    if policy == "Never" and any(_exit_code(container) for container in initial):
        return "Failed"
    return "Pending" if any(map(_never_ran, main)) else "Running"


def conditions(pod: Json, statuses: Sequence[Json], phase: str, mounted: bool) -> list[Json]:
    """Return the kubelet's conditions, without their times. A None clears the field when patched."""
    by_name = {container["name"]: container for container in statuses}
    initial, main = pod["spec"].get("initContainers", []), pod["spec"]["containers"]
    began = not all(_never_ran(by_name[spec["name"]]) for spec in main)
    awaited = {spec["name"]: "started" if is_sidecar(spec) else "ready" for spec in initial}
    incomplete = [name for name, field in awaited.items() if not began and not by_name[name][field]]
    serving = [spec["name"] for spec in (*filter(is_sidecar, initial), *main)]
    unready = [name for name in serving if not by_name[name]["ready"]]
    met = {item["type"] for item in pod["status"].get("conditions", []) if item["status"] == "True"}
    gates = [gate["conditionType"] for gate in pod["spec"].get("readinessGates", [])]

    finished = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase)
    containers = (
        (finished, None) if finished else _unmet("ContainersNotReady", "containers with unready", unready)
    )
    gated = _unmet("ReadinessGatesNotReady", "readiness gates with unready", sorted(set(gates) - met))
    problems = {
        "PodReadyToStartContainers": None if mounted and not finished else (None, None),
        "Initialized": _unmet("ContainersNotInitialized", "containers with incomplete", incomplete),
        "Ready": containers or gated,
        "ContainersReady": containers,
    }
    return [
        {"type": name, "status": str(problem is None), "reason": reason, "message": message}
        for name, problem in problems.items()
        for reason, message in [problem or (None, None)]
    ]


def with_transition_times(conditions: Sequence[Json], previous: Sequence[Json], time: str) -> list[Json]:
    """Give each condition the time when its status last changed."""
    since = {(item["type"], item["status"]): item["lastTransitionTime"] for item in previous}
    return [
        item | {"lastTransitionTime": since.get((item["type"], item["status"]), time)} for item in conditions
    ]


def _unmet(reason: str, what: str, names: Sequence[str]) -> tuple[str, str] | None:
    return (reason, f"{what} status: [{' '.join(names)}]") if names else None


def _never_ran(container: Json) -> bool:
    return "waiting" in container["state"] and not container["lastState"]


def _exit_code(container: Json) -> int | None:
    code: int | None = container["state"].get("terminated", {}).get("exitCode")
    return code
