"""Choose which files of a repository on the hub to fetch.

A Hugging Face model is fetched without the copies of its weights in other formats. A repository that another
format is served from is fetched whole, so its digest is that of all its files.
"""

import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from modelpact.api.deployment import Format, Model
from modelpact.artifacts.candidates import MAX_SNIFFED, SeveralModelsError, choose_model, shallowest
from modelpact.contract.catalogue import ViolationError
from modelpact.formats import python
from modelpact.formats.contents import HEAD_BYTES
from modelpact.formats.huggingface import files
from modelpact.formats.huggingface.description import Description, describe
from modelpact.formats.huggingface.repository import ENTRY_FILES, PICKLE, SAFETENSORS, Repository
from modelpact.formats.table import PRIMARY
from modelpact.formats.triton import CONFIG
from modelpact.storage.selecting import ReadStart

_MODEL_SUFFIXES = (".xml", ".pdiparams", *(suffix for spec in PRIMARY for suffix in spec.suffixes))
_MODEL_NAMES = (CONFIG, "model.py", "__model__", "MLmodel")
_EXPORTS = {".onnx": Format.ONNX, ".xml": Format.OPENVINO}


@dataclass
class HubSelector:
    """The `Selector` of a resource's model."""

    model: Model
    # What clients call the model, since a folder of that name is served before any other.
    name: str
    # For `init`: take a Hugging Face model before its exports, and fetch none of its files.
    only_describe: bool = False
    # Set once a Hugging Face model is chosen.
    description: Description | None = None

    async def __call__(self, sizes: Mapping[str, int], read: ReadStart) -> Collection[str]:
        if self.model.stated_format not in (None, Format.HUGGINGFACE):
            return sizes
        if not any(name in sizes for name in ENTRY_FILES):
            _reject_gguf(sizes)
            return sizes
        is_detected = self.model.stated_format is None
        has_export = is_detected and self._has_one_export(sizes)
        # Only its content tells a pickled checkpoint from TorchScript of the same name.
        may_be_torchscript = is_detected and PICKLE in sizes and SAFETENSORS not in sizes
        if (has_export or may_be_torchscript) and not self.only_describe:
            return sizes
        if is_detected and not await _is_only_hub_model(sizes, read):
            return sizes
        try:
            repository = await _read_repository(sizes, read)
            self.description = describe(repository, self.model)
        except ViolationError:
            if has_export:
                return sizes
            raise
        return () if self.only_describe else self.description.files

    def _has_one_export(self, paths: Collection[str]) -> bool:
        """Whether the resource may choose one of the exports, as it does if there are no other files."""
        found = {
            Path(path): _EXPORTS[suffix]
            for path in filter(files.is_export, paths)
            if (suffix := posixpath.splitext(path)[1]) in _EXPORTS
        }
        if not found:
            return False
        folders = {part for path in found for part in path.parent.parts}
        is_steered = self.model.config or self.name in folders or any(map(str.isdigit, folders))
        try:
            choose_model({path: found[path] for path in shallowest(found)}, Path())
        except SeveralModelsError:
            return bool(is_steered) or not files.has_weights(paths)
        return True


def hub_selector(model: Model, name: str, *, only_describe: bool = False) -> HubSelector | None:
    """Return the selector for a model's address. Other storage is always fetched whole."""
    return HubSelector(model, name, only_describe) if model.uri.startswith("hf://") else None


def _reject_gguf(sizes: Mapping[str, int]) -> None:
    """Refuse a repository of GGUF files, which are often many and large, and of no use to any format."""
    if any(path.endswith(".gguf") for path in sizes) and all(map(files.is_spare, sizes)):
        raise files.no_weights_error(Repository(sizes), "")


async def _is_only_hub_model(sizes: Mapping[str, int], read: ReadStart) -> bool:
    """Whether the files are a Hugging Face model's, and none but its exports may be another model."""
    entry = next(name for name in ENTRY_FILES if name in sizes)
    if not (files.has_weights(sizes) or ENTRY_FILES[entry].search(await read(entry, HEAD_BYTES))):
        return False
    others = [
        path for path in sizes if not (files.is_spare(path) or files.is_export(path) or files.is_plain(path))
    ]
    is_named = (
        path.lower().endswith(_MODEL_SUFFIXES) or posixpath.basename(path) in _MODEL_NAMES for path in others
    )
    if any(is_named) or len(others) > MAX_SNIFFED:
        return False
    for path in others:
        start = await read(path, python.MAX_SOURCE_BYTES if path.endswith(".py") else HEAD_BYTES)
        if any(spec.matches_content(start) for spec in PRIMARY):
            return False
    return True


async def _read_repository(sizes: Mapping[str, int], read: ReadStart) -> Repository:
    repository = Repository(sizes)
    while unread := repository.unread():
        for path in unread:
            repository.contents[path] = await read(path, sizes[path])
    return repository
