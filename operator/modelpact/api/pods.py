"""What a user may add to a pod. None of it can clash with our parts, or leave the restricted profile."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from modelpact.api.names import GROUP, INDEX_SECRET, MANAGED_BY_LABEL, POD_IP, STAGING_DIR
from modelpact.api.scalars import Count, Flag, ObjectName, Passthrough, Quantity, Text, matching
from modelpact.api.schema import KEYED, UNIQUE, Keywords, Rule, Schema, at_most_one

OUR_VARIABLES = (
    *("HOME", "TMPDIR", "USER", "NVIDIA_VISIBLE_DEVICES", "POD_NAME"),
    *("MODELPACT_CLAIM_DIR", POD_IP, STAGING_DIR, INDEX_SECRET),
)
OUR_VOLUMES = ("record", "models", "run", "shm", "triton-tmp", "agent-tmp", "claim")
_OUR_PATHS = r"/((models|claim|etc/modelpact|(var/)?run/modelpact)(/.*)?|(var/)?run|etc|dev|dev/shm|tmp)/?"
_OUR_LABELS = rf"([^/]*[.])?{GROUP}/.*|{MANAGED_BY_LABEL}|pod-template-hash"
_OUR_ANNOTATIONS = rf"{GROUP}/.*|[^/]*(apparmor|seccomp)[.]security[.](alpha|beta)[.]kubernetes[.]io/.*"


def _forbidding(pattern: str, message: str, *, keys: bool = False) -> tuple[Any, ...]:
    """Annotations that refuse a string, or a map with a key, that matches."""

    def check(value: Any) -> Any:
        if any(re.fullmatch(pattern, text) for text in (value if keys else [value])):
            raise ValueError(message)
        return value

    rule = f"!{'key' if keys else 'self'}.matches(r'^({pattern})$')"
    validation = {"rule": f"self.all(key, {rule})" if keys else rule, "message": message}
    return AfterValidator(check), Keywords({"x-kubernetes-validations": [validation]})


Objects = Annotated[list[Passthrough], Field(max_length=64)]
Label = Annotated[str, *matching(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?", "lower-case letters, digits and -", 63)]
Labels = Annotated[dict[str, Annotated[str, Field(max_length=63)]], Field(max_length=64)]
PodLabels = Annotated[
    Labels,
    *_forbidding(_OUR_LABELS, f"must not set {GROUP}/*, {MANAGED_BY_LABEL} or pod-template-hash", keys=True),
]
PodAnnotations = Annotated[
    dict[str, Annotated[str, Field(max_length=8192)]],
    Field(max_length=64),
    *_forbidding(_OUR_ANNOTATIONS, f"must not set {GROUP}/*, or an AppArmor or seccomp profile", keys=True),
]
Quantities = Annotated[
    dict[str, Quantity],
    Field(max_length=16),
    *_forbidding("nvidia[.]com/.*", "must not name a GPU: ask for it with gpu", keys=True),
]


class Reference(Schema):
    """An object in the resource's namespace."""

    name: ObjectName = Field(description="The name of the object, in the resource's namespace.")


class Resources(Schema):
    """A container's requests and limits."""

    requests: Quantities = Field({}, description="What the scheduler sets aside.")
    limits: Quantities = Field({}, description="What the container may use at most.")


class Variable(Schema):
    """An environment variable."""

    rules = (at_most_one("value", "value_from"),)

    name: Annotated[
        str,
        *matching(r"[-._A-Za-z][-._A-Za-z0-9]*", "the name of a variable", 253),
        *_forbidding(
            "|".join(OUR_VARIABLES), f"must be none of {', '.join(OUR_VARIABLES)}, which modelpact sets"
        ),
    ] = Field(description="The variable's name.")
    value: Annotated[str, Field(max_length=32 * 1024)] | None = Field(None, description="As in a container.")
    value_from: Passthrough | None = Field(None, description="As in a container.")


class Volume(Schema):
    """A volume, from the sources that the restricted Pod Security profile allows."""

    rules = (
        at_most_one(
            *("config_map", "secret", "empty_dir", "persistent_volume_claim"),
            *("ephemeral", "projected", "csi", "image", "downward_api"),
            required=True,
        ),
    )

    name: Annotated[
        Label,
        *_forbidding(
            "|".join(OUR_VOLUMES), f"must be none of {', '.join(OUR_VOLUMES)}, which modelpact uses"
        ),
    ] = Field(description="What a mount calls it.")
    config_map: Passthrough | None = Field(None, description="As in a pod.")
    secret: Passthrough | None = Field(None, description="As in a pod.")
    empty_dir: Passthrough | None = Field(None, description="As in a pod.")
    persistent_volume_claim: Passthrough | None = Field(None, description="As in a pod.")
    ephemeral: Passthrough | None = Field(None, description="As in a pod.")
    projected: Passthrough | None = Field(None, description="As in a pod.")
    csi: Passthrough | None = Field(None, description="As in a pod.")
    image: Passthrough | None = Field(None, description="As in a pod.")
    downward_api: Passthrough | None = Field(None, alias="downwardAPI", description="As in a pod.")


class Mount(Schema):
    """A volume mount."""

    name: Label = Field(description="One of pod.volumes.")
    mount_path: Annotated[
        str,
        *matching(r"(/[.]*[^/.:][^/:]*)+/?", "an absolute path without . or .. in it", 256),
        *_forbidding(
            _OUR_PATHS,
            "must not cover /tmp or /dev/shm, nor cover or lie in /models, /claim, /etc/modelpact or "
            "/run/modelpact, which modelpact mounts",
        ),
    ] = Field(description="Where the container sees it.")
    sub_path: Text | None = Field(None, description="As in a container.")
    read_only: Flag = Field(False, description="As in a container.")


class ResourceClaim(Schema):
    """A DRA claim."""

    rules = (at_most_one("resource_claim_name", "resource_claim_template_name", required=True),)

    name: Label = Field(description="What the pod calls it.")
    resource_claim_name: ObjectName | None = Field(None, description="A claim that all the pods share.")
    resource_claim_template_name: ObjectName | None = Field(
        None, description="A template from which each pod gets a claim of its own."
    )


Variables = Annotated[list[Variable], Field(max_length=64), KEYED, UNIQUE]
Mounts = Annotated[list[Mount], Field(max_length=32)]


class Agent(Schema):
    """The settings of the agent's container."""

    env: Variables = Field([], description="More variables for the agent, such as HTTPS_PROXY.")
    volume_mounts: Mounts = Field([], description="Where the agent sees pod.volumes.")
    resources: Resources = Field(Resources(), description="Each amount replaces the agent's default.")


def _mounted(mounts: str) -> str:
    return f"{mounts}.all(mount, has(self.volumes) && self.volumes.exists(each, each.name == mount.name))"


class PodOptions(Schema):
    """The settings that a user adds to a pod."""

    rules = (
        Rule(
            "every volume mount must name one of volumes",
            f"(!has(self.volumeMounts) || {_mounted('self.volumeMounts')}) && "
            f"(!has(self.agent) || !has(self.agent.volumeMounts) || {_mounted('self.agent.volumeMounts')})",
            lambda self: (
                {mount.name for mount in (*self.volume_mounts, *self.agent.volume_mounts)}
                <= {volume.name for volume in self.volumes}
            ),
        ),
    )

    labels: PodLabels = Field({}, description="More labels for the pod.")
    annotations: PodAnnotations = Field({}, description="More annotations for the pod.")
    node_selector: Labels = Field({}, description="As in a pod.")
    tolerations: Objects = Field([], description="As in a pod. One for the GPU's taint is added.")
    affinity: Passthrough | None = Field(None, description="As in a pod. The GPU's needs are added to it.")
    topology_spread_constraints: Objects = Field(
        [], description="As in a pod. One without a labelSelector spreads this resource's pods."
    )
    priority_class_name: ObjectName | None = Field(None, description="As in a pod.")
    runtime_class_name: ObjectName | None = Field(None, description="As in a pod, such as nvidia.")
    resource_claims: Annotated[list[ResourceClaim], Field(max_length=16), KEYED, UNIQUE] = Field(
        [], description="DRA claims, all given to Triton. With any, the model gets a GPU or is refused."
    )
    service_account_name: ObjectName | None = Field(None, description="As in a pod.")
    image_pull_secrets: list[Reference] = Field([], max_length=16, description="As in a pod.")
    fs_group: Count | None = Field(None, description="The group that owns the pod's volumes.")
    env: Variables = Field([], description="More variables for Triton.")
    volumes: Annotated[list[Volume], Field(max_length=32), KEYED, UNIQUE] = Field(
        [], description="More volumes, of the kinds that the restricted Pod Security profile allows."
    )
    volume_mounts: Mounts = Field([], description="Where Triton sees the volumes.")
    shared_memory: Quantity | None = Field(
        None, description="The size of /dev/shm. Left out, only the pod's memory limits it."
    )
    agent: Agent = Field(Agent(), description="Settings of the container that fetches and verifies.")
