"""Running a container's probes and lifecycle hooks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass

import aiohttp

from modelpact.api.schema import Json


@dataclass(frozen=True)
class ContainerProber:
    """Runs probes and hooks on one running container. `started` is the loop time of its start."""

    address: str
    ports: Sequence[Json]
    execute: Callable[[Sequence[str]], Awaitable[int]]
    started: float

    async def run_handler(self, handler: Json) -> str | None:
        """Run a probe's or a hook's action, and say why it failed if it did."""
        try:
            if "httpGet" in handler:
                return await self._get(handler["httpGet"])
            if "exec" in handler:
                code = await self.execute(handler["exec"]["command"])
                return f"command exited with {code}" if code else None
            if "tcpSocket" in handler:
                _, writer = await asyncio.open_connection(self.address, self._port(handler["tcpSocket"]))
                writer.close()
            elif "sleep" in handler:
                await asyncio.sleep(handler["sleep"]["seconds"])
            else:
                return "the sandbox's node has no gRPC probes"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return str(error) or type(error).__name__
        return None

    async def results(self, probe: Json) -> AsyncIterator[str | None]:
        """Probe for ever. Yield None after enough passes in a row, and why after enough failures."""
        clock = asyncio.get_running_loop().time
        await asyncio.sleep(self.started + probe.get("initialDelaySeconds", 0) - clock())
        streak, passed = 0, False
        while True:
            due = clock() + probe["periodSeconds"]
            try:
                async with asyncio.timeout(probe["timeoutSeconds"]):
                    failure = await self.run_handler(probe)
            except TimeoutError:
                failure = "context deadline exceeded"
            streak, passed = (streak + 1 if passed == (failure is None) else 1), failure is None
            if streak >= probe["successThreshold" if passed else "failureThreshold"]:
                yield failure
            await asyncio.sleep(due - clock())

    async def _get(self, action: Json) -> str | None:
        # `host` is not followed: the node dials nothing but its pods.
        url = f"{action['scheme'].lower()}://{self.address}:{self._port(action)}/{action['path'].lstrip('/')}"
        headers = [(header["name"], header["value"]) for header in action.get("httpHeaders", [])]
        async with (
            aiohttp.ClientSession() as session,
            session.get(url, headers=headers, ssl=False, allow_redirects=False) as response,
        ):
            return None if response.ok else f"HTTP probe failed with statuscode: {response.status}"

    def _port(self, action: Json) -> int:
        named = {port.get("name"): port["containerPort"] for port in self.ports}
        return int(named.get(action["port"]) or action["port"])
