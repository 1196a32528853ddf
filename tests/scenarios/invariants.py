"""What must be true of every status that the operator ever writes."""

import json
import threading
from contextlib import contextmanager, suppress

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
    holds = {each["type"] for each in status["conditions"] if each["status"] == "True"}
    if status["observedGeneration"] > generation:
        yield "observedGeneration is from the future"
    if any(each["observedGeneration"] != status["observedGeneration"] for each in status["conditions"]):
        yield "a condition speaks of another generation"
    # kstatus reads these as Current, InProgress and Failed.
    if len(holds & {"Ready", "Reconciling", "Stalled"}) != 1:
        yield f"exactly one of Ready, Reconciling and Stalled must be true, not {holds}"
    if not all(each["reason"].isalnum() and each["message"] for each in status["conditions"]):
        yield "a condition lacks a CamelCase reason or a message"
    errors = [each for each in status.get("violations", ()) if each["severity"] == "Error"]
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
    found, streams = [], []

    def follow(stream):
        try:
            for line in stream:
                resource = json.loads(line)["object"]
                if resource["kind"] != "Status":
                    found.extend(f"{breach}: {resource['status']}" for breach in breaches(resource))
        except Exception as error:
            if stream in streams:
                found.append(f"the statuses could not be checked: {error!r}")

    for kind in cluster.get(GROUP)["resources"]:
        if "/" not in kind["name"]:
            streams.append(
                cluster.open(f"{GROUP}/namespaces/{namespace}/{kind['name']}?watch=true&resourceVersion=0")
            )
            threading.Thread(target=follow, args=(streams[-1],), daemon=True).start()
    try:
        yield found
    finally:
        while streams:
            # The API server has already ended the watch if its CRD was upgraded.
            with suppress(RuntimeError):
                streams.pop().shutdown()
