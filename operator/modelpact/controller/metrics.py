"""The operator's Prometheus metrics. The queue, the workers and `report` feed them for every kind."""

from collections import Counter as Tally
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

from modelpact.agentapi.report import Run, Timing
from modelpact.api.status import Status, Violation
from modelpact.contract.catalogue import CODES
from modelpact.kube.workqueue import Key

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


# Each resource's own gauges: the help, and the labels that follow its kind, namespace and name.
_GAUGES = {
    "condition": ("1 for each condition of a resource.", "type", "status", "reason"),
    "violations": ("Violations in a resource's status.", "code", "severity"),
    "replicas": ("A resource's pods.",),
    "ready_replicas": ("A resource's pods that receive traffic.",),
    "last_probe_duration_seconds": ("How long a resource's latest run took.", "run"),
}


@dataclass(slots=True)
class _Resource:
    """Its series are replaced whole, so none outlives its reason, its violation or its resource."""

    # By gauge, as a scrape shows them. Rendering all at each scrape would be most of an idle operator's work.
    lines: dict[str, bytes] = field(default_factory=dict)
    # By the pod or server that was probed.
    timings: Mapping[str, Mapping[Run, Timing]] = field(default_factory=dict)


_RESOURCES: dict[Key, _Resource] = {}


@dataclass
class _Gauge(Collector):
    name: str
    samples: Mapping[tuple[str, ...], float]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        text, *labels = _GAUGES[self.name]
        family = GaugeMetricFamily(
            f"modelpact_{self.name}", text, labels=["kind", "namespace", "name", *labels]
        )
        for values, value in self.samples.items():
            family.add_metric(values, value)
        yield family


def _set(key: Key, gauge: str, samples: Mapping[tuple[str, ...], float]) -> None:
    named = {(key.kind, key.namespace, key.name, *labels): value for labels, value in samples.items()}
    _help, _type, lines = generate_latest(_Gauge(gauge, named)).split(b"\n", 2)
    _RESOURCES.setdefault(key, _Resource()).lines[gauge] = lines


def note_status(key: Key, previous: Status, status: Status) -> None:
    _set(key, "condition", {(each.type, each.status, each.reason): 1 for each in status.conditions or ()})
    _set(key, "violations", Tally[tuple[str, ...]](_labels(status.violations or ())))
    has_pods = status.replicas is not None
    _set(key, "replicas", {(): status.replicas or 0} if has_pods else {})
    _set(key, "ready_replicas", {(): status.ready_replicas or 0} if has_pods else {})
    same_revision = previous.attempted_revision == status.attempted_revision
    before = _labels(previous.violations or ()) if same_revision else []
    for labels in set(_labels(status.violations or ())).difference(before):
        _FOUND.labels(*labels).inc()


def note_timings(key: Key, timings: Mapping[str, Mapping[Run, Timing] | None]) -> None:
    """By pod; None for one that did not answer. The same run is reported many times, and counts once."""
    resource = _RESOURCES.setdefault(key, _Resource())
    before = resource.timings
    resource.timings = {pod: runs or before.get(pod, {}) for pod, runs in timings.items()}
    for pod, runs in resource.timings.items():
        for run, timing in runs.items():
            if before.get(pod, {}).get(run) != timing:
                _PROBE_SECONDS.labels(run.value).observe(timing.seconds)
    if resource.timings != before:
        oldest_first = sorted(
            (each for runs in resource.timings.values() for each in runs.items()),
            key=lambda each: each[1].ended,
        )
        _set(
            key, "last_probe_duration_seconds", {(run.value,): timing.seconds for run, timing in oldest_first}
        )


def forget(key: Key) -> None:
    _RESOURCES.pop(key, None)


def exposition() -> bytes:
    parts = [generate_latest(REGISTRY)]
    for gauge in _GAUGES:
        parts += [
            generate_latest(_Gauge(gauge, {})),
            *(each.lines.get(gauge, b"") for each in _RESOURCES.values()),
        ]
    return b"".join(parts)


async def serve(_: web.Request) -> web.Response:
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=exposition(), headers=headers)


def _labels(violations: Iterable[Violation]) -> list[tuple[str, str]]:
    """A tenant's pod can report any code, and must not make series without end."""
    return [(each.code if each.code in CODES else "Other", each.severity.value) for each in violations]
