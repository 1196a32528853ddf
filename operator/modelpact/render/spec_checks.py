"""Every check of a spec that needs neither the model nor a server.

No message repeats a credential that it finds. An amount that the API server would refuse in a pod is an
Error, and one whose unit is probably wrong is a Warning.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from modelpact.agentapi.record import has_sequences
from modelpact.api.addresses import has_password, has_signature
from modelpact.api.deployment import Format, Spec
from modelpact.api.endpoint import Endpoint
from modelpact.api.names import EVALUATION_PREFIX
from modelpact.api.pods import PodOptions, Resources, Variable
from modelpact.api.pool import PoolSpec
from modelpact.api.scalars import closest_match, parse_exact_quantity
from modelpact.api.status import Violation
from modelpact.api.targets import Gpu, PodSettings
from modelpact.contract.catalogue import ADDRESS_SIGNED, AMOUNT_UNLIKELY, INVALID_SPEC, ViolationError
from modelpact.contract.consistency import check_interface, check_verification, check_waived_tensors
from modelpact.contract.evaluation_checks import DATA_FIELD, check_evaluation
from modelpact.contract.findings import Finding
from modelpact.contract.interface import ModelInterface
from modelpact.contract.openvino import check_openvino

SPEC = "Spec"

_READABLE = "which anyone who may read the resource can see"
# The keys of a Secret that stand for an address's user and password, by its scheme.
_SECRET_KEYS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "GOOGLE_SERVICE_ACCOUNT_KEY",
    "az": "AZURE_STORAGE_ACCOUNT_KEY",
    "hf": "HF_TOKEN",
    "oci": "OCI_USERNAME and OCI_PASSWORD",
}
_HTTP_KEY = "HTTP_AUTHORIZATION (`Basic ` and the base64 of USER:PASSWORD)"

Amounts = Mapping[str, int | str]

_STANDARD = ["cpu", "memory", "ephemeral-storage"]
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_QUALIFIED = re.compile(rf"{_LABEL}(\.{_LABEL})*/[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?")
_HUGE_PAGES = "hugepages-"
_MANY_CORES = 200
_FEW_MILLICORES = 10
_LEAST_CONTAINER_MEMORY = 16 * 2**20
_LEAST_BYTES = 2**20
_MOST_BYTES = 64 * 2**40


def declared_interface(spec: Spec) -> ModelInterface | None:
    """Return the contract with its batching, if the spec declares one."""
    return ModelInterface.of(spec.contract, spec.batching) if spec.contract else None


def check_spec(spec: Spec, inferred: ModelInterface | None = None) -> Finding:
    """Run the Spec check. `inferred` stands in for a contract that the spec leaves out."""
    interface = declared_interface(spec) or inferred
    violations = [
        *(check_interface(interface) if interface else ()),
        *check_verification(spec.verification),
        *(check_waived_tensors(interface, spec) if interface else ()),
        *check_evaluation(spec.verification.evaluation, interface),
        *_config(spec),
        *_requirements(spec),
        *(check_openvino(spec) if spec.model.format is Format.OPENVINO else ()),
        *_mesh(spec),
        *_split_sequences(spec),
        *credentials_in_spec(spec),
        *amounts_in_spec(spec),
    ]
    return Finding.of(SPEC, violations, "its fields agree with each other")


def check_pool_spec(pool: PoolSpec) -> Finding:
    """Run the Spec check of a ModelPool."""
    violations = [
        *credentials_in_pod(pool.pod, "spec.pod"),
        *amounts_in_pod(pool, "spec"),
        *unlikely_size(pool.memory, "spec.memory"),
    ]
    return Finding.of(SPEC, violations, "its fields are valid")


def membership_violation(spec: Spec, pool: PoolSpec) -> Violation | None:
    """Report storage that a member needs and its pool does not list.

    A pod cannot mount more without a restart.
    """
    secret = spec.model.secret_ref and spec.model.secret_ref.name
    for kind, name, field, listed, where in (
        ("Secret", secret, "spec.model.secretRef", pool.secret_refs, "secretRefs"),
        ("claim", spec.model.claim, "spec.model.uri", pool.claim_refs, "claimRefs"),
        ("claim", spec.evaluation_claim, f"{DATA_FIELD}.uri", pool.claim_refs, "claimRefs"),
    ):
        if name and name not in (reference.name for reference in listed):
            return INVALID_SPEC.at(
                f"{field} names the {kind} {name}, which the pool's pods do not have",
                field=field,
                fix=f"add it to the pool's spec.{where}",
            )
    return None


def _mesh(spec: Spec) -> Iterator[Violation]:
    if spec.model_mesh:
        # This loads every format's reader, and most specs are not for ModelMesh.
        from modelpact.render.mesh.spec_checks import check_mesh

        yield from check_mesh(spec)


def _split_sequences(spec: Spec) -> Iterator[Violation]:
    if spec.rollout and spec.rollout.needs_routes and has_sequences(spec.model.config):
        yield INVALID_SPEC.at(
            "the model serves sequences, and a step with a weight would split one between two revisions",
            field="spec.rollout.steps",
            fix="give every step weight 0, or remove spec.rollout",
        )


def _requirements(spec: Spec) -> Iterator[Violation]:
    if not spec.model.requirements:
        return
    from modelpact.formats.requirements import FIELD, BadLineError, included_path, parse_line

    for index, text in enumerate(spec.model.requirements):
        try:
            if not included_path(text):
                parse_line(text)
        except BadLineError as error:
            yield INVALID_SPEC.at(f"{FIELD}[{index}] {error}", field=f"{FIELD}[{index}]", fix=error.fix)


def _config(spec: Spec) -> Iterator[Violation]:
    if spec.model.config:
        # This loads protobuf, and most specs have no config.
        from modelpact.render.config import extra_config

        try:
            extra_config(spec)
        except ViolationError as error:
            yield error.violation


def credentials_in_spec(spec: Spec) -> Iterator[Violation]:
    """Report each address that holds a password as an Error, and a signed address as a Warning."""
    yield from _in_model_address(spec)
    if uri := spec.verification.evaluation and spec.verification.evaluation.data.uri:
        secret = (
            f"the Secret that spec.model.secretRef names, with {EVALUATION_PREFIX} before each key's name"
        )
        yield from _in_address(uri, f"{DATA_FIELD}.uri", secret, "no revision can be evaluated")
    if staging := spec.model_mesh and spec.model_mesh.staging:
        yield from _in_variables(staging.env or (), "spec.modelMesh.staging.env")
    if spec.triton is None:
        return
    keda = spec.triton.autoscaling and spec.triton.autoscaling.keda
    if keda and has_password(keda.prometheus_url):
        yield _password(
            "spec.triton.autoscaling.keda.prometheusUrl",
            "put the user and password in a Secret, name that in a TriggerAuthentication's secretTargetRef, "
            "and set authenticationRef and `authModes: basic`",
        )
    yield from credentials_in_pod(spec.triton.pod, "spec.triton.pod")


def credentials_in_pod(pod: PodOptions, path: str) -> Iterator[Violation]:
    """Report each variable, such as HTTPS_PROXY, whose value is an address with a password."""
    yield from _in_variables(pod.env, f"{path}.env")
    yield from _in_variables(pod.agent.env, f"{path}.agent.env")


def plaintext_violation(endpoint: Endpoint, *, published_tls: bool | None = None) -> Violation | None:
    """Report a Secret that would be sent without TLS, unless the endpoint allows that.

    `published_tls` is whether an InferenceService's status asks for TLS, where that is known.
    """
    if endpoint.secret_ref is None or endpoint.allow_plaintext_credentials or endpoint.tls:
        return None
    if endpoint.url and endpoint.url.startswith(("https:", "grpcs:")):
        return None
    if endpoint.inference_service_ref and published_tls is not False:
        return None
    secure = (
        "start spec.endpoint.url with https:// or grpcs://" if endpoint.url else "set spec.endpoint.tls: {}"
    )
    return INVALID_SPEC.at(
        f"the Secret {endpoint.secret_ref.name} would be sent in plain text, since TLS is not turned on",
        field="spec.endpoint.secretRef",
        fix=f"{secure} if the server has TLS; if something else protects the connection, such as a service "
        "mesh, set spec.endpoint.allowPlaintextCredentials: true",
    )


def _in_model_address(spec: Spec) -> Iterator[Violation]:
    # Without staging, ModelMesh fetches the files itself, with credentials of its own.
    read_by_mesh = spec.model_mesh is not None and spec.model_mesh.staging is None
    secret = "a Secret that spec.model.secretRef names" + ", with spec.modelMesh.staging" * read_by_mesh
    return _in_address(spec.model.uri, "spec.model.uri", secret, "no new pod can fetch the model")


def _in_address(uri: str, field: str, secret: str, once_expired: str) -> Iterator[Violation]:
    """`secret` says where credentials belong, and `once_expired` what follows when a signature expires."""
    if has_password(uri):
        keys = _SECRET_KEYS.get(uri.partition("://")[0], _HTTP_KEY)
        yield _password(field, f"set {keys} in {secret}")
    elif has_signature(uri):
        yield ADDRESS_SIGNED.at(
            f"{field} has a signature or token in its query, {_READABLE}; once that expires, {once_expired}",
            field=field,
            fix="use an address without it, and set the storage's keys, AZURE_STORAGE_SAS_TOKEN or "
            f"HTTP_SECRET_QUERY in {secret}",
        )


def _in_variables(variables: Sequence[Variable], path: str) -> Iterator[Violation]:
    for index, variable in enumerate(variables):
        # Kubernetes fills $(NAME) in from another variable, which may come from a Secret.
        value = re.sub(r"\$\(\w+\)", "", variable.value or "")
        if re.fullmatch(r"[A-Za-z][-+.\w]*://\S+", value) and has_password(value):
            yield _password(
                f"{path}[{index}].value", "put the whole value in a Secret, and use valueFrom.secretKeyRef"
            )


def _password(field: str, fix: str) -> Violation:
    return INVALID_SPEC.at(
        f"{field} holds a password, {_READABLE}", field=field, fix=f"take it out of the address; {fix}"
    )


def amounts_in_spec(spec: Spec) -> Iterator[Violation]:
    """Check every amount in a ModelDeployment's spec."""
    if spec.triton:
        yield from amounts_in_pod(spec.triton, "spec.triton")
    if spec.pool:
        yield from unlikely_size(spec.pool.memory, "spec.pool.memory")
    if runtime := spec.model_mesh and spec.model_mesh.own_runtime:
        yield from _triton_amounts(runtime.resources or Resources(), runtime.gpu, "spec.modelMesh.runtime")
        yield from unlikely_size(runtime.capacity, "spec.modelMesh.runtime.capacity")
    if (staging := spec.model_mesh and spec.model_mesh.staging) and staging.resources:
        yield from amounts_in_container(staging.resources, "spec.modelMesh.staging.resources")


def amounts_in_pod(settings: PodSettings, path: str) -> Iterator[Violation]:
    """Check the amounts in the pod settings at the field `path`."""
    yield from _triton_amounts(settings.resources, settings.gpu, path)
    yield from unlikely_size(settings.pod.shared_memory, f"{path}.pod.sharedMemory")
    yield from amounts_in_container(settings.pod.agent.resources, f"{path}.pod.agent.resources")


def amounts_in_container(resources: Resources, path: str) -> Iterator[Violation]:
    """Check the requests and limits at the field `path`. No default can make valid ones invalid."""
    yield from _invalid_amounts(resources.requests, resources.limits, path)
    yield from _unlikely_amounts(resources, path)


def unlikely_size(size: int | str | None, field: str, least: int = _LEAST_BYTES) -> Iterator[Violation]:
    """Warn of a number of bytes that no machine would have. Zero is taken as meant."""
    if size is None or not (count := parse_exact_quantity(size)) or least <= count <= _MOST_BYTES:
        return
    if count > _MOST_BYTES:
        why = "more than a node has"
    elif str(size).endswith("m"):
        why = "and m means thousandths of a byte"
    else:
        why = f"which is only {math.ceil(count)} byte{'s' * (count > 1)}"
    yield AMOUNT_UNLIKELY.at(
        f"{field} is {size}, {why}", field=field, fix="write a size with its unit, such as 512Mi or 4Gi"
    )


def _triton_amounts(resources: Resources, gpu: Gpu | None, path: str) -> Iterator[Violation]:
    gpus = {gpu.resource_name: gpu.count} if gpu else {}
    yield from _invalid_amounts(resources.requests, resources.limits | gpus, f"{path}.resources")
    yield from _unlikely_amounts(resources, f"{path}.resources")
    if gpu:
        yield from unlikely_size(gpu.min_memory, f"{path}.gpu.minMemory")


def _invalid_amounts(requests: Amounts, limits: Amounts, path: str) -> Iterator[Violation]:
    """Apply the rules of Kubernetes' ValidateContainerResourceRequirements."""
    for side, amounts in (("requests", requests), ("limits", limits)):
        for name, size in amounts.items():
            field = f"{path}.{side}.{name}"
            problem = _bad_entry(name, size)
            if not problem and side == "requests":
                problem = _bad_request(name, size, limits.get(name))
            if problem:
                yield INVALID_SPEC.at(f"{field} {problem[0]}", field=field, fix=problem[1])


def _bad_entry(name: str, size: int | str) -> tuple[str, str] | None:
    """Return what is wrong with one name and amount, and the fix."""
    if not (name in _STANDARD or name.startswith(_HUGE_PAGES) or _QUALIFIED.fullmatch(name)):
        meant = "the gpu field" if "gpu" in name.lower() else closest_match(name, _STANDARD)
        return "is not a resource of a container", f"use {meant or 'cpu, memory, or a name with a domain'}"
    if _is_extended(name) and _thousandths(size) % 1000:
        return f"is {size}, and must be a whole number", "ask for whole devices"
    return None


def _bad_request(name: str, request: int | str, limit: int | str | None) -> tuple[str, str] | None:
    """Return how a request disagrees with its limit, and the fix."""
    if _is_extended(name) or name.startswith(_HUGE_PAGES):
        if limit is None or _thousandths(request) != _thousandths(limit):
            found = "no limit" if limit is None else f"a limit of {limit}"
            return f"is {request} with {found}, and the two must be equal", "set it in limits only"
    elif limit is not None and _thousandths(request) > _thousandths(limit):
        return f"is {request}, which is above its limit of {limit}", "lower the request, or raise the limit"
    return None


def _unlikely_amounts(resources: Resources, path: str) -> Iterator[Violation]:
    for side, amounts in (("requests", resources.requests), ("limits", resources.limits)):
        is_limit = side == "limits"
        if "cpu" in amounts:
            yield from _unlikely_cpu(amounts["cpu"], f"{path}.{side}.cpu", is_limit=is_limit)
        least = _LEAST_CONTAINER_MEMORY if is_limit else _LEAST_BYTES
        yield from unlikely_size(amounts.get("memory"), f"{path}.{side}.memory", least)
        yield from unlikely_size(amounts.get("ephemeral-storage"), f"{path}.{side}.ephemeral-storage")


def _unlikely_cpu(size: int | str, field: str, *, is_limit: bool) -> Iterator[Violation]:
    millicores = _thousandths(size)
    if millicores >= _MANY_CORES * 1000:
        why = f"which is {millicores // 1000} cores"
    elif is_limit and 0 < millicores < _FEW_MILLICORES:
        why = "which is less than a hundredth of a core"
    else:
        return
    yield AMOUNT_UNLIKELY.at(
        f"{field} is {size}, {why}",
        field=field,
        fix="write cores or thousandths of one, such as 2 or 500m; are cpu and memory swapped?",
    )


def _is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def _thousandths(size: int | str) -> int:
    """Round up, as the API server does before it compares."""
    return math.ceil(parse_exact_quantity(size) * 1000)
