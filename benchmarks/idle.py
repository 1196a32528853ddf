"""What the operator costs while 1,000 models serve, and how soon it acts on a change to one."""

import asyncio
import random
import resource
import time
from collections import Counter
from contextlib import aclosing
from statistics import quantiles

from benchmarks import machine
from benchmarks.figures import Figure, Under
from benchmarks.thousand import pods
from benchmarks.thousand.plane import NAMESPACE, RESOURCES, plane_with
from modelpact.kube.client import MERGE
from modelpact.kube.informer import RESYNC
from modelpact.kube.kinds import DEPLOYMENT, LEASE

COUNT, ROUNDS, CHANGES = 1000, 3, 100
# Long enough for every kind to be listed again, and for every agent to be polled.
WINDOW = round(RESYNC * 1.2) + 15
SCRAPE = 15


def is_ready(manifest):
    conditions = manifest["status"].get("conditions", ())
    return any((entry["type"], entry["status"]) == ("Ready", "True") for entry in conditions)


async def rest(plane, process, asked):
    before, polled = len(plane.requests()), len(asked)
    cpu, start = machine.cpu_seconds(process.pid), time.monotonic()
    while time.monotonic() - start < WINDOW:
        await asyncio.sleep(SCRAPE)
        await plane.metrics()
    share = 100 * (machine.cpu_seconds(process.pid) - cpu) / (time.monotonic() - start)
    verbs = Counter(verb for verb, kind in plane.requests()[before:] if kind != LEASE.plural)
    writes = sum(count for verb, count in verbs.items() if verb not in ("get", "list", "watch"))
    return [
        Figure(
            f"CPU over {WINDOW} s, with a scrape every {SCRAPE} s", "% of a core", [share], target=Under(2)
        ),
        Figure("writes in that time, but for the Lease", "requests", [writes], target=Under(1)),
        Figure("reads of one object", "requests", [verbs["get"]]),
        Figure("pages of lists", "requests", [verbs["list"]]),
        Figure("agents' reports read", "requests", [len(asked) - polled]),
    ]


async def change(api, name):
    """Seconds from sending a new batch size until the Deployment has the new revision."""
    path = DEPLOYMENT.path(NAMESPACE)
    query = f"{path}?fieldSelector=metadata.name={name}"
    listing, start = await api.get(query), time.monotonic()
    await api.patch(f"{RESOURCES}/{name}", {"spec": {"batching": {"maxBatchSize": 4}}}, MERGE)
    async with (
        asyncio.timeout(60),
        aclosing(api.watch(query, listing["metadata"]["resourceVersion"])) as events,
    ):
        async for event in events:
            if event["object"]["metadata"]["generation"] > listing["items"][0]["metadata"]["generation"]:
                return time.monotonic() - start


async def run(report):
    async with plane_with(COUNT, audited=True) as plane:
        process = plane.start_operator()
        await plane.until_all(lambda manifest: manifest["status"]["observedGeneration"] == 1)
        async with pods.serving(plane.api, report) as asked:
            await plane.until_all(is_ready)
            await plane.until_quiet()
            figures = await rest(plane, process, asked)
            names = [
                manifest["metadata"]["name"] for manifest in random.Random(0).sample(plane.resources, COUNT)
            ]
            rounds = [[await change(plane.api, names.pop()) for _ in range(CHANGES)] for _ in range(ROUNDS)]
            memory = machine.peak_resident(process.pid)
            process.terminate()
            process.wait()
            successor = plane.start_operator()
            await plane.until_quiet(reconciles=COUNT)
        worst = [quantiles(times, n=100, method="inclusive")[98] for times in rounds]
        return [
            *figures,
            Figure(f"one change until its child is applied, p99 of {CHANGES}", "s", worst, target=Under(1)),
            Figure("the operator's peak memory", "MiB", [memory], target=Under(200)),
            Figure(
                "that of a new one, which takes them over",
                "MiB",
                [machine.peak_resident(successor.pid)],
                target=Under(200),
            ),
        ]


def measure():
    # Each stand-in pod holds two sockets.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    yield from asyncio.run(run(pods.real_report()))
