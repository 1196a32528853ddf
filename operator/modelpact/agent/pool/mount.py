"""The pod's seating and orders, as its mount shows them."""

import base64
from pathlib import Path

from modelpact.agent.mount import Mounted, Mounts
from modelpact.agentapi.assignments import (
    ASSIGNMENTS_KEY,
    CONFIG_HASH_KEY,
    ModelManifest,
    PodAssignments,
    checksum_of,
)
from modelpact.api.schema import fingerprint
from modelpact.api.targets import Triton
from modelpact.render.assignments import read_assignments


class Desk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.config_hash = ""
        # The last that could be read. Damage to a ConfigMap must not take a model down.
        self.seating: PodAssignments | None = None

    def refresh(self) -> None:
        try:
            # The kubelet swaps a link to a new folder, so reading through one resolved path is consistent.
            path = (self._folder / CONFIG_HASH_KEY).resolve()
            edition = path.read_text()
            if edition != self.config_hash and (
                seating := read_assignments(path.with_name(ASSIGNMENTS_KEY).read_text(), edition)
            ):
                self.config_hash, self.seating = edition, seating
        except (OSError, ValueError):
            pass

    def order(self, file: str) -> str | None:
        """None while its page has not arrived."""
        try:
            text = (self._folder / file).read_text()
        except (OSError, ValueError):
            return None
        return text if fingerprint(text) == checksum_of(file) else None


class OrderMount(Mounts):
    """One order, shown to a worker as a dedicated pod's mount would show its record."""

    def __init__(self, key_file: Path, target: Triton, text: str) -> None:
        super().__init__(key_file.parent, key_file)
        self._target = target
        self.show(text)

    def show(self, text: str) -> None:
        order = ModelManifest.model_validate_json(text)
        # The device is this pod's, which may be older or newer than the pool's spec.
        record = order.record.replace(spec=order.record.spec.replace(pool=None, triton=self._target))
        self.mounted = Mounted(record, {name: base64.b64decode(data) for name, data in order.samples.items()})

    def record(self) -> Mounted:
        return self.mounted
