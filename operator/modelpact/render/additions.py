"""Add `spec.triton.pod` to a pod template. The schema has refused anything that conflicts with ours."""

import copy

from modelpact.api.pods import Mount, PodOptions, Variable
from modelpact.api.scalars import parse_exact_quantity
from modelpact.api.schema import Json


def with_additions(template: Json, pod: PodOptions) -> Json:
    """Return the template with the user's labels, volumes, variables and resources.

    Its containers must be Triton and then the agent, and its /dev/shm the volume `shm`.
    """
    template = copy.deepcopy(template)
    metadata, spec = template["metadata"], template["spec"]
    metadata["labels"] = pod.labels | metadata["labels"]
    metadata["annotations"] = metadata.get("annotations", {}) | pod.annotations
    if pod.shared_memory:
        shared = next(volume for volume in spec["volumes"] if volume["name"] == "shm")
        shared["emptyDir"]["sizeLimit"] = pod.shared_memory
    if pod.fs_group:
        spec["securityContext"] |= {"fsGroup": pod.fs_group, "fsGroupChangePolicy": "OnRootMismatch"}
    spec["volumes"] += [volume.dump() for volume in pod.volumes]
    triton, agent = spec["containers"]
    _extend(triton, pod.env, pod.volume_mounts)
    _extend(agent, pod.agent.env, pod.agent.volume_mounts)
    agent["resources"] = _resources(agent["resources"], pod)
    return template


def _extend(container: Json, variables: list[Variable], mounts: list[Mount]) -> None:
    container["env"] += [variable.dump() for variable in variables]
    container["volumeMounts"] += [mount.dump_non_default() for mount in mounts]


def _resources(defaults: Json, pod: PodOptions) -> Json:
    """Merge the agent's resources.

    A default that contradicts the user's gives way, or the API server would refuse the pod.
    """
    given = pod.agent.resources
    requests, limits = defaults["requests"] | given.requests, defaults["limits"] | given.limits
    for name in defaults["requests"].keys() & limits.keys():
        if parse_exact_quantity(requests[name]) > parse_exact_quantity(limits[name]):
            if name not in given.limits:
                limits[name] = requests[name]
            elif name not in given.requests:
                requests[name] = limits[name]
    return {"requests": requests, "limits": limits}
