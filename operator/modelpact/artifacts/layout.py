"""Find which of the fetched files is the model, of what format, and of which version."""

import filecmp
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from modelpact.api.deployment import Format
from modelpact.artifacts import model_versions, triton_repository
from modelpact.artifacts.candidates import (
    NoModelError,
    SeveralModelsError,
    choose_model,
    find_candidates,
    format_of,
    has_weights_or_archive,
    no_model_error,
    only_exports,
    shallowest,
)
from modelpact.artifacts.model_versions import ModelVersion, number_of, version_folders
from modelpact.artifacts.query import ModelQuery
from modelpact.artifacts.selection import describe_selection
from modelpact.contract.catalogue import ViolationError
from modelpact.formats import contents
from modelpact.formats.base import layout_error
from modelpact.formats.folders import files_under, list_folder, list_paths, list_without_rows, skip_wrappers
from modelpact.formats.table import (
    FALLBACK,
    FORMATS,
    PRIMARY,
    SPECS,
    rivals_of,
)
from modelpact.formats.triton import CONFIG
from modelpact.render.pbtxt import backend_of

# The path of a logged file in one of MLflow's experiments, whose folder has a number and is no version.
_IN_EXPERIMENT = re.compile(r"(models/m-)?[0-9a-f]{32}/artifacts/")


@dataclass(frozen=True)
class Layout:
    """Where the model is among the fetched files."""

    format: Format
    # The top of the files, inside any folders that only wrap them.
    folder: Path
    # The model's file. For format triton, the model's folder.
    path: Path
    version: ModelVersion
    # For format triton, the folders of the repository that the model is in, by name.
    models: Mapping[str, Path] = field(default_factory=dict)

    @property
    def chosen(self) -> Path:
        """The model's file, or for format triton the folder that holds its files."""
        return (self.format is Format.TRITON and self.version.folder) or self.path


def locate(root: Path, query: ModelQuery) -> Layout:
    """Find the model under `root`, which is a folder or one file. Raises ViolationError.

    A fallback format counts only where no primary one has a model that may load. Where neither has, a file
    that cannot load is chosen, for its reader to say why.
    """
    if query.format is None:
        for among, must_load in ((PRIMARY, True), (FALLBACK, True), (PRIMARY, False)):
            try:
                return _search(root, replace(query, among=among, must_load=must_load))
            except NoModelError:
                continue
            except SeveralModelsError:
                if source := _source_of_exports(root, query):
                    return source
                raise
    return _search(root, replace(query, among=SPECS))


def _source_of_exports(root: Path, query: ModelQuery) -> Layout | None:
    """Find a Hugging Face model at the top. Its repository often holds several exports of it too."""
    with suppress(ViolationError):
        layout = _search(root, replace(query, format=Format.HUGGINGFACE))
        if layout.path.parent == layout.folder and FORMATS[layout.format].is_export(layout.path):
            return layout
    return None


def _search(root: Path, query: ModelQuery) -> Layout:
    plain = model_versions.without_folders(query.version, query.extra)
    if root.is_file():
        if root.name == CONFIG:
            return _stored_layout(root.parent, root.parent, {}, query)
        if query.format is Format.TRITON:
            return Layout(Format.TRITON, root.parent, root.parent, plain)
        return Layout(_models_in([root], root.parent, query)[root], root.parent, root, plain)
    folder = skip_wrappers(root)
    files = list(files_under(folder).values())
    if not files:
        raise layout_error("there are no files at the model's address", "point spec.model.uri at the model")
    named = _named_folders(files, folder, query)
    if query.format in (None, Format.TRITON) and (stored := _find_stored(root, folder, files, named, query)):
        return stored
    return _find_file(root, folder, files, query)


def _under(files: list[Path], folders: list[Path]) -> list[Path]:
    """Return the files in these folders, or all of them if no folder is given."""
    return [path for path in files if not folders or any(map(path.is_relative_to, folders))]


def _named_folders(files: list[Path], top: Path, query: ModelQuery) -> list[Path]:
    """Return the folders under `top` that have the model's name and hold a model of their own."""
    parents = {top / parent for path in files for parent in path.relative_to(top).parents[:-1]}
    named = sorted(parent for parent in parents if parent.name == query.name)
    if not named:
        return []
    reads_configs = query.format in (None, Format.TRITON)
    configs = [path for path in files if path.name == CONFIG and reads_configs]
    rivals = rivals_of(*query.wanted)
    found = only_exports(find_candidates(files, rivals))
    is_repository = bool(configs) or any(_version_above(path, top, found[path]) for path in found)

    def holds_model(folder: Path) -> bool:
        has_versions = bool(version_folders(folder))
        # A config or a model further up owns the folder, as a Python model owns the files that it loads.
        owners = [*configs, *(path for path in found if FORMATS[found[path]].owns_folder or not has_versions)]
        if any(owner.parent in folder.parents for owner in owners):
            return False
        inside = _under(files, [folder])
        own = only_exports(find_candidates(inside, rivals))
        # A folder of another format counts only in a repository: elsewhere it is another export.
        usable = [path for path in own if reads_configs or own[path] is query.format]
        is_attempt = is_repository and (has_versions or has_weights_or_archive(inside))
        return bool(usable or _under(configs, [folder]) or is_attempt)

    return [folder for folder in named if holds_model(folder)]


def _find_stored(
    root: Path, folder: Path, files: list[Path], named: list[Path], query: ModelQuery
) -> Layout | None:
    """Find a layout of format triton. Returns None if there is no config and the format is to be detected."""
    if configs := [path for path in _under(files, named) if path.name == CONFIG]:
        repository = triton_repository.repository_of(configs, folder)
    elif named and query.name in triton_repository.model_folders(named[0].parent):
        repository = named[0].parent
    elif query.format is Format.TRITON:
        return _find_unconfigured(root, folder, files, named, query)
    else:
        return None
    models = triton_repository.model_folders(repository)
    homes = list(models.values()) or [repository]
    if query.name not in models and all(_is_version(home, root) for home in homes):
        return _version_as_home(folder, homes[0].parent, query)
    home = triton_repository.entry_folder(models, query) if models else homes[0]
    return _stored_layout(folder, home, models, query)


def _find_unconfigured(
    root: Path, folder: Path, files: list[Path], named: list[Path], query: ModelQuery
) -> Layout:
    """Find the layout of format triton where the model has no stored config."""
    if not backend_of(query.extra) and all(map(contents.packing_of, files)):
        raise no_model_error(files, folder, None)
    home = named[0] if named else folder
    # A backend that is named may well read an .npz, but none that Triton detects does.
    if not (named or version_folders(home) or backend_of(query.extra)):
        home = skip_wrappers(home, list_without_rows)
    if not version_folders(home):
        if above := _version_above(home / CONFIG, root, Format.TRITON):
            return _version_as_home(folder, above.parent, query)
        inside = [path for path in list_without_rows(home) if path.is_dir() or path.suffix != ".md"]
        if inside and all(path.is_dir() and version_folders(path) for path in inside):
            models = {path.name: path for path in inside}
            return _stored_layout(folder, triton_repository.entry_folder(models, query), models, query)
    beside = [path for path in list_folder(home.parent) if path.is_dir()] if named else []
    return _stored_layout(folder, home, {path.name: path for path in beside if version_folders(path)}, query)


def _is_version(home: Path, root: Path) -> bool:
    """Return whether a folder with a config is itself one version of a model."""
    return home != root and number_of(home) is not None and not version_folders(home)


def _version_as_home(folder: Path, parent: Path, query: ModelQuery) -> Layout:
    """Build the layout in which each version folder holds the whole model, with any config."""
    version = model_versions.choose_version(
        version_folders(parent), query.version, query.extra.version_policy
    )
    assert version.folder
    return Layout(Format.TRITON, folder, version.folder, version)


def _stored_layout(folder: Path, home: Path, models: Mapping[str, Path], query: ModelQuery) -> Layout:
    version = model_versions.without_folders(query.version, query.extra)
    if folders := version_folders(home):
        policy = triton_repository.entry_config(home, query).version_policy
        version = model_versions.choose_version(folders, query.version, policy)
    return Layout(Format.TRITON, folder, home, version, models)


def _find_file(root: Path, folder: Path, files: list[Path], query: ModelQuery) -> Layout:
    """Choose the model's folder, then its version, then the file in that version."""
    found = _models_in(files, folder, query)
    home = _model_folder(found, root, query)
    if home is None:
        path = _choose_file(found, folder, query)
        beside = _versions_beside([path], found, root)
        _require_no_other_version_1(path, beside, root)
        stored = tuple(sorted({int(above.name) for above in beside.values()}))
        plain = model_versions.without_folders(query.version, query.extra)
        return Layout(found[path], folder, path, replace(plain, stored=stored))
    folders = version_folders(home, padded=any(FORMATS[format].padded_versions for format in found.values()))
    version = model_versions.choose_version(folders, query.version, query.extra.version_policy)
    assert version.folder
    try:
        found = _models_in(_under(files, [version.folder]), folder, query)
        path = _choose_file(found, folder, query)
    except ViolationError as error:
        violation = describe_selection(root, version.folder).annotate(error.violation)
        if len(folders) > 1:
            fix = f"{violation.fix}; or set {model_versions.FIELD} to another folder"
            violation = violation.replace(fix=fix)
        raise type(error)(violation) from None
    return Layout(found[path], folder, path, version)


def _models_in(files: list[Path], folder: Path, query: ModelQuery) -> dict[Path, Format]:
    """Return the files that could be the model that is asked for. Raises ViolationError if there are none."""
    files = _under(files, _named_folders(files, folder, query))
    if len(files) == 1:
        found = {files[0]: query.format or format_of(files[0], query.among)}
    else:
        files = [path for path in files if _has_wanted_filename(path, folder, query)] or files
        found = find_candidates(files, query.wanted)
    if not found or (query.must_load and not any(_may_load(path, found[path]) for path in found)):
        raise no_model_error(files, folder, query.format)
    return (len(found) > 1 and only_exports(found)) or found


def _may_load(path: Path, format: Format) -> bool:
    return FORMATS[format].is_export(path) or FORMATS[format].may_load(path)


def _has_wanted_filename(path: Path, folder: Path, query: ModelQuery) -> bool:
    """Match default_model_filename: a file's name, a path, or a folder such as a SavedModel's."""
    return f"/{query.extra.default_model_filename}/" in f"/{path.relative_to(folder).as_posix()}/"


def _choose_file(found: Mapping[Path, Format], folder: Path, query: ModelQuery) -> Path:
    nearest = {path: found[path] for path in shallowest(found)}
    # Where the config names a file that is not there, the file called `model` is not the one asked for.
    unmatched = bool(query.extra.default_model_filename) and not any(
        _has_wanted_filename(path, folder, query) for path in nearest
    )
    return choose_model(nearest, folder, by_usual_name=not unmatched)


def _model_folder(found: Mapping[Path, Format], root: Path, query: ModelQuery) -> Path | None:
    """Return the folder that holds the model's version folders, or None if the model is in none of them."""
    homes = {path: above.parent for path in found if (above := _version_above(path, root, found[path]))}
    nearest = shallowest(found)
    leading = shallowest({homes[path] for path in nearest if path in homes})
    if not leading:
        beside = _versions_beside(nearest, found, root)
        return next(iter(beside.values())).parent if beside and query.version is not None else None
    parents = {home.parent for home in leading}
    models = sorted({home for home in homes.values() if home.parent in parents})
    if len(models) > 1:
        names = list_paths(models, root)
        raise layout_error(
            f"there are {len(models)} models at the address: {names}; the resource asks for {query.name}",
            "point spec.model.uri at one of them, or set spec.model.name to its folder's name",
        )
    return models[0]


def _versions_beside(nearest: list[Path], found: Mapping[Path, Format], root: Path) -> dict[Path, Path]:
    """Return the models in version folders beside or above the `nearest`, each with its version folder."""
    # The numbered folders beside a Python model are its data, unless they hold Python models too.
    owners = [path for path in found if FORMATS[found[path]].owns_folder]
    others = found if set(owners).isdisjoint(nearest) else owners
    folders = {path: _version_above(path, root, found[path]) for path in others}
    return {
        path: above
        for path, above in folders.items()
        if above and any(above.parent in model.parents for model in nearest)
    }


def _require_no_other_version_1(path: Path, beside: Mapping[Path, Path], root: Path) -> None:
    """Refuse a file outside the version folders, which is served as 1, if folder 1 holds another model."""
    first = [other for other, above in beside.items() if above.name == "1"]
    if first and not any(filecmp.cmp(path, other, shallow=False) for other in first):
        names = [model.relative_to(root).as_posix() for model in (path, first[0])]
        raise layout_error(
            f"{names[0]} is in no version folder, so it would be served as version 1, which is {names[1]}",
            f"set {model_versions.FIELD} to serve a version folder, or point spec.model.uri at {names[0]}",
        )


def _version_above(path: Path, root: Path, format: Format) -> Path | None:
    """Return the nearest version folder that holds the file. The name of `root` does not count."""
    padded = FORMATS[format].padded_versions
    above = (root / parent for parent in path.relative_to(root).parents[:-1])
    if FORMATS[format].is_fallback:
        above = (folder for folder in above if not _IN_EXPERIMENT.match(path.relative_to(folder).as_posix()))
    return next((folder for folder in above if number_of(folder, padded=padded) is not None), None)
