"""A model's folder, put at an address that its content decides, and such folders taken away again."""

import re
import shutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.names import STAGING_DIR, STAGING_PREFIX
from modelpact.artifacts import digests
from modelpact.artifacts.fetching import reported
from modelpact.artifacts.inspection import Inspection
from modelpact.artifacts.repository import stage
from modelpact.artifacts.storage import file, schemes
from modelpact.artifacts.storage.buckets import Bucket
from modelpact.artifacts.storage.faults import Fault
from modelpact.artifacts.storage.settings import Settings
from modelpact.artifacts.storage.tasks import in_thread, retried
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import Refusal

# Only folders with such a name are ever removed.
_STAGE = re.compile(r"[0-9a-f]{32}")


def lay_out(inspection: Inspection, repository: Path) -> Path:
    """The model's folder, as ModelMesh's Triton adapter wants it. Raises Refusal."""
    name, written = next(iter(inspection.configs.items()))
    if what := _unservable(written):
        message = f"ModelMesh cannot serve {what}"
        raise Refusal(codes.INVALID_SPEC.at(message, field="spec.modelMesh", fix="use spec.triton"))
    config = ModelConfig()
    config.CopyFrom(written)
    # The adapter removes the name only from a config that its old parser can read.
    config.ClearField("name")
    with reported("lay the model out", {}):
        stage(replace(inspection, configs={name: config}), repository)
    return repository / name


async def put(source: Path, folder: str, environ: Mapping[str, str]) -> str:
    """Returns the stage's address. What an earlier try left there is kept. Raises Refusal or Outage."""
    environ = _for_staging(environ)
    with reported(f"stage the model in {folder}", environ, "spec.modelMesh.staging"):
        paths = {each.relative_to(source).as_posix(): each for each in file.files(source)}
        hashes = {name: await in_thread(digests.sha256, path) for name, path in paths.items()}
        uri = f"{folder}/{digests.of_folder(hashes).removeprefix('sha256:')[:32]}"
        if uri.startswith("pvc://"):
            await in_thread(_copy, source, _on_disk(uri, environ))
            return uri
        bucket = _bucket(uri, environ)
        present = {each.key: each.size for each in await retried(lambda: bucket.walk(bucket.path))}
        for name, path in paths.items():
            if present.get(key := f"{bucket.path}/{name}") != path.stat().st_size:
                await bucket.write(key, path)
        return uri


async def sweep(folder: str, keep: Collection[str], environ: Mapping[str, str]) -> None:
    """Removes every stage in the folder but those named. Raises Refusal or Outage."""

    def is_unused(name: str) -> bool:
        return bool(_STAGE.fullmatch(name.removesuffix(".partial"))) and name not in keep

    environ = _for_staging(environ)
    with reported(f"remove unused stages from {folder}", environ, "spec.modelMesh.staging"):
        if folder.startswith("pvc://"):
            for path in _on_disk(folder, environ).glob("*"):
                if is_unused(path.name):
                    await in_thread(shutil.rmtree, path)
            return
        bucket = _bucket(folder, environ)
        for entry in await retried(lambda: bucket.walk(bucket.path)):
            if is_unused(entry.key.removeprefix(f"{bucket.path}/").partition("/")[0]):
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
    """The stage's own Secret replaces the source's keys whole. Half of each would open neither."""
    own = {
        name.removeprefix(STAGING_PREFIX): value
        for name, value in environ.items()
        if name.startswith(STAGING_PREFIX)
    }
    clouds = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_EMULATOR_", "gcloud-", STAGING_PREFIX)
    return {name: value for name, value in environ.items() if not (own and name.startswith(clouds))} | own


def _bucket(uri: str, environ: Mapping[str, str]) -> Bucket:
    bucket = schemes.connect(uri, Settings(environ))
    if not isinstance(bucket, Bucket):
        raise Fault("it is no bucket", "stage in s3://, gs://, Azure Blob or pvc://")
    return bucket.for_writing()


def _on_disk(uri: str, environ: Mapping[str, str]) -> Path:
    if STAGING_DIR not in environ:
        raise Fault("pvc:// works only in a cluster", "let the operator start this")
    return Path(environ[STAGING_DIR], *uri.split("/")[3:])


def _copy(source: Path, target: Path) -> None:
    """The stage appears whole or not at all, and ModelMesh's user can read it."""
    if target.is_dir():
        return
    partial = target.with_suffix(".partial")
    shutil.copytree(source, partial, copy_function=shutil.copyfile, dirs_exist_ok=True)
    partial.rename(target)
