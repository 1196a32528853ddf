"""Reading a resource's status from a cluster, and summarising it for `modelpact status`."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from modelpact.api.deployment import Metadata
from modelpact.api.names import GROUP
from modelpact.api.pool import PoolStatus
from modelpact.api.schema import Json
from modelpact.api.status import Condition, Report, Status, Verdict
from modelpact.cli.exits import Exit, fail
from modelpact.cli.output import printable
from modelpact.cli.progress import TerminalProgress
from modelpact.contract.findings import with_violations
from modelpact.contract.interface import format_shape
from modelpact.controller.status_writer import previous_status
from modelpact.kube.auth import LoginError, log_in
from modelpact.kube.client import ApiError
from modelpact.kube.conditions import READY, RECONCILING, SATISFIED, STALLED
from modelpact.kube.kinds import ENDPOINT_CONTRACT, MODEL_DEPLOYMENT, MODEL_POOL, Kind
from modelpact.render.record import verify_at
from modelpact.revisions.replica import AGENT_TOO_OLD

POLL_SECONDS = 0.5
NOT_OBSERVED = "the operator has not looked at the latest change yet"
Detail = tuple[str, str]


@dataclass(frozen=True)
class StatusSummary:
    """A status that is up to date with its resource's spec."""

    manifest: Json
    status: Status

    @classmethod
    def of(cls, manifest: Json) -> "StatusSummary | None":
        """Summarise a resource. Return None while its status is about an earlier spec or verify-at."""
        status, metadata = previous_status(manifest), Metadata.model_validate(manifest["metadata"])
        if status.observed_generation != metadata.generation:
            return None
        has_verdict = status.checks and status.attempted_revision
        if has_verdict and (status.last_handled_verify_at or "") != verify_at(metadata):
            return None
        return cls(manifest, status)

    @property
    def pending(self) -> str | None:
        """What is still under way."""
        if reconciling := self._true_condition(RECONCILING):
            return reconciling.message
        if self._too_old:
            return None
        if self._true_condition(READY) and self.status.serving_revision and not self.status.checks:
            return "the serving revision is being checked again"
        return None

    @property
    def report(self) -> Report:
        """The checks and violations, with Pass only if the resource is Ready and keeps its contract."""
        checks, violations = self.status.checks or [], self.status.violations or []
        report = Report(verdict=Verdict.INCONCLUSIVE, checks=checks, violations=violations)
        if report.errors:
            return with_violations(report, violations)
        if self._true_condition(READY) and (self._is_pool or self._true_condition(SATISFIED)):
            return report.replace(verdict=Verdict.PASS)
        return report

    def detail_lines(self) -> list[str]:
        """Format the lines to print above the checks."""
        return [f"  {label + ':':12} {printable(text)}" for label, text in self._details()]

    @property
    def _too_old(self) -> Condition | None:
        """The condition that says no verdict will come until the agents are upgraded."""
        satisfied = self.status.condition(SATISFIED)
        return satisfied if satisfied and satisfied.reason == AGENT_TOO_OLD else None

    def _details(self) -> Iterator[Detail]:
        if self._too_old and self._true_condition(READY):
            yield "Not checked", self._too_old.message
        if (
            state := self._true_condition(STALLED)
            or self._true_condition(RECONCILING)
            or self._true_condition(READY)
        ):
            # A refusal's message goes on to repeat the first violation, which is printed whole.
            repeats = state.type == STALLED and self.report.errors
            yield state.type, state.message.partition(": ")[0] if repeats else state.message
        if endpoints := self.status.endpoints:
            yield "Endpoints", f"{endpoints.grpc} (gRPC), {endpoints.http}"
        if signature := self.status.signature:
            for side, tensors in (("Input", signature.inputs), ("Output", signature.outputs)):
                for tensor in tensors:
                    yield side, f"{tensor.name} {tensor.dtype} {format_shape(tensor.shape)}"
        if self._is_pool:
            yield from _pool_totals(PoolStatus.model_validate(self.manifest["status"]))

    @property
    def _is_pool(self) -> bool:
        return bool(self.manifest["kind"] == MODEL_POOL.name)

    def _true_condition(self, type: str) -> Condition | None:
        condition = self.status.condition(type)
        return condition if condition and condition.status == "True" else None


def _pool_totals(status: PoolStatus) -> Iterator[Detail]:
    if models := status.models:
        copies = "1 copy" if models.copies == 1 else f"{models.copies} copies"
        text = f"{models.serving} of {models.total} serving, in {copies}"
        yield "Models", f"{text}; {models.unplaced} without a place"
    if memory := status.memory:
        text = f"{memory.used} of {memory.capacity} used, and {memory.reserved} kept for updates"
        yield "Memory", f"{text}; the largest model that fits is {memory.largest_fit}"


def find_kind(spelling: str) -> Kind:
    """Return the kind that a name such as modelpool or modelpools.modelpact.dev means, or fail."""
    kinds = {kind.plural: kind for kind in (MODEL_DEPLOYMENT, MODEL_POOL, ENDPOINT_CONTRACT)}
    plural = spelling.lower().removesuffix(f".{GROUP}").removesuffix("s") + "s"
    return kinds.get(plural) or fail(f"{printable(spelling)} is not one of {', '.join(kinds)}")


async def read_status(
    name: str, kind: Kind, namespace: str | None, kubeconfig: str | None, context: str | None, wait: float
) -> StatusSummary | None:
    """Poll a resource's status until nothing is pending, or `wait` seconds have passed."""
    deadline = time.monotonic() + wait
    try:
        login = await log_in(kubeconfig, context)
        namespace = namespace or login.namespace
        async with login.api() as api:
            with closing(TerminalProgress()) as progress:
                while manifest := await api.find(kind.path(namespace, name)):
                    summary = StatusSummary.of(manifest)
                    pending = summary.pending if summary else NOT_OBSERVED
                    if not pending or time.monotonic() >= deadline:
                        return summary
                    progress.step(pending)
                    await asyncio.sleep(POLL_SECONDS)
    except (LoginError, ApiError) as error:
        fail(str(error), Exit.UNCHECKED)
    fail(f"there is no {kind.name} {name} in the namespace {namespace}")
