"""Reading a source of `init`: a model's files, a running server, or KServe's manifests."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import typer

from modelpact.api.deployment import Format
from modelpact.artifacts.initial_spec import InitialSpec, spec_from_config, spec_from_files
from modelpact.cli.exits import Exit, fail
from modelpact.cli.scaffold.addresses import is_endpoint, without_credentials
from modelpact.contract.catalogue import ARTIFACT_UNAVAILABLE, ViolationError
from modelpact.library.errors import ModelpactError
from modelpact.library.manifests import read_objects
from modelpact.render.manifest_text import resource_name
from modelpact.render.mesh.migration import KINDS, Conversion, ConversionError, ConversionNames, convert
from modelpact.storage import fetching
from modelpact.storage.redaction import redact_text, redact_uri


def draft_of(source: str, format: Format | None, model_name: str | None) -> InitialSpec:
    """Draft a spec from a model's files, here or in storage, or from a running server."""
    try:
        if is_endpoint(source, model_name):
            if not model_name:
                fail("an endpoint may serve many models: say which with --model-name")
            return asyncio.run(_draft_from_server(source, format, model_name))
        with tempfile.TemporaryDirectory(prefix="modelpact-") as scratch:
            if "://" in source:
                typer.echo(f"Fetching {redact_uri(source)}", err=True)
                root = asyncio.run(fetching.fetch(source, Path(scratch), os.environ)).root
            elif not (root := Path(source).absolute()).exists():
                fail(f"there is no file or folder {source}")
            elif fetching.needs_unpacking(root):
                root = fetching.read_local(root, Path(scratch)).root
            return spec_from_files(root, format, model_name)
    except (ViolationError, fetching.StorageUnavailableError) as error:
        violation = error.violation
        code = Exit.UNCHECKED if violation.code == ARTIFACT_UNAVAILABLE.name else Exit.VIOLATION
        fix = violation.fix.replace("spec.model.format", "--format")
        fix = fix.replace("point spec.model.uri at", "run init on")
        fix = fix.replace("spec.model.name", "--model-name")
        fail(str(ModelpactError.of(violation.replace(fix=fix))), code)
    except OSError as error:
        fail(f"cannot read {error.filename or without_credentials(source)}: {error.strerror}")


async def _draft_from_server(url: str, format: Format | None, model_name: str) -> InitialSpec:
    from modelpact.protocols.endpoints import BadAddressError, connect
    from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, UnreachableError
    from modelpact.render.from_config import contract_of, without_server_defaults

    try:
        async with connect(url, model=model_name) as server:
            if config := await server.config():
                return spec_from_config(without_server_defaults(config), format)
            contract = contract_of(await server.metadata()).dump_non_default()
    except BadAddressError as error:
        fail(str(error))
    except (UnreachableError, RequestRejectedError, MalformedReplyError) as error:
        fail(f"cannot ask the endpoint about {model_name}: {redact_text(str(error), {})}", Exit.UNCHECKED)
    return InitialSpec({"model": {"format": str(format)} if format else {}, "contract": contract})


def is_manifest(source: str) -> bool:
    """Whether the source is a manifest. Paddle's models are .json too, but never name KServe's group."""
    path = Path(source)
    if "://" in source or (source != "-" and not path.is_file()):
        return False
    if path.suffix.lower() != ".json":
        return source == "-" or path.suffix.lower() in (".yaml", ".yml")
    try:
        with path.open("rb") as file:
            return b'"serving.kserve.io/' in file.read(2**20)
    except OSError:
        return False


def convert_manifests(
    source: str, name: str | None, model_name: str | None
) -> Iterator[tuple[str, str | None, Conversion]]:
    """Yield a name, a namespace and a spec for each InferenceService or Predictor in a file."""
    manifests = [node.value for node in read_objects(source) if node.value.get("kind") in KINDS]
    if not manifests:
        fail(f"there is no {' or '.join(KINDS)} in {source}")
    if name and manifests[1:]:
        fail(f"--name names one resource, and {source} holds {len(manifests)}")
    for manifest in manifests:
        metadata = manifest["metadata"] if isinstance(manifest.get("metadata"), dict) else {}
        old_name, namespace = str(metadata.get("name", "model")), metadata.get("namespace")
        new_name = name or resource_name(old_name)
        try:
            converted = convert(manifest, ConversionNames(old_name, new_name, model_name))
        except ConversionError as error:
            why = f"no ModelDeployment can be made from the {manifest['kind']} {old_name}: {error}"
            fail(why, Exit.VIOLATION)
        yield new_name, str(namespace) if namespace else None, converted
