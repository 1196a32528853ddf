"""The revision's record and Triton's key, as the pod's mounts show them."""

from dataclasses import dataclass
from pathlib import Path

from modelpact.agentapi.record import RECORD_KEY, Record, sample_key


@dataclass(frozen=True)
class Mounted:
    record: Record
    samples: dict[str, bytes]  # By the sample's name.


class Mounts:
    def __init__(self, record_folder: Path, key_file: Path) -> None:
        self._folder = record_folder
        self._key_file = key_file
        self._latest: Mounted | None = None
        self._read_from: tuple[Path, int] | None = None

    def key(self) -> str | None:
        """It changes whenever Triton starts."""
        try:
            return self._key_file.read_text()
        except OSError:
            return None

    def record(self) -> Mounted | None:
        """The last record that could be read. Damage to the ConfigMap must not take a model down."""
        try:
            # The kubelet swaps a link to a new folder, so reading through one resolved path is consistent.
            path = (self._folder / RECORD_KEY).resolve()
            if self._read_from != (version := (path, path.stat().st_mtime_ns)):
                self._latest, self._read_from = _read(path), version
        except (OSError, ValueError):
            pass
        return self._latest


def _read(path: Path) -> Mounted:
    record = Record.model_validate_json(path.read_bytes())
    samples = {
        sample.name: path.with_name(sample_key(index)).read_bytes()
        for index, sample in enumerate(record.spec.verification.samples)
        if sample.config_map_ref
    }
    return Mounted(record, samples)
