"""The client by which every probe asks the serving revision, without harm to that one's own clients."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Self

from modelpact.api.contract import Encoding
from modelpact.contract.arrays import Arrays
from modelpact.contract.diagnosis import error_kind
from modelpact.contract.recordings import Parameters, RequestedOutputs
from modelpact.probes.busy import ERRORS, infer_when_free, is_about_rows
from modelpact.probes.serving import ServingConfig, read_serving_config
from modelpact.probes.serving_revision import ServingRevision, ServingUnreachableError
from modelpact.protocols.server import InferRequest, Server, UnreachableError

_CONFIG_SECONDS = 20.0


class RowsRejectedError(Exception):
    """The serving revision is there, but gave no usable answer to a request.

    The argument is the kind of its error. The error's text is left out, since it may quote a row.
    """


class ServingClient:
    """Raises only RowsRejectedError and ServingUnreachableError, which are no fault of the candidate."""

    def __init__(self, revision: ServingRevision, server: Server, config: ServingConfig) -> None:
        self.revision, self.config, self._server = revision, config, server
        usable = (known for known in server.encodings if known.is_grpc or not config.decoupled)
        self._encoding = min((known for known in usable if known.is_binary), key=list(Encoding).index)
        self._free_at = 0.0

    @classmethod
    @asynccontextmanager
    async def connect(cls, revision: ServingRevision) -> AsyncIterator[Self]:
        if revision.connect is None:
            raise ServingUnreachableError(f"no pod can be asked for the answers of {revision.name}")
        async with revision.connect() as server:
            try:
                with _translating_errors(revision):
                    config = await asyncio.wait_for(read_serving_config(server), _CONFIG_SECONDS)
            except (RowsRejectedError, TimeoutError):
                raise ServingUnreachableError(f"{revision.name} does not tell its config") from None
            yield cls(revision, server, config)

    async def answer(
        self,
        inputs: Arrays,
        timeout: float,
        *,
        parameters: Parameters | None = None,
        outputs: RequestedOutputs | None = None,
    ) -> Arrays:
        """Send one request. A revision with clients is then left alone for as long as it took."""
        timeout += self.revision.interface.queue_delay
        request = InferRequest(
            inputs, self._encoding, timeout, parameters or {}, self.config.decoupled, outputs or {}
        )
        await asyncio.sleep(max(self._free_at - time.monotonic(), 0))
        started = time.monotonic()
        try:
            with _translating_errors(self.revision):
                return self.config.as_configured(await infer_when_free(self._server, request))
        finally:
            if self.revision.has_clients:
                self._free_at = 2 * time.monotonic() - started


@contextmanager
def _translating_errors(revision: ServingRevision) -> Iterator[None]:
    """Turn a server's errors into this module's, so that none is taken for one of the candidate's server."""
    try:
        yield
    except ServingUnreachableError:
        raise
    except UnreachableError:
        raise ServingUnreachableError(f"the server of {revision.name} stopped answering") from None
    except ERRORS as error:
        if is_about_rows(error):
            raise RowsRejectedError(error_kind(str(error))) from None
        fix = "give it more replicas, or wait until it has fewer clients"
        raise ServingUnreachableError(f"{revision.name} is too busy to answer", fix) from None
