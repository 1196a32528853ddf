"""Describe which files are served, and which others a user may have meant to serve."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from modelpact.api.deployment import Format
from modelpact.api.status import Severity, Stage, Violation
from modelpact.artifacts.model_versions import VERSION_LIKE
from modelpact.contract.catalogue import ViolationError
from modelpact.formats.folders import files_under, is_named_as_rows, list_names
from modelpact.formats.table import FORMATS, PRIMARY, format_by_name, rivals_of
from modelpact.formats.triton import CONFIG

_MAX_NAME, _MAX_MESSAGE = 56, 1024
_SUFFIXES = "|".join(re.escape(suffix) for spec in PRIMARY for suffix in spec.suffixes)
# A model or a config, also with a further suffix such as .new, or an archive.
_NOTABLE_NAME = re.compile(
    rf"({_SUFFIXES}|\.pbtx?t?|\.prototxt)(\.|$)|\.(tar|tgz|gz|bz2|xz|zst|zip|7z)$", re.IGNORECASE
)


@dataclass(frozen=True)
class Selection:
    """What is served of the files at an address, and what is not. Paths start at the address."""

    chosen: str
    unserved: tuple[str, ...] = ()

    @property
    def listed(self) -> str:
        return list_names([_shorten(name) for name in self.unserved])

    def annotate(self, violation: Violation) -> Violation:
        """Add the selection to a violation's message, if any notable file is not served."""
        note = f" (chosen: {_shorten(self.chosen)}; passed over: {self.listed})"
        if not self.unserved or note in violation.message:
            return violation
        return violation.with_message(_shorten(violation.message, _MAX_MESSAGE - len(note)) + note)

    def annotate_first_error(self, violations: Collection[Violation]) -> list[Violation]:
        """Add the selection to the first error that the model's files may have caused."""
        errors = [violation for violation in violations if violation.severity is Severity.ERROR]
        first = next((error for error in errors if error.stage is not Stage.SPEC), None)
        return [self.annotate(violation) if violation is first else violation for violation in violations]


def describe_selection(
    root: Path, target: Path, used: Collection[Path] | None = None, format: Format = Format.TRITON
) -> Selection:
    """Describe the choice of `target`, a file or folder. `used` are the files that Triton reads, if known."""
    if root.is_file():
        return Selection(root.name)
    chosen = target.relative_to(root).as_posix() + "/" * target.is_dir()
    try:
        files = list(files_under(root).values())
    except (ViolationError, OSError):  # Only a note depends on this listing.
        return Selection(chosen)
    if used is None:
        config = target.parent / CONFIG if target.is_dir() else None
        used = [path for path in files if path.is_relative_to(target) or path == config]
    return Selection(chosen, _unserved(files, used, root, format))


def _unserved(files: Collection[Path], used: Collection[Path], top: Path, format: Format) -> tuple[str, ...]:
    """List other models, versions, configs and archives among `files`, as paths from `top`.

    A folder with several of them, and with nothing that is used, is named as a whole.
    """
    used = set(used)
    in_use = {parent for path in used for parent in path.parents}
    groups: dict[Path, list[Path]] = {}
    for path in files:
        above = [top / parent for parent in reversed(path.relative_to(top).parents[:-1])]
        unused = [folder for folder in above if folder not in in_use]
        in_version = any(VERSION_LIKE.fullmatch(folder.name) for folder in unused)
        if path not in used and (in_version or _is_notable(path, format)):
            groups.setdefault(unused[0] if unused else path, []).append(path)
    return tuple(
        paths[0].relative_to(top).as_posix() if len(paths) == 1 else f"{group.relative_to(top).as_posix()}/"
        for group, paths in groups.items()
    )


def _shorten(text: str, longest: int = _MAX_NAME) -> str:
    """Keep the start and the end of a text that is too long."""
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def _is_notable(path: Path, served: Format) -> bool:
    with suppress(OSError):
        return not is_named_as_rows(path) and bool(
            _NOTABLE_NAME.search(path.name) or format_by_name(path, rivals_of(FORMATS[served]))
        )
    return False
