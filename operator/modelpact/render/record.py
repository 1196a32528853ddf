"""A revision's record: its name, its first state, and the ConfigMap that holds it."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from modelpact.agentapi.record import CONFIG_KEY, RECORD_KEY, Record, sample_key
from modelpact.api.deployment import Metadata, ModelDeployment, Spec
from modelpact.api.names import GROUP, REVISION_LABEL, VERIFY_AT_ANNOTATION
from modelpact.api.schema import Json, fingerprint
from modelpact.api.targets import Triton
from modelpact.api.verification import ConfigMapKey
from modelpact.render.defaults import Defaults
from modelpact.render.metadata import child_of, without_empty
from modelpact.render.pod import pod_template, record_name

CHECKSUM_ANNOTATION = f"{GROUP}/checksum"
REVISION_LENGTH = 8

# What shapes a pod and its answers. The rest of the spec applies without restarting one.
_SHAPING = {"model", "contract", "batching", "triton", "pool", "modelMesh"}


@dataclass(frozen=True)
class StoredRecord:
    """A record, and the samples copied from ConfigMaps, by key."""

    record: Record
    samples: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return json.dumps(self.record.dump(), sort_keys=True, separators=(",", ":"), ensure_ascii=False)

    def changed(self, **changes: object) -> Self:
        new = self.record.replace(**changes)
        edition = fingerprint(new.state, new.attempt, new.digest, new.verifier_pod)
        return type(self)(new.replace(config_hash=edition), self.samples)


def spec_hash(spec: Spec) -> str:
    spec = spec.replace(
        triton=spec.triton and spec.triton.shaping(),
        pool=spec.pool and spec.pool.replace(memory=None),
        model_mesh=spec.model_mesh and spec.model_mesh.shaping(),
    )
    essentials = {key: value for key, value in spec.essentials().items() if key in _SHAPING and value != {}}
    return fingerprint(essentials, length=REVISION_LENGTH)


def successor_of(record: Record) -> str:
    """The revision that new bytes at the old address become."""
    return fingerprint(
        record.revision, record.source_digest and record.source_digest.digest, length=REVISION_LENGTH
    )


def verify_at(metadata: Metadata) -> str:
    value = metadata.annotations.get(VERIFY_AT_ANNOTATION, "")
    return value if len(value) <= 128 else fingerprint(value)


def attempt_of(resource: ModelDeployment, samples: Mapping[str, bytes]) -> str:
    # With the uid, a pod left from a deleted resource of this name cannot speak for this one.
    verification = resource.spec.verification.essentials()
    return fingerprint(resource.metadata.uid, verification, verify_at(resource.metadata), _encoded(samples))


def undecided(
    resource: ModelDeployment,
    revision: str,
    requested: int,
    samples: Mapping[str, bytes],
    defaults: Defaults,
    *,
    sequential: bool = False,
) -> StoredRecord:
    """The first state of a revision on Triton pods, its own or a pool's."""
    spec = resource.spec
    if spec.pool:
        return first_record(resource, revision, requested, samples, shaped(spec, pool=spec.pool), {})
    target = (spec.triton or Triton()).shaping()
    kept = shaped(spec, triton=target.replace(image=target.image or defaults.triton_image))
    template = pod_template(resource.metadata.name, revision, kept, defaults, sequential=sequential)
    stored = first_record(resource, revision, requested, samples, kept, template)
    return stored.changed(sequential=sequential or None)


def shaped(spec: Spec, **target: object) -> Spec:
    """What a record keeps of a spec, with its target as the operator has settled it."""
    kept = Spec(
        model=spec.model, contract=spec.contract, batching=spec.batching, verification=spec.verification
    )
    return kept.replace(**target)


def first_record(
    resource: ModelDeployment,
    revision: str,
    requested: int,
    samples: Mapping[str, bytes],
    kept: Spec,
    template: Json,
) -> StoredRecord:
    record = Record(
        name=resource.metadata.name,
        revision=revision,
        spec_hash=spec_hash(resource.spec),
        spec=kept,
        template=template,
        requested=requested,
        attempt=attempt_of(resource, samples),
        verify_at=verify_at(resource.metadata),
    )
    return StoredRecord(record, samples).changed()


def config_map(owner: Metadata, stored: StoredRecord) -> Json:
    record, text = stored.record, stored.text
    metadata = child_of(owner, record_name(owner.name, record.revision), {REVISION_LABEL: record.revision})
    config = record.result.config if record.result else ""
    return without_empty(
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata | {"annotations": {CHECKSUM_ANNOTATION: fingerprint(text)}},
            "data": {RECORD_KEY: text} | ({CONFIG_KEY: config} if config else {}),
            "binaryData": _encoded(stored.samples),
        }
    )


def read_config_map(manifest: Json) -> StoredRecord | None:
    """None if it holds no record, or one that somebody has edited."""
    text = (manifest.get("data") or {}).get(RECORD_KEY, "")
    if (manifest["metadata"].get("annotations") or {}).get(CHECKSUM_ANNOTATION) != fingerprint(text):
        return None
    try:
        files = (manifest.get("binaryData") or {}).items()
        samples = {key: base64.b64decode(value) for key, value in files if key.startswith("sample-")}
        return StoredRecord(Record.model_validate_json(text), samples)
    except ValueError:
        return None


def _encoded(samples: Mapping[str, bytes]) -> dict[str, str]:
    return {key: base64.b64encode(content).decode() for key, content in samples.items()}


def samples_by_name(spec: Spec, samples: Mapping[str, bytes]) -> dict[str, bytes]:
    """`samples` are by their keys in a record."""
    keys = {each.name: sample_key(index) for index, each in enumerate(spec.verification.samples)}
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
