"""What a resource says about which of the fetched files to serve."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.deployment import Format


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
