"""How the agent of a dedicated pod or a staging Job gets its Secrets.

Variables are fixed when a container starts, so each Secret is mounted too, and the agent reads that at every
fetch. The variables stay for earlier agents, and so that the kubelet names a Secret that is missing.
"""

import copy
from collections.abc import Iterator

from modelpact.agentapi.packages import PackageIndex
from modelpact.api.deployment import Resource
from modelpact.api.names import AT_START_PREFIX, CREDENTIALS_DIR
from modelpact.api.references import SECRET, references_in
from modelpact.api.schema import Json
from modelpact.api.status import Violation
from modelpact.contract.catalogue import INVALID_SPEC


def with_secret_mounts(template: Json) -> Json:
    """Return the template with a mount in the agent for each Secret that gives it variables.

    The agent must be its last container.
    """
    if mounts_secrets(template["spec"]["containers"][-1]):
        return template
    template = copy.deepcopy(template)
    pod, agent = template["spec"], template["spec"]["containers"][-1]
    for index, source in enumerate(list(agent.get("envFrom", ()))):
        prefix, volume = source.get("prefix", ""), f"modelpact-secret-{index}"
        path = f"/run/{volume}"
        secret = {"secretName": source["secretRef"]["name"], "optional": True}
        pod["volumes"].append({"name": volume, "secret": secret})
        agent["volumeMounts"].append({"name": volume, "mountPath": path, "readOnly": True})
        agent["env"].append({"name": CREDENTIALS_DIR.format(prefix), "value": path})
        # The copies tell the agent which of its variables the mount replaces.
        agent["envFrom"].append(copy.deepcopy(source) | {"prefix": AT_START_PREFIX + prefix})
    return template


def index_secret_uses(resource: Resource, index: PackageIndex | None) -> Iterator[Violation]:
    """Refuse each field that names the package index's Secret, through which a model could read it."""
    for reference in references_in(resource) if index and index.secret else ():
        if index and reference.name == index.secret and SECRET in reference.names.kinds:
            yield INVALID_SPEC.at(
                f"{reference.field} names {reference.name}, the Secret that is only for installing packages",
                field=reference.field,
                fix="put what the model needs in a Secret of another name",
            )


def mounts_secrets(agent: Json) -> bool:
    """Whether this container has the mounts that `with_secret_mounts` adds."""
    return any(source.get("prefix", "").startswith(AT_START_PREFIX) for source in agent.get("envFrom", ()))
