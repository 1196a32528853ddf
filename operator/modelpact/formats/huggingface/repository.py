"""A Hugging Face folder as its listing and its small files of settings, wherever it is stored."""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelpact.api.schema import Json
from modelpact.contract.catalogue import ARTIFACT_CORRUPT, ViolationError
from modelpact.formats.base import layout_error
from modelpact.formats.contents import reject_placeholder
from modelpact.formats.folders import files_under

CONFIG = "config.json"
MODULES = "modules.json"
LIBRARY_CONFIG = "config_sentence_transformers.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
PROCESSOR_CONFIGS = ("preprocessor_config.json", "processor_config.json")
ADAPTER_CONFIG = "adapter_config.json"
SAFETENSORS, PICKLE, INDEX = "model.safetensors", "pytorch_model.bin", ".index.json"
CARD = "README.md"

# The first of these that a folder has stands for the model. Other programs use these names too, so each has a
# key that the file's start shows.
ENTRY_FILES = {
    MODULES: re.compile(rb'"idx"'),
    CONFIG: re.compile(rb'"(architectures|pretrained_cfg)"'),
    ADAPTER_CONFIG: re.compile(rb'"base_model_name_or_path"'),
}

MAX_MODULES = 16
MAX_SETTINGS_BYTES = 8 * 2**20
_IN_EACH_FOLDER = (CONFIG, TOKENIZER_CONFIG, *PROCESSOR_CONFIGS, ADAPTER_CONFIG)
_INDEXES = (SAFETENSORS + INDEX, PICKLE + INDEX)


@dataclass(frozen=True)
class Module:
    """An entry of sentence-transformers' modules.json."""

    # The dotted name of its class.
    type: str
    folder: str

    @property
    def name(self) -> str | None:
        """The name of its class, if that is the library's own."""
        return self.type.rpartition(".")[2] if self.type.startswith("sentence_transformers.") else None


@dataclass
class Repository:
    """The size of every file by its path, and the contents of those that have been read."""

    sizes: Mapping[str, int]
    contents: dict[str, bytes] = field(default_factory=dict)

    def __contains__(self, path: str) -> bool:
        return path in self.sizes

    def unread(self) -> list[str]:
        """List the files to read next. modules.json names further folders, so ask until none is left."""
        folders = dict.fromkeys(["", *(module.folder for module in self.modules())])
        paths = [posixpath.join(folder, name) for folder in folders for name in (*_IN_EACH_FOLDER, *_INDEXES)]
        paths = [path for path in (MODULES, LIBRARY_CONFIG, CARD, *paths) if path in self]
        if (total := sum(self.sizes[path] for path in paths)) > MAX_SETTINGS_BYTES:
            raise layout_error(
                f"the settings and card take {total:,} bytes, and the limit is {MAX_SETTINGS_BYTES:,}",
                f"shorten {max(paths, key=self.sizes.__getitem__)}",
            )
        return [path for path in paths if path not in self.contents]

    def settings(self, folder: str, name: str) -> Json:
        """Return a JSON object, which is empty if there is no such file."""
        path = posixpath.join(folder, name)
        if not isinstance(settings := self._parse(path, b"{}"), dict):
            raise invalid_settings_error(path, "holds no JSON object")
        return settings

    def modules(self) -> list[Module]:
        entries = self._parse(MODULES, b"[]")
        if not (isinstance(entries, list) and all(map(_is_module, entries))):
            raise invalid_settings_error(MODULES, "is not a list of modules, each with a type and a path")
        if len(entries) > MAX_MODULES:
            raise layout_error(f"{MODULES} lists {len(entries)} modules, and the limit is {MAX_MODULES}")
        folders = [posixpath.normpath(entry["path"]) for entry in entries]
        if outside := [folder for folder in folders if folder.partition("/")[0] in ("", "..")]:
            raise invalid_settings_error(
                MODULES, f"names {outside[0]!r}, which is outside the model's folder"
            )
        return [
            Module(entry["type"], "" if folder == "." else folder)
            for entry, folder in zip(entries, folders, strict=True)
        ]

    def pipeline_tag(self) -> str | None:
        """Return the task that the model card's front matter names."""
        front = re.match(rb"\W*?---\s*\n(.*?\n)---", self.contents.get(CARD, b""), re.DOTALL)
        tag = front and re.search(rb"^pipeline_tag: *[\"']?([-\w]{1,64})", front[1], re.MULTILINE)
        return tag[1].decode() if tag and tag[1] != b"null" else None

    def names_in(self, folder: str) -> list[str]:
        """List the names of a folder's own files."""
        return sorted(name for parent, name in map(posixpath.split, self.sizes) if parent == folder)

    def _parse(self, path: str, absent: bytes) -> Any:
        try:
            # The libraries read UTF-8 alone, and take no byte order mark.
            return json.loads(self.contents.get(path, absent).decode())
        except (ValueError, RecursionError) as error:
            raise invalid_settings_error(path, f"is cut short, or is not JSON in UTF-8: {error}") from None


def read_repository(folder: Path) -> Repository:
    """Read a folder on this machine. Raises ViolationError."""
    repository = Repository({name: path.stat().st_size for name, path in files_under(folder).items()})
    while unread := repository.unread():
        for name in unread:
            if name != CARD:
                reject_placeholder(folder / name)
            repository.contents[name] = (folder / name).read_bytes()
    return repository


def invalid_settings_error(path: str, problem: str) -> ViolationError:
    return ARTIFACT_CORRUPT.error(f"{path} {problem}", fix="save the model again with its library")


def _is_module(entry: object) -> bool:
    return isinstance(entry, dict) and all(isinstance(entry.get(key), str) for key in ("type", "path"))
