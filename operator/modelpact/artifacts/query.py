"""What a resource says about which of the fetched files to serve."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.deployment import Format
from modelpact.formats.base import FormatSpec
from modelpact.formats.table import FORMATS, PRIMARY


@dataclass(frozen=True)
class ModelQuery:
    """The fields of a resource that choose its model among the files."""

    # What clients call the model.
    name: str
    # False if that is only the resource's name.
    name_is_stated: bool
    format: Format | None
    version: int | None
    # spec.model.config.
    extra: ModelConfig
    # How a stored config.pbtxt is decoded. Raises UnicodeDecodeError.
    read_text: Callable[[Path], str] = lambda path: path.read_text(encoding="utf-8-sig")
    # The formats that are looked for where `format` is None, and whether checkpoints and training scripts
    # alone count as no model. `locate` varies these from one search to the next.
    among: tuple[FormatSpec, ...] = PRIMARY
    must_load: bool = False

    @property
    def wanted(self) -> tuple[FormatSpec, ...]:
        """The formats that the model may have."""
        return (FORMATS[self.format],) if self.format else self.among
