"""The agent of a pool's pod. Like any agent, it has only routes that read."""

import asyncio
from pathlib import Path

from modelpact import __version__
from modelpact.agent.main import readiness_route, report_routes
from modelpact.agent.pool.context import PodContext, StorageMounts
from modelpact.agent.pool.manifests import AssignmentReader
from modelpact.agent.pool.member import PoolMember
from modelpact.agent.pool.reports import limit_size
from modelpact.agent.triton import PodTriton
from modelpact.agentapi.assignments import PoolReport
from modelpact.agentapi.report import PROTOCOL_LEVEL
from modelpact.api.targets import Triton
from modelpact.daemon.http import serve_http

POLL = 0.1


class PoolAgent:
    """Follows the pod's assignments, with a `PoolMember` for each model."""

    def __init__(self, context: PodContext, reader: AssignmentReader) -> None:
        self._context, self._reader, self._folder = context, reader, context.folder / "models"
        self._members = {folder.name: PoolMember(context, folder) for folder in self._folder.glob("*")}
        # Of the assignments that every member has acted on, or has reported an error for.
        self._config_hash = ""

    def report(self) -> PoolReport:
        triton = self._context.triton
        key = triton.key()
        reports = {name: member.report(key) for name, member in self._members.items()}
        identity = PoolReport(release=__version__, level=PROTOCOL_LEVEL, pod=triton.pod)
        return limit_size(identity.replace(config_hash=self._config_hash, assignments=reports))

    async def is_ready(self) -> bool:
        """Whether the models are back in this Triton. The pod's labels outlive a restart of Triton."""
        key = self._context.triton.key()
        return key is not None and self._context.restored_in == key

    async def run(self) -> None:
        """Run until cancelled."""
        async with asyncio.TaskGroup() as group:
            for member in self._members.values():
                group.create_task(self._run_member(member))
            while True:
                self._reader.refresh()
                if self._reader.config_hash != self._config_hash or any(
                    member.has_disk_error for member in self._members.values()
                ):
                    self._follow_assignments(group)
                await self._check_restored()
                await asyncio.sleep(POLL)

    def _follow_assignments(self, group: asyncio.TaskGroup) -> None:
        assignments = self._reader.assignments
        for name, assignment in assignments.items():
            if name not in self._members and assignment.manifests:
                self._members[name] = PoolMember(self._context, self._folder / name, assignment.uid)
                group.create_task(self._run_member(self._members[name]))
        followed = [
            member.follow(assignments.get(name), self._reader) for name, member in self._members.items()
        ]
        if all(followed):
            self._config_hash = self._reader.config_hash

    async def _run_member(self, member: PoolMember) -> None:
        await member.run()
        del self._members[member.name]

    async def _check_restored(self) -> None:
        key = self._context.triton.key()
        if (
            key is not None
            and key != self._context.restored_in
            and all(member.is_restored(key) for member in self._members.values())
            and await self._context.triton.control.is_live()
        ):
            self._context.restored_in = key


async def run(triton: PodTriton, folder: Path, listen: str, settings: Triton, storage: StorageMounts) -> None:
    """Run the models that the assignments in `folder` name, until cancelled."""
    agent = PoolAgent(PodContext(triton, settings, storage), AssignmentReader(folder))
    async with serve_http(listen, [*report_routes(agent.report), readiness_route(agent.is_ready)]):
        await agent.run()
