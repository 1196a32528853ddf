"""The agent of a pool's pod, as a process. Like any agent, it has only routes that read."""

import asyncio
import logging

from modelpact import __version__
from modelpact.agent.mount import Mounts
from modelpact.agent.pool.house import House, Storage
from modelpact.agent.pool.member import Member
from modelpact.agent.pool.mount import Desk
from modelpact.agent.pool.reports import bounded
from modelpact.agent.pool.turns import Turns
from modelpact.agent.process import Settings, routes
from modelpact.agent.volume import OWN_FOLDER
from modelpact.agentapi.assignments import Assignment, PoolReport
from modelpact.agentapi.report import PROTOCOL_LEVEL
from modelpact.api.targets import Triton
from modelpact.daemon.http import serve_http
from modelpact.protocols.control import Control

logger = logging.getLogger(__name__)

POLL = 0.1


class Host:
    def __init__(self, house: House, desk: Desk, mounts: Mounts) -> None:
        self.house, self.desk, self.mounts = house, desk, mounts
        self._folder = self.house.repository / OWN_FOLDER / "models"
        self._members = {each.name: Member(self.house, each) for each in self._folder.glob("*")}
        # The edition of the seating that every member has taken in.
        self._edition = ""
        self._troubled: set[str] = set()

    def report(self) -> PoolReport:
        key = self.mounts.key()
        seats = {name: member.report(key) for name, member in self._members.items()}
        return bounded(
            PoolReport(
                release=__version__,
                level=PROTOCOL_LEVEL,
                pod=self.house.pod,
                config_hash=self._edition,
                assignments=seats,
            )
        )

    async def is_ready(self) -> bool:
        """The pod's labels outlive a restart of Triton, so it is not ready until their models are back."""
        key = self.mounts.key()
        return key is not None and self.house.restored_in == key

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for member in self._members.values():
                group.create_task(self._keep(member))
            while True:
                self.desk.refresh()
                if self.desk.config_hash != self._edition:
                    self._follow(group)
                await self._notice_restoration()
                await asyncio.sleep(POLL)

    def _follow(self, group: asyncio.TaskGroup) -> None:
        seats = self.desk.seating.assignments if self.desk.seating else {}
        followed = [self._seat(name, seats.get(name), group) for name in {*seats, *self._members}]
        if all(followed):
            self._edition, self._troubled = self.desk.config_hash, set()

    def _seat(self, name: str, seat: Assignment | None, group: asyncio.TaskGroup) -> bool:
        try:
            if name not in self._members and seat and seat.manifests:
                self._members[name] = Member(self.house, self._folder / name, seat.uid)
                group.create_task(self._keep(self._members[name]))
            return name not in self._members or self._members[name].follow(seat, self.desk)
        except (OSError, ValueError) as error:  # A full disk, or an order that is too new for this agent.
            if name not in self._troubled:
                self._troubled.add(name)
                logger.error("the order for %s cannot be taken: %s", name, error)
            return False

    async def _keep(self, member: Member) -> None:
        await member.run()
        del self._members[member.name]

    async def _notice_restoration(self) -> None:
        key = self.mounts.key()
        if (
            key not in (None, self.house.restored_in)
            and all(member.is_restored(key or "") for member in self._members.values())
            and await self.house.control.is_live()
        ):
            self.house.restored_in = key


async def run(settings: Settings, target: Triton, storage: Storage) -> None:
    mounts = Mounts(settings.record, settings.key_file)
    control = Control(settings.triton_grpc, mounts.key)
    (settings.volume / OWN_FOLDER).mkdir(exist_ok=True)
    turns = Turns(settings.volume / OWN_FOLDER / "turns.json", control, mounts.key)
    house = House(
        settings.pod, target, settings.volume, settings.key_file, settings.urls, control, turns, storage
    )
    host = Host(house, Desk(settings.record), mounts)
    async with serve_http(settings.listen, routes(host)):
        await host.run()
