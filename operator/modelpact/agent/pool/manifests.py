"""Reading the pod's assignments and their manifests from the mounted ConfigMaps."""

import base64
import json
from contextlib import suppress
from pathlib import Path

from modelpact.agent.records import AssignedRevision, parse_record
from modelpact.agentapi.assignments import ASSIGNMENTS_KEY, CONFIG_HASH_KEY, Assignment, checksum_of
from modelpact.api.schema import fingerprint
from modelpact.api.targets import Triton
from modelpact.render.assignments import read_assignments


class AssignmentReader:
    """Holds the last assignments that could be read. Damage to a ConfigMap must not take a model down."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.config_hash = ""
        self.assignments: dict[str, Assignment] = {}

    def refresh(self) -> None:
        with suppress(OSError, ValueError):
            # The kubelet swaps a link to a new folder, so reading through one resolved path is consistent.
            path = (self._folder / CONFIG_HASH_KEY).resolve()
            if (config_hash := path.read_text()) != self.config_hash and (
                found := read_assignments(path.with_name(ASSIGNMENTS_KEY).read_text(), config_hash)
            ):
                self.config_hash, self.assignments = config_hash, found.assignments

    def manifest(self, file: str) -> str | None:
        """Return a manifest's text, or None while its ConfigMap has not arrived intact."""
        try:
            text = (self._folder / file).read_text()
        except (OSError, ValueError):
            return None
        return text if fingerprint(text) == checksum_of(file) else None


def parse_manifest(text: str, settings: Triton) -> tuple[AssignedRevision, str | None]:
    """Return the revision as it runs on this pod, and what this agent does not know of it.

    Raises UnsupportedRecordError as `parse_record` does, and ValueError if this is no manifest.
    """
    try:
        manifest = json.loads(text)
        record, unsupported, is_loadable = parse_record(manifest["record"])
        samples = {name: base64.b64decode(data) for name, data in manifest.get("samples", {}).items()}
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("it is not a model's manifest") from error
    # The image and the device are this pod's, which may be older or newer than the pool's spec.
    record = record.replace(spec=record.spec.replace(pool=None, triton=settings))
    return AssignedRevision(record, samples, is_loadable), unsupported
