"""Choose a model, and decode its configs, as was done for records of format 1.

A revision that was admitted then must load the same files under the same number in every later pod, even
where a new revision would get other files or be refused. Nothing else may use this module.
"""

import codecs
import re
from collections.abc import Collection
from pathlib import Path

from modelpact.api.deployment import Format
from modelpact.artifacts import candidates, triton_repository
from modelpact.artifacts.layout import Layout
from modelpact.artifacts.model_versions import ModelVersion
from modelpact.artifacts.query import ModelQuery
from modelpact.formats.folders import files_under, skip_wrappers, version_number
from modelpact.formats.triton import CONFIG


def read_text(path: Path) -> str:
    """Decode a config in any of the encodings that were accepted: UTF-8, -16 or -32, or else Windows-1252."""
    data, encoding = path.read_bytes(), "utf-8-sig"
    # UTF-32's little-endian mark starts with UTF-16's, so it comes first.
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r+\n?", "\n", text.rstrip("\x1a"))


def locate(root: Path, query: ModelQuery) -> Layout:
    """Find the model under `root` by the rules of format 1. Raises ViolationError."""
    format, number = query.format, query.version or 1
    if root.is_file():
        if root.name == CONFIG or format is Format.TRITON:
            return _stored_layout(root.parent, root.parent, query)
        return Layout(format or candidates.format_of(root), root.parent, root, ModelVersion(number))
    folder = skip_wrappers(root)
    files = list(files_under(folder).values())
    configs = [path for path in files if path.name == CONFIG]
    if format is Format.TRITON or (configs and not format):
        return _stored_layout(folder, triton_repository.repository_of(configs, folder), query)
    if len(files) == 1:
        return Layout(format or candidates.format_of(files[0]), folder, files[0], ModelVersion(number))
    files = [path for path in files if path.name == query.extra.default_model_filename] or files
    if not (found := candidates.find_candidates(files, query.wanted)):
        raise candidates.no_model_error(files, folder, format)
    paths = candidates.shallowest(candidates.only_exports(found) or found)
    stored = {path: _number_above(path, folder) for path in paths}
    if numbers := {value for value in stored.values() if value is not None}:
        paths = [path for path in paths if stored[path] == _folder_for(number, numbers)]
    path = candidates.choose_model({path: found[path] for path in paths}, folder)
    return Layout(found[path], folder, path, ModelVersion(number))


def _stored_layout(folder: Path, repository: Path, query: ModelQuery) -> Layout:
    models, number = triton_repository.model_folders(repository), query.version or 1
    home = triton_repository.entry_folder(models, query) if models else repository
    folders = triton_repository.allowed_versions(home, triton_repository.entry_config(home, query))
    version = ModelVersion(number, folders[_folder_for(number, folders)] if folders else None)
    return Layout(Format.TRITON, folder, home, version, models)


def _folder_for(number: int, stored: Collection[int]) -> int:
    """Choose a version folder. The latest stood in for version 1, and for a version that was not there."""
    return number if number in stored and number != 1 else max(stored)


def _number_above(path: Path, folder: Path) -> int | None:
    numbers = (version_number(parent) for parent in path.relative_to(folder).parents)
    return next((number for number in numbers if number is not None), None)
