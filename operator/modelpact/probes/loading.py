"""Load a model into a Triton that modelpact controls."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from modelpact.artifacts.inspection import Inspection, amend_from_load_error
from modelpact.artifacts.repository import write_repository, write_unbatched_copy
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import diagnose_load
from modelpact.contract.runtimes import SettingsPath
from modelpact.probes.verification import LoadedModel
from modelpact.protocols.control import ModelControl
from modelpact.protocols.endpoints import connect
from modelpact.protocols.server import RequestRejectedError, Server


class ModelLoader:
    """Stages a model's files in Triton's repository, and loads it."""

    def __init__(
        self,
        control: ModelControl,
        repository: Path,
        urls: tuple[str, ...],
        *,
        adapted: Callable[[Inspection], Inspection] = lambda inspection: inspection,
        in_place: bool = False,
        pooled: bool = False,
    ) -> None:
        """`adapted` changes each inspection before it is staged, as a pool does to rename its models.

        With `in_place`, the model that Triton holds answers until the load is done, and the caller must check
        that it was replaced. With `pooled`, fixes name the ModelPool's fields.
        """
        self._adapted, self._in_place, self._pooled = adapted, in_place, pooled
        self._control, self._repository, self._urls = control, repository, urls

    async def load(self, inspection: Inspection) -> Inspection:
        """Load a model, and again with a corrected config if the error gives a shape that the file left open.

        Returns the inspection as it was loaded. Raises ViolationError, with the cause.
        """
        # Triton may take a load of what it already holds for no change, and keep the old model.
        if not self._in_place:
            with suppress(RequestRejectedError):
                await self._control.unload(_entry_model(self._adapted(inspection)))
        while True:
            try:
                await asyncio.to_thread(
                    write_repository, staged := self._adapted(inspection), self._repository
                )
                # Triton loads an ensemble's members by itself, but not what a Python model calls.
                for name in reversed(list(staged.configs)):
                    await self._control.load(name)
            except OSError as error:
                message = f"the model cannot be written to Triton's repository: {error.strerror}"
                raise codes.LOAD_FAILED.error(message, fix="make room on the disk") from error
            except RequestRejectedError as error:
                if (amended := amend_from_load_error(inspection, str(error))) is None:
                    settings = (
                        SettingsPath.POOL if self._pooled else SettingsPath.of(inspection.resource.spec)
                    )
                    raise ViolationError(diagnose_load(str(error), settings)) from error
                inspection = amended
            else:
                return inspection

    def with_unbatched_copy(self, server: Server, inspection: Inspection) -> LoadedModel:
        """Let the probes load a second, unbatched copy. Only for a Triton that carries no traffic."""
        return LoadedModel(server, inspection, partial(self._load_unbatched, inspection))

    @asynccontextmanager
    async def _load_unbatched(self, inspection: Inspection) -> AsyncIterator[Server | None]:
        staged = self._adapted(inspection)
        name, loaded = f"{_entry_model(staged)}.unbatched", False
        try:
            with suppress(RequestRejectedError, OSError):
                if await asyncio.to_thread(write_unbatched_copy, staged, self._repository, name):
                    await self._control.load(name)
                    loaded = True
            async with connect(*self._urls, model=name) as server:
                yield server if loaded else None
        finally:
            with suppress(RequestRejectedError):
                await self._control.unload(name)


def on_cpu(inspection: Inspection) -> Inspection:
    """Move all of a model's GPU instances to the CPU."""
    configs = copy.deepcopy(dict(inspection.configs))
    for config in configs.values():
        for group in config.instance_group:
            if group.kind == group.KIND_GPU or group.gpus:
                group.kind = group.KIND_CPU
                group.ClearField("gpus")
    return replace(inspection, configs=configs)


def _entry_model(inspection: Inspection) -> str:
    return next(iter(inspection.configs))
