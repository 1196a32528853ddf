"""Triton's model control API, which in a pod only the holder of the key may call."""

import asyncio
from collections.abc import Callable

from tritonclient.grpc import service_pb2 as messages

from modelpact.protocols.v2_grpc import Connection

_POLL = 0.1


class Control:
    def __init__(self, address: str, key: Callable[[], str | None] = lambda: None) -> None:
        self._connection = Connection(address)
        self._key = key

    async def is_live(self) -> bool:
        return await self._connection.is_live()

    async def holds(self, model: str, timeout: float) -> bool:
        async with self._connection.calling() as stub:
            return bool(
                (await stub.ModelReady(messages.ModelReadyRequest(name=model), timeout=timeout)).ready
            )

    async def load(self, model: str) -> None:
        """Waits as long as the load takes. Raises Rejected, with Triton's reason."""
        async with self._connection.calling() as stub:
            request = messages.RepositoryModelLoadRequest(model_name=model)
            await stub.RepositoryModelLoad(request, metadata=self._credentials())

    async def unload(self, model: str) -> None:
        async with self._connection.calling() as stub:
            request = messages.RepositoryModelUnloadRequest(model_name=model)
            request.parameters["unload_dependents"].bool_param = True
            await stub.RepositoryModelUnload(request, metadata=self._credentials())

    async def finish_unloading(self, patience: float = 30) -> None:
        """An unload returns at once. Its memory is free only when the model's last request has ended."""
        for _ in range(round(patience / _POLL)):
            async with self._connection.calling() as stub:
                request = messages.RepositoryIndexRequest()
                index = await stub.RepositoryIndex(request, metadata=self._credentials(), timeout=patience)
            if not any(model.state == "UNLOADING" for model in index.models):
                return
            await asyncio.sleep(_POLL)

    async def close(self) -> None:
        await self._connection.close()

    def _credentials(self) -> list[tuple[str, str]]:
        key = self._key()
        return [("triton-grpc-protocol-key", key)] if key else []
