"""Reconciles an EndpointContract: schedules its probes, and writes their results to its status."""

import random
import time
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import ValidationError

from modelpact.api.deployment import Metadata
from modelpact.api.endpoint import Depth, EndpointContract
from modelpact.api.generation import Generation
from modelpact.api.scalars import seconds
from modelpact.api.schema import Json, fingerprint
from modelpact.api.verification import Policy
from modelpact.contract.findings import Finding, build_report, is_fatal, sort_violations
from modelpact.contract.validation import violations_in
from modelpact.controller.endpointcontract.probing import EndpointProber, EndpointProbeRequest
from modelpact.controller.endpointcontract.schedule import Schedule
from modelpact.controller.endpointcontract.status import (
    SUSPENDED,
    EndpointState,
    build_status,
    contract_from_signature,
)
from modelpact.controller.remote.prober import Prober
from modelpact.controller.samples import with_stored_samples
from modelpact.controller.status_writer import previous_status, write_status
from modelpact.controller.threads import compute, json_size
from modelpact.kube.client import Api
from modelpact.kube.kinds import ENDPOINT_CONTRACT
from modelpact.kube.workqueue import Key
from modelpact.probes.generation.context import GenerationInput
from modelpact.render.record import REVISION_LENGTH, attempt_of
from modelpact.render.spec_checks import SPEC, check_spec
from modelpact.revisions.request import SpecRequest

MIN_INTERVAL, RESYNC = 1.0, 300.0
# While a sample's ConfigMap is missing, whose creation raises no event.
SAMPLE_POLL = 5.0


class EndpointContractReconciler:
    """Keeps each EndpointContract's status up to date. It creates no object."""

    def __init__(self, api: Api, endpoints: EndpointProber, prober: Prober) -> None:
        self._api, self._endpoints, self._prober = api, endpoints, prober
        self._schedules: dict[Key, Schedule] = {}

    async def reconcile(self, key: Key) -> float | None:
        """Return the seconds until the next reconcile, or None if the resource is gone."""
        manifest = await self._api.find(ENDPOINT_CONTRACT.path(key.namespace, key.name))
        if manifest is None or manifest["metadata"].get("deletionTimestamp"):
            self._stop_probing(key)
            return None
        size = json_size(manifest["spec"])
        resource, request = await compute(size, _read, manifest)
        request = await with_stored_samples(self._api, key.namespace, request, size)
        if resource is None or request.resource is None:
            return await self._report_unusable(key, manifest, request)
        state = EndpointState.from_status(
            previous_status(manifest), await compute(size, _attempt, resource, request)
        )
        if (spec := resource.spec).suspend:
            self._stop_probing(key)
            await self._write_status(manifest, replace(state, blocker=SUSPENDED), spec.verification.policy)
            return RESYNC
        return await self._probe_when_due(key, manifest, resource, request, state)

    async def _probe_when_due(
        self, key: Key, manifest: Json, resource: EndpointContract, request: SpecRequest, state: EndpointState
    ) -> float:
        """Start a probe if one is due, or take the result of one that has ended, and write the status."""
        interval = max(seconds(resource.spec.verification.interval), MIN_INTERVAL)
        schedule, result = self._schedules.get(key), None
        if schedule is None or schedule.attempt != state.attempt:
            self._prober.forget(key)
            # After a restart, resources that have a verdict spread their next probes over their intervals.
            pause = random.uniform(0, interval) if state.report else 0
            schedule = self._schedules[key] = Schedule(state.attempt, time.monotonic() + pause)
        standing = state.report or schedule.interrupted
        probe = _build_probe(resource, request, replace(state, report=standing))
        if is_due := time.monotonic() >= schedule.due:
            result = self._prober.outcome(key, schedule, lambda: self._endpoints.probe(key, probe))
        state = state.with_wait(self._prober.waiting(key), datetime.now(UTC))
        if result:
            state = replace(state, report=state.report or schedule.interrupted)
            state = state.apply_result(result, routine=probe.depth is not resource.spec.depth)
        await self._write_status(manifest, state, resource.spec.verification.policy)
        if result:
            self._prober.forget(key)
            schedule = self._schedules[key] = schedule.after(result, standing, interval, time.monotonic())
        elif is_due:
            return RESYNC  # The probe queues the key when it ends.
        return min(schedule.due - time.monotonic(), RESYNC)

    async def _report_unusable(self, key: Key, manifest: Json, request: SpecRequest) -> float:
        """Write the status of a resource whose spec is invalid, or whose samples are missing."""
        self._stop_probing(key)
        invalid = EndpointState("", build_report([Finding.of(SPEC, request.faults, "")]))
        state = EndpointState("", blocker=request.blocker) if request.blocker else invalid
        await self._write_status(manifest, state, Policy.ENFORCE)
        return SAMPLE_POLL if request.blocker else RESYNC

    async def _write_status(self, manifest: Json, state: EndpointState, policy: Policy) -> None:
        owner = Metadata.model_validate(manifest["metadata"])
        status = build_status(owner, state, policy, previous_status(manifest), datetime.now(UTC))
        await write_status(self._api, ENDPOINT_CONTRACT, manifest, status)

    def _stop_probing(self, key: Key) -> None:
        self._prober.forget(key)
        self._schedules.pop(key, None)


def _read(manifest: Json) -> tuple[EndpointContract | None, SpecRequest]:
    """Validate an EndpointContract's manifest."""
    try:
        resource = EndpointContract.model_validate(manifest | {"status": {}})
    except ValidationError as error:
        return None, SpecRequest(None, faults=tuple(sort_violations(violations_in(error, EndpointContract))))
    deployment = resource.as_deployment()
    faults = tuple(sort_violations(filter(is_fatal, check_spec(deployment.spec).violations)))
    return resource, SpecRequest(None if faults else deployment, faults=faults)


def _attempt(resource: EndpointContract, request: SpecRequest) -> str:
    """Hash all that a verdict depends on: the spec, its samples and verify-at."""
    # The light suite has the same hash whether it is named or left out.
    suite = Depth.FULL if resource.spec.depth is Depth.FULL else None
    spec = resource.spec.replace(suspend=False, suite=suite).dump_non_default()
    return fingerprint(spec, attempt_of(resource.as_deployment(), request.samples), length=REVISION_LENGTH)


def _build_probe(
    resource: EndpointContract, request: SpecRequest, state: EndpointState
) -> EndpointProbeRequest:
    spec = resource.spec
    if state.signature and not spec.contract:
        resource = resource.replace(spec=spec.replace(contract=contract_from_signature(state.signature)))
    deployment, depth = resource.as_deployment(), state.next_depth(spec.depth)
    probe = EndpointProbeRequest(spec.endpoint, deployment, request.samples, depth, bool(state.report))
    if not spec.is_openai:
        return probe
    params = GenerationInput(spec.generation or Generation(), spec.verification, depth, earlier=state.report)
    return replace(probe, generation=params)
