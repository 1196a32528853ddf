"""The operator's Prometheus metrics. The queue, the workers and `report` feed them for every kind."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from modelpact.api.record import Run, Timing
from modelpact.api.status import Status, Violation
from modelpact.contract.catalogue import CODES
from modelpact.controller.queue import Key

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

LEADER = Gauge("modelpact_leader", "1 on the replica that reconciles.", registry=REGISTRY)
RECONCILES = Counter("modelpact_reconciles", "Reconciles, by result.", ["kind", "result"], registry=REGISTRY)
RECONCILE_SECONDS = Histogram(
    "modelpact_reconcile_duration_seconds",
    "How long a reconcile took.",
    ["kind"],
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
    registry=REGISTRY,
)
QUEUE_DEPTH = Gauge("modelpact_queue_depth", "Resources that wait for a worker.", registry=REGISTRY)
QUEUE_SECONDS = Histogram(
    "modelpact_queue_wait_seconds",
    "How long a resource waited for a worker.",
    buckets=(0.001, 0.01, 0.1, 0.5, 1, 5, 15, 60),
    registry=REGISTRY,
)
BUSY_WORKERS = Gauge("modelpact_busy_workers", "Reconciles under way.", registry=REGISTRY)
_FOUND = Counter(
    "modelpact_violations_found",
    "Violations that came into a status.",
    ["code", "severity"],
    registry=REGISTRY,
)
_PROBE_SECONDS = Histogram(
    "modelpact_probe_duration_seconds",
    "How long a load, or a run of probes, took.",
    ["run"],
    buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1200),
    registry=REGISTRY,
)


@dataclass
class _Resource:
    status: Status = field(default_factory=Status)
    # By the pod or server that was probed.
    timings: Mapping[str, Mapping[Run, Timing]] = field(default_factory=dict)


class _Resources(Collector):
    """Series are made at each scrape, so none outlives its reason, its violation or its resource."""

    def __init__(self) -> None:
        self.known: dict[Key, _Resource] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def family(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"modelpact_{name}", text, labels=["kind", "namespace", "name", *labels])

        conditions = family("condition", "1 for each condition of a resource.", "type", "status", "reason")
        violations = family("violations", "Violations in a resource's status.", "code", "severity")
        replicas = family("replicas", "A resource's pods.")
        ready = family("ready_replicas", "A resource's pods that receive traffic.")
        latest = family("last_probe_duration_seconds", "How long a resource's latest run took.", "run")
        for key, resource in self.known.items():
            who, status = [key.kind, key.namespace, key.name], resource.status
            for each in status.conditions or ():
                conditions.add_metric([*who, each.type, each.status, each.reason], 1)
            found = _labels(status.violations or ())
            for labels in dict.fromkeys(found):
                violations.add_metric([*who, *labels], found.count(labels))
            if status.replicas is not None:
                replicas.add_metric(who, status.replicas)
                ready.add_metric(who, status.ready_replicas or 0)
            runs = (each for timings in resource.timings.values() for each in timings.items())
            for run, timing in dict(sorted(runs, key=lambda each: each[1].ended)).items():
                latest.add_metric([*who, run], timing.seconds)
        yield from (conditions, violations, replicas, ready, latest)


_RESOURCES = _Resources()
REGISTRY.register(_RESOURCES)


def note_status(key: Key, previous: Status, status: Status) -> None:
    _RESOURCES.known.setdefault(key, _Resource()).status = status
    same_revision = previous.attempted_revision == status.attempted_revision
    before = _labels(previous.violations or ()) if same_revision else []
    for labels in set(_labels(status.violations or ())).difference(before):
        _FOUND.labels(*labels).inc()


def note_timings(key: Key, timings: Mapping[str, Mapping[Run, Timing] | None]) -> None:
    """By pod; None for one that did not answer. The same run is reported many times, and counts once."""
    resource = _RESOURCES.known.setdefault(key, _Resource())
    before = resource.timings
    resource.timings = {pod: runs or before.get(pod, {}) for pod, runs in timings.items()}
    for pod, runs in resource.timings.items():
        for run, timing in runs.items():
            if before.get(pod, {}).get(run) != timing:
                _PROBE_SECONDS.labels(run.value).observe(timing.seconds)


def forget(key: Key) -> None:
    _RESOURCES.known.pop(key, None)


async def serve(_: web.Request) -> web.Response:
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=generate_latest(REGISTRY), headers=headers)


def _labels(violations: Iterable[Violation]) -> list[tuple[str, str]]:
    """A tenant's pod can report any code, and must not make series without end."""
    return [(each.code if each.code in CODES else "Other", each.severity.value) for each in violations]
