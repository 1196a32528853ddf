"""Triton's model control API, which in a pod only the holder of the key may call."""

import asyncio
from collections.abc import Callable

from tritonclient.grpc import service_pb2 as messages

from modelpact.protocols.v2_grpc import GrpcConnection

_POLL = 0.1


class ModelControl:
    """Loads and unloads models. `key` is called for each request, since it changes when Triton restarts."""

    def __init__(self, address: str, key: Callable[[], str | None] = lambda: None) -> None:
        self._connection = GrpcConnection(f"grpc://{address}")
        self._key = key

    async def is_live(self) -> bool:
        return await self._connection.is_live()

    async def holds(self, model: str, timeout: float) -> bool:
        """Whether the model is loaded and ready."""
        async with self._connection.calling() as stub:
            reply = await stub.ModelReady(messages.ModelReadyRequest(name=model), timeout=timeout)
        return bool(reply.ready)

    async def load(self, model: str) -> None:
        """Load a model, however long that takes. Raises RequestRejectedError, with Triton's reason."""
        async with self._connection.calling() as stub:
            request = messages.RepositoryModelLoadRequest(model_name=model)
            await stub.RepositoryModelLoad(request, metadata=self._credentials())

    async def unload(self, model: str) -> None:
        """Start to unload a model and its ensemble's members."""
        async with self._connection.calling() as stub:
            request = messages.RepositoryModelUnloadRequest(model_name=model)
            request.parameters["unload_dependents"].bool_param = True
            await stub.RepositoryModelUnload(request, metadata=self._credentials())

    async def finish_unloading(self, timeout: float = 30) -> None:
        """Wait until no model is unloading. Its memory is free only when its last request has ended."""
        for _ in range(round(timeout / _POLL)):
            async with self._connection.calling() as stub:
                request = messages.RepositoryIndexRequest()
                index = await stub.RepositoryIndex(request, metadata=self._credentials(), timeout=timeout)
            if not any(model.state == "UNLOADING" for model in index.models):
                return
            await asyncio.sleep(_POLL)

    async def close(self) -> None:
        await self._connection.close()

    def _credentials(self) -> list[tuple[str, str]]:
        key = self._key()
        return [("triton-grpc-protocol-key", key)] if key else []
