"""A revision's record: its name, its first state, and the ConfigMap that holds it."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from modelpact.agentapi.packages import PackageIndex
from modelpact.agentapi.record import CONFIG_KEY, RECORD_KEY, ModelMeshState, Record, State, sample_key
from modelpact.api.deployment import Metadata, ModelDeployment, Spec
from modelpact.api.names import GROUP, REVISION_LABEL, VERIFY_AT_ANNOTATION
from modelpact.api.pods import Reference
from modelpact.api.schema import Json, fingerprint
from modelpact.api.targets import ModelMesh, Triton
from modelpact.api.verification import ConfigMapKey
from modelpact.render.defaults import Defaults
from modelpact.render.mesh.jobs import job_template
from modelpact.render.metadata import child_of, config_map_of, without_empty
from modelpact.render.pod import pod_template, record_name

CHECKSUM_ANNOTATION = f"{GROUP}/checksum"
REVISION_LENGTH = 8

# What determines a pod and its answers. The rest of the spec applies without restarting one.
HASHED_FIELDS = {"model", "contract", "batching", "triton", "pool", "modelMesh"}


@dataclass(frozen=True)
class StoredRecord:
    """A record, and the samples copied from ConfigMaps, by key."""

    record: Record
    samples: Mapping[str, bytes] = field(default_factory=dict)
    # When its ConfigMap was made. Only a record that is as it was read has this.
    created: str | None = field(default=None, compare=False)

    @property
    def text(self) -> str:
        return json.dumps(self.record.dump(), sort_keys=True, separators=(",", ":"), ensure_ascii=False)

    def changed(self, **changes: object) -> Self:
        """Return a copy with these fields changed, and its config hash up to date."""
        new = self.record.replace(**changes)
        unhealed = () if new.heals else (False,)
        compared = (new.comparison.dump(),) if new.comparison else ()
        asked = (new.revision, new.asked_by) if new.asked_by else ()
        counted = (new.traffic_window,) if new.traffic_window else ()
        index = (new.package_index.dump(),) if new.package_index else ()
        optional = (*unhealed, *compared, *asked, *counted, *index)
        config_hash = fingerprint(new.state, new.attempt, new.digest, new.verifier_pod, *optional)
        return type(self)(new.replace(config_hash=config_hash), self.samples)


def spec_hash(spec: Spec) -> str:
    """Hash the part of a spec that needs a new revision when it changes."""
    spec = spec.replace(
        triton=spec.triton and spec.triton.revision_fields(),
        pool=spec.pool and spec.pool.replace(memory=None),
        model_mesh=spec.model_mesh and spec.model_mesh.revision_fields(),
    )
    essentials = {
        key: value for key, value in spec.dump_non_default().items() if key in HASHED_FIELDS and value != {}
    }
    return fingerprint(essentials, length=REVISION_LENGTH)


def verify_at(metadata: Metadata) -> str:
    """Return the verify-at annotation, or its hash if it is long."""
    value = metadata.annotations.get(VERIFY_AT_ANNOTATION, "")
    return value if len(value) <= 128 else fingerprint(value)


def attempt_of(resource: ModelDeployment, samples: Mapping[str, bytes]) -> str:
    """Hash all that needs a new verification when it changes."""
    # With the uid, a pod left from a deleted resource of this name cannot speak for this one.
    verification = resource.spec.verification.checked_settings.dump_non_default()
    return fingerprint(resource.metadata.uid, verification, verify_at(resource.metadata), _encoded(samples))


def new_record(
    resource: ModelDeployment,
    revision: str,
    requested: int,
    samples: Mapping[str, bytes],
    defaults: Defaults,
    *,
    sequential: bool = False,
) -> StoredRecord:
    """Make a revision's first record. It holds the operator's defaults, so new ones restart no pod."""
    name, spec = resource.metadata.name, resource.spec
    verification = spec.verification.checked_settings
    kept = Spec(model=spec.model, contract=spec.contract, batching=spec.batching, verification=verification)
    if spec.model_mesh:
        mesh = _with_defaults(spec.model_mesh, defaults)
        kept = kept.replace(model_mesh=mesh)
        template = job_template(name, revision, kept, mesh.staging, defaults) if mesh.staging else {}
    elif spec.pool:
        kept, template = kept.replace(pool=spec.pool), {}
    else:
        triton = (spec.triton or Triton()).revision_fields()
        kept = kept.replace(triton=triton.replace(image=triton.image or defaults.triton_image))
        # A gateway follows the pods by itself, and one written in Go may fail a call when told to reconnect.
        lasting = sequential or spec.routes.grpc is not None
        template = pod_template(name, revision, kept, defaults, lasting_connections=lasting)
    record = Record(
        name=name,
        revision=revision,
        spec_hash=spec_hash(spec),
        spec=kept,
        template=template,
        requested=requested,
        attempt=attempt_of(resource, samples),
        verify_at=verify_at(resource.metadata),
        mesh=ModelMeshState() if spec.model_mesh else None,
        sequential=True if sequential and kept.triton else None,
        self_heal=self_heal_of(spec),
    )
    return StoredRecord(record, samples).changed(package_index=package_index_of(record, defaults))


def package_index_of(record: Record, defaults: Defaults) -> PackageIndex | None:
    """Return the admin's settings for a record, unless it is known that its pods install nothing."""
    may_install = record.packages or (record.state is State.UNDECIDED and not record.spec.model_mesh)
    return defaults.package_index if may_install else None


def self_heal_of(spec: Spec) -> bool | None:
    """Return spec.verification.selfHeal as a record stores it."""
    return False if spec.verification.self_heal is False else None


def with_live_settings(verified: Spec, current: Spec) -> Spec:
    """Update a record's spec with the settings that make no new revision. Its images stay."""
    mesh, wanted = verified.model_mesh, current.model_mesh
    if mesh and wanted:
        runtime = mesh.runtime and wanted.runtime and mesh.runtime.replace(replicas=wanted.runtime.replicas)
        mesh = mesh.replace(adopt=wanted.adopt, tls=wanted.tls, runtime=runtime)
    model = verified.model.replace(digest=current.model.digest)
    return verified.replace(
        model=model, verification=current.verification, pool=current.pool, model_mesh=mesh
    )


def _with_defaults(mesh: ModelMesh, defaults: Defaults) -> ModelMesh:
    if (runtime := mesh.own_runtime) is None:
        return mesh
    own_secrets = (secret.name for secret in runtime.image_pull_secrets or ())
    secrets = [Reference(name=name) for name in dict.fromkeys([*own_secrets, *defaults.image_pull_secrets])]
    image = defaults.mirrored(runtime.image or defaults.triton_image)
    return mesh.replace(runtime=runtime.replace(image=image, image_pull_secrets=secrets or None))


def config_map(owner: Metadata, stored: StoredRecord) -> Json:
    record, text = stored.record, stored.text
    metadata = child_of(owner, record_name(owner.name, record.revision), {REVISION_LABEL: record.revision})
    config = record.result.config if record.result else ""
    metadata["annotations"] = {CHECKSUM_ANNOTATION: fingerprint(text)}
    data = {RECORD_KEY: text} | ({CONFIG_KEY: config} if config else {})
    return config_map_of(metadata, data) | without_empty({"binaryData": _encoded(stored.samples)})


def read_config_map(manifest: Json) -> StoredRecord | None:
    """Read a record. Return None if the ConfigMap holds none, or one that somebody has edited."""
    text = (manifest.get("data") or {}).get(RECORD_KEY, "")
    if (manifest["metadata"].get("annotations") or {}).get(CHECKSUM_ANNOTATION) != fingerprint(text):
        return None
    try:
        files = (manifest.get("binaryData") or {}).items()
        samples = {key: base64.b64decode(value) for key, value in files if key.startswith("sample-")}
        created = manifest["metadata"].get("creationTimestamp")
        return StoredRecord(Record.model_validate_json(text), samples, created)
    except ValueError:
        return None


def _encoded(samples: Mapping[str, bytes]) -> dict[str, str]:
    return {key: base64.b64encode(content).decode() for key, content in samples.items()}


def samples_by_name(spec: Spec, samples: Mapping[str, bytes]) -> dict[str, bytes]:
    """Key a record's samples by their names in the spec."""
    keys = {sample.name: sample_key(index) for index, sample in enumerate(spec.verification.samples)}
    return {name: samples[key] for name, key in keys.items() if key in samples}


def sample_in(config_map: Json | None, reference: ConfigMapKey) -> bytes:
    """The file that a sample's configMapRef names. Raises LookupError, saying why there is none."""
    if config_map is None:
        raise LookupError(f"there is no ConfigMap {reference.name}")
    files = config_map.get("binaryData") or {}
    key = reference.key or (next(iter(files)) if len(files) == 1 else None)
    if key not in files:
        wanted = f"no {key}" if key else "no single file"
        raise LookupError(f"the binaryData of the ConfigMap {reference.name} has {wanted}: {sorted(files)}")
    try:
        return base64.b64decode(files[key])
    except (ValueError, TypeError) as error:
        raise LookupError(f"{key} in the ConfigMap {reference.name} is not base64") from error
