"""Stage models for ModelMesh. A stage is a copy of a model's folder, at an address made from its digest."""

import copy
import hashlib
import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.names import STAGING_DIR, STAGING_PREFIX
from modelpact.artifacts.inspection import Inspection
from modelpact.artifacts.repository import PYTHON_STUB, write_repository
from modelpact.contract import catalogue as codes
from modelpact.formats.folders import list_names
from modelpact.storage import digests, schemes
from modelpact.storage.buckets import Bucket
from modelpact.storage.errors import ChangedError, DeniedError, NotFoundError, StorageError
from modelpact.storage.fetching import report_errors
from modelpact.storage.settings import StorageSettings
from modelpact.storage.source import StoredFile
from modelpact.storage.tasks import in_thread, retry

# Only folders with such a name are ever removed.
_STAGE = re.compile(r"[0-9a-f]{32}")


def write_model_folder(inspection: Inspection, repository: Path) -> Path:
    """Write the model's folder as ModelMesh's Triton adapter wants it. Raises ViolationError."""
    name, written = next(iter(inspection.configs.items()))
    if what := _unservable(written):
        message = f"ModelMesh cannot serve {what}"
        raise codes.INVALID_SPEC.error(message, field="spec.modelMesh", fix="use spec.triton")
    if names := inspection.package_needs.names:
        message = (
            f"the model needs {list_names(names)}, and ModelMesh's pods have no agent to install packages"
        )
        raise codes.INVALID_SPEC.error(message, field="spec.modelMesh", fix="use spec.triton or spec.pool")
    config = ModelConfig()
    config.CopyFrom(written)
    # The adapter removes the name only from a config that its old parser can read.
    config.ClearField("name")
    with report_errors("lay the model out", {}):
        write_repository(replace(inspection, configs={name: config}), repository)
    return repository / name


def without_label_files(inspection: Inspection) -> Inspection:
    """Drop the label files from the config, with a warning for each.

    ModelMesh's adapter gives Triton a link to each file, and from 26.02 Triton refuses such a label file.
    """
    name, config = next(iter(inspection.configs.items()))
    config, warnings = copy.deepcopy(config), []
    for output in config.output:
        if output.label_filename:
            output.ClearField("label_filename")
            warning = codes.SETTING_IGNORED.at(
                f"this Triton takes no label file through ModelMesh, so classes of {output.name} that a "
                "client asks for come without their labels",
                tensor=output.name,
                fix="look the labels up in the client, or use a Triton older than 26.02",
            )
            warnings.append(warning)
    artifact, *others = inspection.findings
    artifact = replace(artifact, violations=(*artifact.violations, *warnings))
    return replace(inspection, configs={**inspection.configs, name: config}, findings=(artifact, *others))


async def upload_stage(source: Path, folder: str, environ: Mapping[str, str]) -> str:
    """Make a stage hold exactly the files of `source`, and return its address.

    A file that is already there is kept only if its content is right. Raises ViolationError or
    StorageUnavailableError.
    """
    environ = _for_staging(environ)
    with report_errors(f"stage the model in {folder}", environ, "spec.modelMesh.staging"):
        hashes = await in_thread(digests.hash_files, source)
        uri = f"{folder}/{digests.of_folder(hashes).removeprefix('sha256:')[:32]}"
        if uri.startswith("pvc://"):
            await in_thread(_copy, source, hashes, _on_disk(uri, environ))
            return uri
        bucket = _bucket(uri, environ)
        present = {entry.key: entry for entry in await retry(lambda: bucket.walk(bucket.path))}
        for name, sha256 in hashes.items():
            path, key = source / name, f"{bucket.path}/{name}"
            entry = present.pop(key, None)
            if not (entry and entry.size == path.stat().st_size and await _hash(bucket, entry) == sha256):
                await bucket.write(key, path)
        # ModelMesh reads the whole folder, and Triton would serve a stray version in it.
        for key in present:
            await bucket.remove(key)
        return uri


async def _hash(bucket: Bucket, entry: StoredFile) -> str | None:
    """Hash a staged object. Returns None if it cannot be read, as with keys that may only write."""
    state = hashlib.sha256()
    try:
        async with aclosing(bucket.read(entry, 0, entry.size)) as chunks:
            async for chunk in chunks:
                await in_thread(state.update, chunk)
    except (ChangedError, DeniedError, NotFoundError):
        return None
    return state.hexdigest()


async def remove_unused_stages(folder: str, keep: Collection[str], environ: Mapping[str, str]) -> None:
    """Remove every stage in the folder but those named. Raises ViolationError or StorageUnavailableError."""

    def is_unused(name: str) -> bool:
        return bool(_STAGE.fullmatch(name)) and name not in keep

    environ = _for_staging(environ)
    with report_errors(f"remove unused stages from {folder}", environ, "spec.modelMesh.staging"):
        if folder.startswith("pvc://"):
            for path in _on_disk(folder, environ).glob("*"):
                is_partial = path.suffix == ".partial" and _STAGE.fullmatch(path.stem)
                if (is_partial or is_unused(path.name)) and path.is_dir() and not path.is_symlink():
                    await in_thread(shutil.rmtree, path)
            return
        bucket = _bucket(folder, environ)
        for entry in await retry(lambda: bucket.walk(bucket.path)):
            name, _, inside = entry.key.removeprefix(f"{bucket.path}/").partition("/")
            if inside and is_unused(name):
                await bucket.remove(entry.key)


def _unservable(config: ModelConfig) -> str | None:
    if config.HasField("ensemble_scheduling"):
        return "an ensemble, since it renames the members and spreads them over pods"
    if config.HasField("sequence_batching"):
        return "a sequence model, since it sends each request to any copy"
    if config.model_transaction_policy.decoupled:
        return "a decoupled model, since it passes on no stream"
    return None


def _for_staging(environ: Mapping[str, str]) -> Mapping[str, str]:
    """Replace all of the source's credentials with those of the staging Secret. A mix would open neither."""
    own = {
        name.removeprefix(STAGING_PREFIX): value
        for name, value in environ.items()
        if name.startswith(STAGING_PREFIX)
    }
    clouds = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_", "gcloud-", "MODELPACT_S3_", STAGING_PREFIX)
    return {name: value for name, value in environ.items() if not (own and name.startswith(clouds))} | own


def _bucket(uri: str, environ: Mapping[str, str]) -> Bucket:
    bucket = schemes.connect(uri, StorageSettings(environ))
    if not isinstance(bucket, Bucket):
        raise StorageError("it is no bucket", "stage in s3://, gs://, Azure Blob or pvc://")
    return bucket.for_writing()


def _on_disk(uri: str, environ: Mapping[str, str]) -> Path:
    if STAGING_DIR not in environ:
        raise StorageError("pvc:// works only in a cluster", "let the operator start this")
    return Path(environ[STAGING_DIR], *uri.split("/")[3:])


def _copy(source: Path, hashes: Mapping[str, str], target: Path) -> None:
    """Copy a stage so that it appears whole or not at all, and ModelMesh's user can read it.

    A wrong one is replaced.
    """
    if target.is_dir() and digests.hash_files(target) == hashes:
        return
    partial = target.with_suffix(".partial")
    if partial.is_dir():
        shutil.rmtree(partial)
    shutil.copytree(source, partial, copy_function=shutil.copyfile)
    if PYTHON_STUB in hashes:
        (partial / PYTHON_STUB).chmod(0o755)
    if target.is_dir():
        shutil.rmtree(target)
    partial.rename(target)
