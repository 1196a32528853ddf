"""One reconcile of an EndpointContract."""

import random
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pydantic import ValidationError

from modelpact.api.deployment import Metadata
from modelpact.api.endpoint import EndpointContract
from modelpact.api.scalars import seconds
from modelpact.api.schema import Json, fingerprint
from modelpact.api.verification import Policy
from modelpact.contract.findings import Finding, arrange, is_fatal, judge
from modelpact.contract.validation import violations_in
from modelpact.controller.deployments.observation import with_stored_samples
from modelpact.controller.deployments.request import Request
from modelpact.controller.endpointcontract.status import Standing, held_contract, status_of
from modelpact.controller.endpointcontract.survey import Errand, Surveyor
from modelpact.controller.remote.prober import Prober
from modelpact.controller.reporting import previous_status, report
from modelpact.kube.blockers import Blocker
from modelpact.kube.client import Api
from modelpact.kube.kinds import ENDPOINT_CONTRACT
from modelpact.kube.workqueue import Key
from modelpact.render.record import REVISION_LENGTH, attempt_of
from modelpact.render.review import SPEC, review_spec

LEAST_INTERVAL, LAST_RETRY, RESYNC = 1.0, 30.0, 300.0


@dataclass(frozen=True)
class Schedule:
    """Only a convenience. Without it, the next probe comes a little sooner."""

    attempt: str
    due: float
    retry: float = LEAST_INTERVAL


class Reconciler:
    def __init__(self, api: Api, surveyor: Surveyor, prober: Prober) -> None:
        self._api, self._surveyor, self._prober = api, surveyor, prober
        self._schedules: dict[Key, Schedule] = {}

    async def reconcile(self, key: Key) -> float | None:
        manifest = await self._api.find(ENDPOINT_CONTRACT.path(key.namespace, key.name))
        if manifest is None or manifest["metadata"].get("deletionTimestamp"):
            self._rest(key)
            return None
        try:
            resource = EndpointContract.model_validate(manifest | {"status": {}})
        except ValidationError as error:
            faults = tuple(arrange(violations_in(error, EndpointContract)))
            return await self._decline(key, manifest, Request(None, faults=faults))
        request = await with_stored_samples(self._api, key.namespace, _request(resource))
        if request.resource is None:
            return await self._decline(key, manifest, request)
        standing = Standing.recalled(previous_status(manifest), _attempt(resource, request))
        if resource.spec.suspend:
            self._rest(key)
            paused = Blocker("Suspended", "spec.suspend is true, so the server is not being probed")
            await self._report(manifest, replace(standing, blocker=paused), resource.spec.verification.policy)
            return RESYNC
        return await self._follow(key, manifest, resource, request, standing)

    async def _follow(
        self, key: Key, manifest: Json, resource: EndpointContract, request: Request, standing: Standing
    ) -> float:
        interval = max(seconds(resource.spec.verification.interval), LEAST_INTERVAL)
        schedule, survey = self._schedules.get(key), None
        if schedule is None or schedule.attempt != standing.attempt:
            self._prober.forget(key)
            # A new operator spreads the checks of what is already judged over their intervals.
            pause = random.uniform(0, interval) if standing.report else 0
            schedule = self._schedules[key] = Schedule(standing.attempt, time.monotonic() + pause)
        errand = _errand(resource, request, standing)
        if is_due := time.monotonic() >= schedule.due:
            survey = self._prober.outcome(key, schedule, lambda: self._surveyor.survey(key, errand))
        if survey:
            standing = standing.after(survey, routine=errand.depth is not resource.spec.suite)
        await self._report(manifest, standing, resource.spec.verification.policy)
        if survey:
            self._prober.forget(key)
            pause = min(schedule.retry, interval) if survey.blocker else interval
            retry = min(2 * pause, LAST_RETRY) if survey.blocker else LEAST_INTERVAL
            schedule = self._schedules[key] = Schedule(standing.attempt, time.monotonic() + pause, retry)
        elif is_due:
            return RESYNC  # The probe queues the key when it ends.
        return min(schedule.due - time.monotonic(), RESYNC)

    async def _decline(self, key: Key, manifest: Json, request: Request) -> float:
        self._rest(key)
        if request.blocker:
            await self._report(manifest, Standing("", blocker=request.blocker), Policy.ENFORCE)
            return LAST_RETRY / 6
        await self._report(
            manifest, Standing("", judge([Finding.of(SPEC, request.faults, "")])), Policy.ENFORCE
        )
        return RESYNC

    async def _report(self, manifest: Json, standing: Standing, policy: Policy) -> None:
        owner = Metadata.model_validate(manifest["metadata"])
        status = status_of(owner, standing, policy, previous_status(manifest), datetime.now(UTC))
        await report(self._api, ENDPOINT_CONTRACT, manifest, status)

    def _rest(self, key: Key) -> None:
        self._prober.forget(key)
        self._schedules.pop(key, None)


def _request(resource: EndpointContract) -> Request:
    promises = resource.as_deployment()
    faults = tuple(arrange(filter(is_fatal, review_spec(promises.spec).violations)))
    return Request(None if faults else promises, faults=faults)


def _attempt(resource: EndpointContract, request: Request) -> str:
    spec = resource.spec.replace(suspend=False).essentials()
    return fingerprint(spec, attempt_of(resource.as_deployment(), request.samples), length=REVISION_LENGTH)


def _errand(resource: EndpointContract, request: Request, standing: Standing) -> Errand:
    if standing.signature and not resource.spec.contract:
        resource = resource.replace(spec=resource.spec.replace(contract=held_contract(standing.signature)))
    depth = standing.depth(resource.spec.suite)
    return Errand(
        resource.spec.endpoint, resource.as_deployment(), request.samples, depth, bool(standing.report)
    )
