"""A user's additions to a pod template. The schema has refused any that would clash with ours."""

import copy

from modelpact.api.pods import Mount, Pod, Variable
from modelpact.api.scalars import exact_amount
from modelpact.api.schema import Json


def with_additions(template: Json, pod: Pod) -> Json:
    """The template's containers are Triton and then the agent, and its /dev/shm is the volume `shm`."""
    template = copy.deepcopy(template)
    metadata, spec = template["metadata"], template["spec"]
    metadata["labels"] = pod.labels | metadata["labels"]
    metadata["annotations"] = metadata.get("annotations", {}) | pod.annotations
    if pod.shared_memory:
        shared = next(each for each in spec["volumes"] if each["name"] == "shm")
        shared["emptyDir"]["sizeLimit"] = pod.shared_memory
    if pod.fs_group:
        spec["securityContext"] |= {"fsGroup": pod.fs_group, "fsGroupChangePolicy": "OnRootMismatch"}
    spec["volumes"] += [each.dump() for each in pod.volumes]
    triton, agent = spec["containers"]
    _extend(triton, pod.env, pod.volume_mounts)
    _extend(agent, pod.agent.env, pod.agent.volume_mounts)
    agent["resources"] = _resources(agent["resources"], pod)
    return template


def _extend(container: Json, variables: list[Variable], mounts: list[Mount]) -> None:
    container["env"] += [each.dump() for each in variables]
    container["volumeMounts"] += [each.essentials() for each in mounts]


def _resources(defaults: Json, pod: Pod) -> Json:
    """A default that the user's amounts contradict gives way, or the API server would refuse the pod."""
    given = pod.agent.resources
    requests, limits = defaults["requests"] | given.requests, defaults["limits"] | given.limits
    for name in defaults["requests"].keys() & limits.keys():
        if exact_amount(requests[name]) > exact_amount(limits[name]):
            if name not in given.limits:
                limits[name] = requests[name]
            elif name not in given.requests:
                requests[name] = limits[name]
    return {"requests": requests, "limits": limits}
