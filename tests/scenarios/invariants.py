"""What must be true of every status that the operator ever writes."""

import json
import threading
from contextlib import contextmanager, suppress

import urllib3

from tests.gitops import kstatus
from tests.scenarios.tenant import GROUP, condition


def breaches(resource):
    status, generation = resource["status"], resource["metadata"]["generation"]
    current = (
        status["observedGeneration"] == generation and condition(resource, "Ready").get("status") == "True"
    )
    if (kstatus(resource) == "Current") != (current and "deletionTimestamp" not in resource["metadata"]):
        yield f"kstatus reads it as {kstatus(resource)}, and Ready says otherwise"
    if status["observedGeneration"] == -1:
        if len(status) > 1:
            yield "a status that speaks of no generation says more"
        return
    holds = {entry["type"] for entry in status["conditions"] if entry["status"] == "True"}
    if status["observedGeneration"] > generation:
        yield "observedGeneration is from the future"
    if any(entry["observedGeneration"] != status["observedGeneration"] for entry in status["conditions"]):
        yield "a condition speaks of another generation"
    # kstatus reads these as Current, InProgress and Failed.
    if len(holds & {"Ready", "Reconciling", "Stalled"}) != 1:
        yield f"exactly one of Ready, Reconciling and Stalled must be true, not {holds}"
    if not all(entry["reason"].isalnum() and entry["message"] for entry in status["conditions"]):
        yield "a condition lacks a CamelCase reason or a message"
    errors = [violation for violation in status.get("violations", ()) if violation["severity"] == "Error"]
    satisfied = condition(resource, "ContractSatisfied")
    if satisfied and bool(errors) != (satisfied["status"] == "False"):
        yield "ContractSatisfied disagrees with the violations"
    if errors and satisfied["reason"] != errors[0]["code"]:
        yield "the reason is not the first violation's code"
    if (
        "Ready" in holds
        and "servingRevision" in status
        and status["servingRevision"] != status["attemptedRevision"]
    ):
        yield "Ready, while another revision is the one serving"


@contextmanager
def watched(cluster, namespace):
    """Gives the list of breaches seen in the namespace, in any version of any of our resources."""
    found, streams, ending = [], {}, threading.Event()

    def subscribe(plural):
        streams[plural] = cluster.open(
            f"{GROUP}/namespaces/{namespace}/{plural}?watch=true&resourceVersion=0"
        )

    def follow(plural):
        while True:
            with suppress(urllib3.exceptions.HTTPError):
                for line in streams[plural]:
                    check(line)
            # The API server has restarted, or the CRD was upgraded.
            while not ending.wait(0.2):
                with suppress(ConnectionError):
                    subscribe(plural)
                    if streams[plural].status == 200:
                        break
            else:
                return

    def check(line):
        try:
            resource = json.loads(line)["object"]
            if resource["kind"] != "Status":
                found.extend(f"{breach}: {resource['status']}" for breach in breaches(resource))
        except Exception as error:
            if not ending.is_set():
                found.append(f"the statuses could not be checked: {error!r}")

    for kind in cluster.get(GROUP)["resources"]:
        if "/" not in kind["name"]:
            subscribe(kind["name"])
            threading.Thread(target=follow, args=(kind["name"],), daemon=True).start()
    try:
        yield found
    finally:
        ending.set()
        for stream in streams.values():
            with suppress(RuntimeError, ValueError, OSError):  # The API server has already ended it.
                stream.shutdown()
