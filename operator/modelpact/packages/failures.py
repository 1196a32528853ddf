"""Tell from uv's words why an install failed, and whether trying again can help. No I/O."""

import re
from collections.abc import Iterable

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.formats.folders import list_names
from modelpact.formats.requirements import FIELD
from modelpact.packages.container import LAST_FOR_NUMPY_1, NUMPY, Container
from modelpact.packages.index import IndexAccess

OR_AN_IMAGE = "or use a Triton image that has the packages"
MAKE_ROOM = "make room on the disk, or raise the limit of ephemeral-storage"

_UNSOLVABLE = re.compile(r"No solution found")
_DENIED = re.compile(r"\b40[137]\b (Unauthorized|Forbidden|Proxy)|lack of valid authentication")
_DISK = re.compile(r"No space left|Disk quota exceeded")
_BAD_WHEEL = re.compile(
    r"Hash mismatch|[Tt]he wheel is invalid|invalid package format|Metadata field|URL dependenc"
    r"|does not match (the )?(given|filename)|Failed to parse metadata|end of central directory"
)
_NO_WHEEL = re.compile(r"no usable wheels|no wheels with a matching|(depends on|requires?|satisfy) Python")
_NOT_THERE = re.compile(r"there (is|are) no versions? of|was not found in the|only \S+ is available")
_NOISE = re.compile(r"^(Using \w+ [\d.]+|warning:|hint: Wheels are required|Resolved |Download|Prepared )")
_MAX_REASON = 700


class InstallDelayedError(Exception):
    """An install failed for a cause that may pass, which says nothing of the model."""

    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.violation: Violation = codes.DEPENDENCY_UNAVAILABLE.at(message, fix=fix)


class UvError(Exception):
    """uv failed. `reason` is what it said, on one line and without credentials."""

    def __init__(self, output: str, index: IndexAccess) -> None:
        lines = (re.sub(r"^\s*(error|cause):", "", line).strip() for line in output.splitlines())
        self.reason = index.redact(
            " ".join(_sentence(line) for line in lines if line and not _NOISE.match(line))
        )
        super().__init__(self.reason)

    @property
    def is_unsolvable(self) -> bool:
        """Whether no versions meet the requirements. An index that denies access only seems to have none."""
        return bool(_UNSOLVABLE.search(self.reason)) and not _DENIED.search(self.reason)

    @property
    def is_about_container(self) -> bool:
        """Whether what is asked for exists, and does not suit this Python, platform or NumPy."""
        is_about_numpy = self.names(NUMPY, "==") or any(limit in self.reason for limit in LAST_FOR_NUMPY_1)
        return is_about_numpy or self.lacks_wheel

    @property
    def lacks_wheel(self) -> bool:
        return bool(_NO_WHEEL.search(self.reason))

    def names(self, name: str, operator: str = "") -> bool:
        """Whether the reason names a package, with any extras or marker, and then this operator."""
        return bool(re.search(rf"(?<![\w.-]){name}(?![\w-])(\[.*?\]|\{{.*?\}})?{operator}", self.reason))


def explain(
    error: UvError, container: Container, index: IndexAccess, saved: Iterable[str]
) -> ViolationError | InstallDelayedError:
    """Turn uv's failure into a refusal if its cause lasts, and otherwise into a delay.

    `saved` are the packages that the model's files ask for, and not its resource.
    """
    reason = _shorten(re.sub(r"^No solution found when resolving dependencies\. ", "", error.reason))
    if _DISK.search(error.reason):
        return InstallDelayedError(f"the model's packages do not fit on the disk: {reason}", MAKE_ROOM)
    if error.is_unsolvable and index.is_forbidden:
        return refusal(
            f"installs are forbidden here, and Triton's image lacks what the model needs: {_lacking(reason)}",
            "use a Triton image that has the packages, or ask the admin to set the chart's packages.install",
        )
    if error.is_unsolvable:
        fix = _fix_for_saved(error, saved) or _fix_for(error, container)
        return refusal(f"no packages suit the model and {container}: {reason}", fix)
    if _BAD_WHEEL.search(error.reason):
        fix = f"put the original wheel back on the index, or ask for another version in {FIELD}"
        return refusal(f"a package cannot be installed: {reason}", fix)
    if _DENIED.search(error.reason):
        return InstallDelayedError(f"the package index denies access: {reason}", index.credentials_fix)
    return InstallDelayedError(f"the package index cannot be read: {reason}", index.connection_fix)


def refusal(message: str, fix: str) -> ViolationError:
    return codes.DEPENDENCY_UNAVAILABLE.error(message, field=FIELD, fix=fix)


def _fix_for_saved(error: UvError, saved: Iterable[str]) -> str | None:
    if not (blamed := [name for name in dict.fromkeys(saved) if error.names(name)]):
        return None
    return (
        f"the requirements saved with the model ask for {list_names(blamed)}: correct that file, or replace "
        f"it with {FIELD}, where [] leaves only what the format itself needs"
    )


def _fix_for(error: UvError, container: Container) -> str:
    if any(constraint in error.reason for constraint in container.constraints):
        return (
            f"NumPy is held to the container's {container.versions[NUMPY]}, since Triton's Python backend is "
            f"built against it: in {FIELD}, ask for versions that accept it, or use another Triton image"
        )
    if error.lacks_wheel:
        wanted = f"a version that has a wheel for Python {container.minor_python}"
        return f"nothing is built from source: ask for {wanted} in {FIELD}, {OR_AN_IMAGE}"
    if _NOT_THERE.search(error.reason):
        return f"ask for a name and a version that the index has in {FIELD}, {OR_AN_IMAGE}"
    return f"ask for versions that agree with each other in {FIELD}, {OR_AN_IMAGE}"


def _lacking(reason: str) -> str:
    """Drop uv's advice to use options that nobody here can give."""
    return reason.partition(" hint:")[0].replace("the provided package locations", "the image")


def _sentence(line: str) -> str:
    return line if line.endswith((".", ":", ",")) else f"{line}."


def _shorten(reason: str) -> str:
    """Keep the start, which names the first cause, and the end, which draws the conclusion."""
    half = _MAX_REASON // 2
    return reason if len(reason) <= _MAX_REASON else f"{reason[:half]} … {reason[-half:]}"
