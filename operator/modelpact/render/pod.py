"""The pod: Triton, and the agent that decides whether it gets traffic."""

import copy
from collections.abc import Iterable

from modelpact.agentapi.record import config_sets, has_sequences
from modelpact.api import names
from modelpact.api.deployment import Format, Spec
from modelpact.api.pods import Mount, PodOptions, Variable
from modelpact.api.schema import Json
from modelpact.api.targets import PodSettings, Triton
from modelpact.render import health, istio, scheduling, threads
from modelpact.render.defaults import Defaults
from modelpact.render.metadata import labels, selector, without_empty
from modelpact.render.secrets import with_secret_mounts
from modelpact.render.triton_script import EXIT_SECONDS, MODELS, TRITON_SCRIPT

TRITON, AGENT = "triton", "agent"
USER = 1000  # triton-server, in NVIDIA's image.
# Time for every kube-proxy to hear that the pod is going, while it still answers.
DRAIN_SECONDS = 5
# A gRPC client keeps its connection. Asked to reconnect this often, it leaves during the drain, and also
# finds new replicas. Calls in flight go on, and so do streams.
CONNECTION_SECONDS = 3
_CONNECTION_AGE_FLAG = f"--grpc-max-connection-age={CONNECTION_SECONDS * 1000}"

_RECORD, _RUN, _CLAIM = "/etc/modelpact", "/run/modelpact", "/claim"
_EVALUATION_VOLUME, _EVALUATION_CLAIM = "modelpact-evaluation", "/modelpact-evaluation"
_INDEX_VOLUME = "modelpact-package-index"
_SECURITY_CONTEXT = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


def record_name(name: str, revision: str) -> str:
    """Return the name of the ConfigMap that holds a revision's record."""
    return f"{name}-{revision}"


def pod_template(
    name: str, revision: str, spec: Spec, defaults: Defaults, *, lasting_connections: bool = False
) -> Json:
    """Return a dedicated pod's template. With `lasting_connections`, no gRPC client is asked to reconnect."""
    target, secret = spec.triton or Triton(), spec.model.secret_ref
    resources = defaults.resources.for_triton(target.resources)
    flags = [*triton_flags(spec), *threads.model_thread_flags(resources, spec.model.config)]
    # A client that reconnects may reach another pod, and a sequence must stay on one.
    if not (lasting_connections or has_sequences(spec.model.config) or spec.model.format is Format.TRITON):
        flags.append(_CONNECTION_AGE_FLAG)
    record = {"configMap": {"name": record_name(name, revision)}}
    template = bare_template(target, defaults, peers=selector(name), record=record, flags=flags)
    template["metadata"]["labels"] = labels(name) | {names.REVISION_LABEL: revision}
    pod, agent = template["spec"], template["spec"]["containers"][1]
    # Only this container gets the storage's credentials. A Python model runs in the other.
    if secret:
        agent["envFrom"] = [{"secretRef": {"name": secret.name}}]
    if claim := spec.model.claim:
        _mount_claim(pod, claim, "claim", _CLAIM)
        agent["env"] += _variables({"MODELPACT_CLAIM_DIR": _CLAIM})
    if claim := spec.evaluation_claim:
        _mount_claim(pod, claim, _EVALUATION_VOLUME, _EVALUATION_CLAIM)
        agent["env"] += _variables({names.EVALUATION_CLAIM: f"{claim}={_EVALUATION_CLAIM}"})
    return with_secret_mounts(with_additions(template, target.pod))


def _mount_claim(pod: Json, claim: str, volume: str, path: str) -> None:
    """Mount a claim in the agent alone, read-only."""
    pod["volumes"].append({"name": volume, "persistentVolumeClaim": {"claimName": claim, "readOnly": True}})
    pod["containers"][1]["volumeMounts"].append({"name": volume, "mountPath": path, "readOnly": True})


def mounted_evaluation_claim(template: Json) -> str | None:
    """Return the claim that a dedicated pod's template mounts for evaluation data."""
    volumes = (volume for volume in template["spec"]["volumes"] if volume["name"] == _EVALUATION_VOLUME)
    return next((volume.get("persistentVolumeClaim", {}).get("claimName") for volume in volumes), None)


def bare_template(
    target: PodSettings, defaults: Defaults, *, peers: dict[str, str], record: Json, flags: list[str]
) -> Json:
    """Return a template with no labels, no storage and nothing that `with_additions` adds.

    `record` is the volume that the agent reads, and `peers` selects the pod and its replicas.
    """
    secrets = dict.fromkeys(
        [*(secret.name for secret in target.pod.image_pull_secrets), *defaults.image_pull_secrets]
    )
    pod: Json = {
        "containers": [_triton(target, defaults, flags), _agent(target, defaults)],
        "volumes": [
            {"name": "record", **record},
            {"name": "models", "emptyDir": {}},
            {"name": "run", "emptyDir": {"medium": "Memory"}},
            {"name": "shm", "emptyDir": {"medium": "Memory"}},
            {"name": "triton-tmp", "emptyDir": {}},
            {"name": "agent-tmp", "emptyDir": {}},
        ],
        "securityContext": {
            "runAsNonRoot": True,
            **({} if defaults.any_user_id else {"runAsUser": USER, "runAsGroup": USER}),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": DRAIN_SECONDS + EXIT_SECONDS + 5,
        "serviceAccountName": target.pod.service_account_name,
        "imagePullSecrets": [{"name": secret} for secret in secrets],
        **scheduling.placement(target, peers),
    }
    if defaults.package_index and defaults.package_index.secret:
        _mount_index_secret(pod, defaults.package_index.secret)
    metadata = {"annotations": {"kubectl.kubernetes.io/default-container": TRITON}}
    return {"metadata": metadata, "spec": without_empty(pod)}


def _mount_index_secret(pod: Json, secret: str) -> None:
    """Mount the package index's Secret in the agent alone. A namespace that installs nothing may lack it."""
    agent, path = pod["containers"][1], f"/run/{_INDEX_VOLUME}"
    pod["volumes"].append({"name": _INDEX_VOLUME, "secret": {"secretName": secret, "optional": True}})
    agent["volumeMounts"].append({"name": _INDEX_VOLUME, "mountPath": path, "readOnly": True})
    agent["env"] += _variables({names.INDEX_SECRET: f"{secret}={path}"})


def ages_connections(template: Json) -> bool:
    """Whether the pod's Triton makes gRPC clients reconnect."""
    return _CONNECTION_AGE_FLAG in template["spec"]["containers"][0]["args"]


def agent_image(template: Json) -> str:
    return str(template["spec"]["containers"][1]["image"])


def with_agent(template: Json, image: str, pull_secrets: Iterable[str]) -> Json:
    """Return the template with another agent image. Every agent takes the arguments of earlier ones.

    Its pods are replaced anyway, so a template from before Secrets were mounted gains the mount.
    """
    template = with_secret_mounts(copy.deepcopy(template))
    pod = template["spec"]
    pod["containers"][1]["image"] = template["metadata"]["annotations"][names.AGENT_ANNOTATION] = image
    for secret in ({"name": name} for name in pull_secrets):
        if secret not in pod.setdefault("imagePullSecrets", []):
            pod["imagePullSecrets"].append(secret)
    return template


def with_default_resources(template: Json, spec: Spec, defaults: Defaults) -> Json:
    """Return a dedicated pod or its template with these default resources, and the threads that follow."""
    fresh = {found["name"]: found for found in pod_template("", "", spec, defaults)["spec"]["containers"]}
    template = copy.deepcopy(template)
    for container in template["spec"]["containers"]:
        rendered = fresh.get(container["name"], container)
        if container.get("resources") != rendered.get("resources"):
            container["resources"] = rendered.get("resources", {})
            container |= threads.with_threads_of(container, rendered)
    return template


def triton_flags(spec: Spec) -> list[str]:
    """Return Triton's flags that depend on the model."""
    return ["--cache-config=local,size=67108864"] if config_sets(spec.model.config, "response_cache") else []


def _triton(target: PodSettings, defaults: Defaults, more_flags: list[str]) -> Json:
    target = target.replace(resources=defaults.resources.for_triton(target.resources))
    ports = {"http": names.HTTP_PORT, "grpc": names.GRPC_PORT, "metrics": names.METRICS_PORT}
    flags = [
        f"--model-repository={MODELS}",
        "--model-control-mode=explicit",
        "--exit-on-error=false",
        # Otherwise one failed load keeps /v2/health/ready at 400 until Triton restarts.
        "--strict-readiness=false",
        f"--exit-timeout-secs={EXIT_SECONDS}",
        *(
            flag
            for name, port in ports.items()
            for flag in (f"--{name}-address=0.0.0.0", f"--{name}-port={port}")
        ),
        *more_flags,
    ]
    environment = {"HOME": "/tmp", "TMPDIR": "/tmp", "USER": "triton"}
    environment |= threads.thread_variables(target.resources)
    if not target.gpu:
        # NVIDIA's image asks for every GPU of its node, whatever the scheduler gave it. A claim's GPUs do not
        # come by this variable, and an API server without DRA drops the claim.
        environment["NVIDIA_VISIBLE_DEVICES"] = "void"
    return without_empty(
        {
            "name": TRITON,
            "image": defaults.mirrored(target.image or defaults.triton_image),
            # No command, since the image's entrypoint sets up CUDA's forward compatibility.
            "args": ["/bin/sh", "-c", TRITON_SCRIPT, "triton", f"{_RUN}/key", *flags],
            "env": [*_variables(environment), _pod_field(names.POD_IP, "status.podIP")],
            "ports": [{"name": name, "containerPort": port} for name, port in ports.items()],
            "resources": scheduling.resources(target),
            **health.triton_probes(),
            "lifecycle": {"preStop": {"sleep": {"seconds": DRAIN_SECONDS}}},
            "volumeMounts": [
                {"name": "models", "mountPath": MODELS, "readOnly": True},
                {"name": "run", "mountPath": _RUN},
                {"name": "shm", "mountPath": "/dev/shm"},
                {"name": "triton-tmp", "mountPath": "/tmp"},
            ],
            "securityContext": _SECURITY_CONTEXT,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
    )


def _agent(target: PodSettings, defaults: Defaults) -> Json:
    return {
        "name": AGENT,
        "image": defaults.agent_image,
        "args": [
            "agent",
            f"--record={_RECORD}",
            f"--volume={MODELS}",
            f"--key-file={_RUN}/key",
            f"--listen=0.0.0.0:{names.AGENT_PORT}",
            f"--triton-grpc=127.0.0.1:{names.GRPC_PORT}",
            f"--triton-http=127.0.0.1:{names.HTTP_PORT}",
        ],
        "env": [
            _pod_field("POD_NAME", "metadata.name"),
            _pod_field(names.POD_IP, "status.podIP"),
            *_variables({"HOME": "/tmp", "TMPDIR": "/tmp"}),
        ],
        "ports": [{"name": "agent", "containerPort": names.AGENT_PORT}],
        "resources": defaults.resources.for_agent(target.pod.agent.resources).dump(),
        **health.agent_probes(),
        "volumeMounts": [
            {"name": "record", "mountPath": _RECORD, "readOnly": True},
            {"name": "models", "mountPath": MODELS},
            {"name": "run", "mountPath": _RUN, "readOnly": True},
            {"name": "agent-tmp", "mountPath": "/tmp"},
        ],
        "securityContext": _SECURITY_CONTEXT,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _variables(environment: dict[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in environment.items()]


def _pod_field(name: str, path: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}}


def with_additions(template: Json, pod: PodOptions) -> Json:
    """Return the template with the user's labels, volumes and variables.

    The schema has refused anything that conflicts with ours.
    Its containers must be Triton and then the agent, and its /dev/shm the volume `shm`.
    """
    template = copy.deepcopy(template)
    metadata, spec = template["metadata"], template["spec"]
    metadata["labels"] = pod.labels | metadata["labels"]
    metadata["annotations"] = istio.with_agent_port_excluded(metadata["annotations"] | pod.annotations)
    if pod.shared_memory:
        shared = next(volume for volume in spec["volumes"] if volume["name"] == "shm")
        shared["emptyDir"]["sizeLimit"] = pod.shared_memory
    if pod.fs_group:
        spec["securityContext"] |= {"fsGroup": pod.fs_group, "fsGroupChangePolicy": "OnRootMismatch"}
    spec["volumes"] += [volume.dump() for volume in pod.volumes]
    triton, agent = spec["containers"]
    _extend(triton, pod.env, pod.volume_mounts)
    _extend(agent, pod.agent.env, pod.agent.volume_mounts)
    return template


def _extend(container: Json, variables: list[Variable], mounts: list[Mount]) -> None:
    # The user may set a count of threads, and the API server refuses a name that is applied twice.
    given = {variable.name for variable in variables}
    ours = [entry for entry in container["env"] if entry["name"] not in given]
    container["env"] = ours + [variable.dump() for variable in variables]
    container["volumeMounts"] += [mount.dump_non_default() for mount in mounts]
