"""What `modelpact init` reads: files on this machine or in storage, or a live endpoint."""

import asyncio
import os
import tempfile
from pathlib import Path

import typer

from modelpact.api.deployment import Format
from modelpact.artifacts import fetching
from modelpact.artifacts.drafts import Draft, draft_config, draft_files
from modelpact.cli.addresses import is_endpoint
from modelpact.cli.credentials import without_credentials
from modelpact.cli.exits import Exit, fail, fail_with
from modelpact.contract.catalogue import ARTIFACT_UNAVAILABLE, ViolationError
from modelpact.storage.redaction import scrubbed


def draft_of(source: str, format: Format | None, model_name: str | None) -> Draft:
    try:
        if is_endpoint(source, model_name):
            if not model_name:
                fail("an endpoint may serve many models: say which with --model-name")
            return asyncio.run(_served(source, format, model_name))
        with tempfile.TemporaryDirectory(prefix="modelpact-") as scratch:
            if "://" in source:
                typer.echo(f"Fetching {fetching.redacted(source)}", err=True)
                root = asyncio.run(fetching.fetch(source, Path(scratch), os.environ)).root
            elif not (root := Path(source).absolute()).exists():
                fail(f"there is no file or folder {source}")
            elif fetching.needs_unpacking(root):
                root = fetching.local(root, Path(scratch)).root
            return draft_files(root, format, model_name)
    except (ViolationError, fetching.Outage) as error:
        violation = error.violation
        code = Exit.UNCHECKED if violation.code == ARTIFACT_UNAVAILABLE.name else Exit.VIOLATION
        fix = violation.fix.replace("spec.model.format", "--format")
        fix = fix.replace("point spec.model.uri at", "run init on")
        fail_with(violation.replace(fix=fix.replace("spec.model.name", "--model-name")), code)
    except OSError as error:
        fail(f"cannot read {error.filename or without_credentials(source)}: {error.strerror}")


async def _served(url: str, format: Format | None, model_name: str) -> Draft:
    from modelpact.protocols.endpoints import BadAddressError, connect
    from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, UnreachableError
    from modelpact.render.adoption import as_written, contract_of

    try:
        async with connect(url, model=model_name) as server:
            if config := await server.config():
                return draft_config(as_written(config), format)
            contract = contract_of(await server.metadata()).essentials()
    except BadAddressError as error:
        fail(str(error))
    except (UnreachableError, RequestRejectedError, MalformedReplyError) as error:
        fail(f"cannot ask the endpoint about {model_name}: {scrubbed(str(error), {})}", Exit.UNCHECKED)
    return Draft({"model": {"format": str(format)} if format else {}, "contract": contract})
