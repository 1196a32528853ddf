"""Choose a model's version folder, and the number that it is served under."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelVersionPolicy

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.formats.folders import files_under, list_folder, list_names, version_number

FIELD = "spec.model.version"
# A version folder, or what was meant for one: 2, 02, v2, version_2, 2.1, 2-new.
VERSION_LIKE = re.compile(r"(v|ver|version)?[-_ ]?[0-9]+([-_. ].*)?", re.IGNORECASE)
# Triton holds a version in 64 bits.
_MAX_VERSION = 2**63 - 1


@dataclass(frozen=True)
class ModelVersion:
    """The version of a model that is served."""

    # What clients may ask for.
    number: int
    # None for files with no version folders.
    folder: Path | None = None
    # The numbers of all the model's version folders.
    stored: tuple[int, ...] = ()


def number_of(folder: Path, *, padded: bool = False) -> int | None:
    """Return a version folder's number. With `padded`, 0002 counts as 2, as in TensorFlow Serving."""
    number = int(folder.name) if padded and re.fullmatch("[0-9]+", folder.name) else version_number(folder)
    return number if number is not None and number <= _MAX_VERSION else None


def version_folders(folder: Path, *, padded: bool = False) -> dict[int, Path]:
    """Return a model's version folders by number.

    An empty one counts only if all are, as an ensemble's is.
    """
    numbered = ((number_of(path, padded=padded), path) for path in list_folder(folder) if path.is_dir())
    folders = {number: path for number, path in numbered if number is not None}
    return {number: path for number, path in folders.items() if files_under(path)} or folders


def choose_version(
    folders: Mapping[int, Path], stated: int | None, policy: ModelVersionPolicy
) -> ModelVersion:
    """Choose the stated version, or else the latest that the policy allows.

    Raises ViolationError if it is not there.
    """
    stored = tuple(sorted(folders))
    if stated is not None and stated not in folders:
        raise _version_error(
            f"{FIELD} is {stated}, but {_describe(stored)}{_lookalikes(folders)}",
            f"set {FIELD} to a version that is there, remove it to serve the latest, or upload version "
            f"{stated}",
            expected=stated,
        )
    allowed = stored
    if stated is None and policy.HasField("specific"):
        allowed = tuple(number for number in stored if number in policy.specific.versions)
    if not allowed:
        raise _version_error(
            f"the config's version_policy serves version {list_versions(tuple(policy.specific.versions))}, "
            f"but {_describe(stored)}{_lookalikes(folders)}",
            f"upload that version, change the version_policy, or set {FIELD}",
        )
    number = max(allowed) if stated is None else stated
    return ModelVersion(number, folders[number], stored)


def without_folders(stated: int | None, extra: ModelConfig) -> ModelVersion:
    """Choose the version of files with no version folders: what either field states, or 1."""
    listed = [number for number in extra.version_policy.specific.versions if number > 0]
    return ModelVersion(stated or (max(listed) if listed and 1 not in listed else 1))


def served_by_policy(stored: tuple[int, ...], policy: ModelVersionPolicy) -> tuple[int, ...]:
    """Return the versions that Triton would load from these folders. `stored` is in ascending order."""
    if policy.HasField("specific"):
        return tuple(number for number in stored if number in policy.specific.versions)
    if policy.HasField("all"):
        return stored
    return stored[-max(policy.latest.num_versions, 1) :]


def unserved_versions(version: ModelVersion, policy: ModelVersionPolicy) -> Iterator[Violation]:
    """Warn of a policy that asks for several versions. Only one is verified, so only that one answers."""
    others = tuple(number for number in served_by_policy(version.stored, policy) if number != version.number)
    if others and version.folder:
        yield codes.ARTIFACT_LAYOUT.at(
            f"only version {version.number} is verified and served, though the version_policy also asks for "
            f"version {list_versions(others)}",
            field=FIELD,
            fix=f"set {FIELD} to the one to serve, and give each other version that clients need a resource "
            "of its own",
            severity=Severity.WARNING,
        )


def ambiguous_version_error(stored: tuple[int, ...]) -> ViolationError:
    """Build the error for a `version: 1` that may not be the user's, where that changes what is served."""
    to_serve_1 = (
        "; to serve folder 1, remove the field and then set it to 1 again, or point spec.model.uri at that "
        "folder"
    )
    return _version_error(
        f"{FIELD} is 1, which the earlier CRD may have filled in, and leaving it out would serve other "
        f"files or another number: {_describe(stored)}",
        f"set {FIELD} to the version that you want, or remove the field to serve the latest"
        + (to_serve_1 if 1 in stored else ""),
    )


def list_versions(numbers: tuple[int, ...]) -> str:
    """List versions for a message. Of many, only the first and the latest few are shown."""
    names = [str(number) for number in numbers]
    return list_names(names) if len(names) <= 8 else f"{names[0]}, ..., {', '.join(names[-6:])}"


def _describe(stored: tuple[int, ...]) -> str:
    if len(stored) == 1:
        return f"the model's only version folder is {stored[0]}"
    return f"the model's version folders are {list_versions(stored)}"


def _lookalikes(folders: Mapping[int, Path]) -> str:
    """Name the folders that were probably meant as versions too."""
    beside = list_folder(next(iter(folders.values())).parent)
    others = [path for path in beside if path.is_dir() and path not in folders.values()]
    names = [f"{path.name}/" for path in others if VERSION_LIKE.fullmatch(path.name)]
    rule = "a version folder holds files, and its name is a number with no leading zero"
    return f" (passed over: {list_names(names)}; {rule})" if names else ""


def _version_error(message: str, fix: str, expected: int | None = None) -> ViolationError:
    return codes.ARTIFACT_LAYOUT.error(message, field=FIELD, expected=expected, fix=fix)
