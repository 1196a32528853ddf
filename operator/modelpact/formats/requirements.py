"""Read requirements files as pip, pip-tools, conda and PowerShell save them.

Only names, versions and hashes are taken. No line reaches the installer as it was written, so none can name
an index, an address or a path.
"""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from modelpact.api.status import Stage
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError

FILE, FIELD = "requirements.txt", "spec.model.requirements"
MAX_FILE_BYTES, MAX_FILES, MAX_LINES, MAX_LINE = 2**20, 16, 1000, 512

_INCLUDE = re.compile(r"(?:(?P<all>-r|--requirement)|-c|--constraint)[\s=]*(?P<path>.+)")
_HASH = re.compile(r"\s--hash[\s=]*(\w+):(\w+)")
# These change nothing where only wheels are installed, from the one index.
_HARMLESS = re.compile(
    r"--(prefer-binary|require-hashes|(only-binary|trusted-host)[\s=].*)"
    r"|(-i|--index-url)[\s=]*https://pypi\.(python\.)?org/simple/?"
)
_NAMES_INDEX = re.compile(r"-i|-f|--(extra-)?index-url|--find-links|--no-index")
# `pip freeze` gives a package from conda the folder in which conda built it, and no version.
_BUILT_BY_CONDA = re.compile(r"file:///.*[/_]work(/.*)?")
_ELSEWHERE = f"remove the line, or list the packages in {FIELD}"


@dataclass(frozen=True)
class Line:
    """One requirement of a file or of the spec."""

    requirement: Requirement
    # It only limits the version of a package that something else needs.
    is_constraint: bool = False
    # The SHA-256 of each file that may be installed for it.
    hashes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)


class BadLineError(ValueError):
    """A line cannot be used. The message follows the line's place."""

    def __init__(self, problem: str, fix: str = _ELSEWHERE) -> None:
        super().__init__(problem)
        self.fix = fix


def read_lines(path: Path) -> list[str]:
    """Decode a requirements file. Raises ViolationError if it is too large."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise requirements_error(f"{path.name} is larger than {MAX_FILE_BYTES // 2**20} MiB", _ELSEWHERE)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Only a comment can rightly hold more than ASCII, so its encoding does not matter.
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").splitlines()


def included_path(text: str) -> str | None:
    """Return the file that a line of the form `-r FILE` or `-c FILE` names."""
    include = _INCLUDE.fullmatch(text.strip())
    return include["path"].strip("\"'") if include else None


def parse_line(text: str, *, is_constraint: bool = False) -> Line | None:
    """Parse a line that includes no file. None if it asks for nothing. Raises BadLineError."""
    if _HARMLESS.fullmatch(text):
        return None
    if text.startswith("-"):
        option = re.split(r"[\s=]", text)[0][: None if text.startswith("--") else 2]
        if _NAMES_INDEX.fullmatch(option):
            raise BadLineError(f"has {option:.32}, and a model cannot choose where its packages come from")
        raise BadLineError(f"has the option {option:.32}, and only wheels from the index are installed")
    hashes = tuple(digest.lower() for kind, digest in _HASH.findall(text) if kind == "sha256")
    if len(text := _HASH.sub("", text).strip()) > MAX_LINE:
        raise BadLineError(f"has more than {MAX_LINE} characters")
    try:
        requirement = Requirement(text)
    except (InvalidRequirement, RecursionError):
        requirement = None
    if requirement and requirement.url and _BUILT_BY_CONDA.fullmatch(requirement.url):
        requirement.url = None
    # An address may hold a password, so it is not quoted.
    if requirement.url or text.endswith((".whl", ".zip", ".tar.gz")) if requirement else "/" in text:
        fix = "publish a wheel on the index and name it, or put the package's code beside the model"
        raise BadLineError("is an address or a path, and only wheels from the index are installed", fix)
    if requirement is None:
        raise BadLineError(
            f"is not a requirement: {text!r:.80}", "write it as pip does, such as pandas==2.2.3"
        )
    return Line(requirement, is_constraint, hashes)


@dataclass
class RequirementsReader:
    """Collects the lines of some files, and of those that they include. Raises ViolationError."""

    # No file outside this folder is read.
    root: Path
    lines: list[Line] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)

    def add_file(self, path: Path, *, is_constraint: bool = False) -> None:
        if path in self.files:
            return
        if len(self.files) == MAX_FILES:
            raise requirements_error(f"more than {MAX_FILES} requirements files are included", "merge them")
        self.files.add(path)
        name = path.relative_to(self.root).as_posix()
        self.add_lines(read_lines(path), name, path.parent, is_constraint=is_constraint)

    def add_lines(
        self, lines: Iterable[str], name: str, folder: Path, *, is_constraint: bool = False
    ) -> None:
        """Add a file's lines. `name` is for messages, and relative paths start in `folder`."""
        for number, text in _statements(lines):
            try:
                if include := _INCLUDE.fullmatch(text):
                    path = self.find(include["path"].strip("\"'"), [folder])[0]
                    self.add_file(path, is_constraint=is_constraint or not include["all"])
                elif line := parse_line(text, is_constraint=is_constraint):
                    self.lines.append(line)
            except BadLineError as error:
                raise requirements_error(f"line {number} of {name} {error}", error.fix) from None
            if len(self.lines) > MAX_LINES:
                fix = "list only what the model imports"
                raise requirements_error(f"{name} makes more than {MAX_LINES:,} requirements", fix)

    def find(self, relative: str, folders: Iterable[Path]) -> list[Path]:
        """Return the file of this name in each folder that has one. Raises BadLineError if none does."""
        if "://" in relative:
            raise BadLineError("includes an address, and only the model's own files are read")
        paths = (Path(os.path.normpath(folder / relative)) for folder in folders)
        if found := [path for path in paths if path.is_relative_to(self.root) and os.path.isfile(path)]:  # noqa: PTH113
            return found
        fix = "put the file beside the model, and have spec.model.uri name their folder"
        raise BadLineError(f"includes {relative!r:.80}, which is not among the model's files", fix)


def requirements_error(message: str, fix: str) -> ViolationError:
    return ViolationError(
        codes.DEPENDENCY_UNAVAILABLE.at(message, field=FIELD, fix=fix, stage=Stage.ARTIFACT)
    )


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Join continued lines and drop comments. Yields each statement with the number of its first line."""
    parts: list[str] = []
    for number, line in enumerate([*lines, ""], start=1):
        text = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].rstrip()
        parts.append(text.removesuffix("\\"))
        if not text.endswith("\\"):
            if statement := "".join(parts).strip():
                yield number - len(parts) + 1, statement
            parts = []
