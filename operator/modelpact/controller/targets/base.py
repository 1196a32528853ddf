"""The interface of a target. What each one cannot do is declared in `revisions.location.CAPABILITIES`."""

from abc import abstractmethod
from datetime import datetime

from modelpact.controller.component import Component
from modelpact.revisions.state import Observed, Plan


class Target(Component):
    """Runs the plan's revisions in one kind of location, and reports them as replicas."""

    @abstractmethod
    def annotate(self, observed: Observed, plan: Plan, now: datetime) -> Plan:
        """Add its own state to the records before they are written. It changes no verdict and no role."""

    @abstractmethod
    async def cleanup(self) -> bool:
        """Release what the garbage collector will not, once the resource is gone. False if it must wait."""
