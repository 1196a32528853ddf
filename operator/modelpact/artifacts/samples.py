"""Read the sample files that lie beside a model."""

from collections.abc import Mapping
from pathlib import Path

from modelpact.api.verification import Verification
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.samples import MAX_SAMPLE_BYTES, sample_paths
from modelpact.storage.fetching import fetch_beside


async def sample_files(
    verification: Verification,
    folder: Path | None,
    uri: str | None,
    scratch: Path,
    environ: Mapping[str, str],
) -> dict[str, bytes]:
    """Read each sample file from the model's folder if it is there, and otherwise from beside `uri`."""
    files: dict[str, bytes] = {}
    for name in dict.fromkeys(sample_paths(verification)):
        if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name:
            raise _invalid(f"the sample file {name} is outside the model's folder", "give a path within it")
        try:
            if folder and (folder / name).is_file():
                path = folder / name
            elif uri:
                path = await fetch_beside(uri, name, scratch, environ)
            else:
                raise FileNotFoundError(0, "it is not beside the model")
            if path.stat().st_size + sum(map(len, files.values())) > MAX_SAMPLE_BYTES:
                message = f"with {name}, the sample files hold more than {MAX_SAMPLE_BYTES // 2**20} MiB"
                raise _invalid(message, "use fewer or smaller ones")
            files[name] = path.read_bytes()
        except OSError as error:
            raise codes.ARTIFACT_UNAVAILABLE.error(
                f"the sample file {name} cannot be read: {error.strerror}",
                field="spec.verification.samples",
                fix="put it beside the model, or correct its path",
            ) from error
    return files


def _invalid(message: str, fix: str) -> ViolationError:
    return codes.INVALID_SPEC.error(message, field="spec.verification.samples", fix=fix)
