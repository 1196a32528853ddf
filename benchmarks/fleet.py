"""From the operator's start until 1,000 ModelDeployments have their children and a status."""

import asyncio
import json
import subprocess
import time
from dataclasses import dataclass

from benchmarks import machine
from benchmarks.figures import AtMost, Figure, Under, alternate
from benchmarks.thousand.plane import NAMESPACE, plane_with
from modelpact.api.deployment import ModelDeployment
from modelpact.kube.kinds import CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, SERVICE
from modelpact.render.children import children
from modelpact.render.defaults import Defaults
from modelpact.render.record import config_map, new_record, spec_hash

FEW, MANY, ROUNDS = 100, 1000, 3


@dataclass
class Run:
    seconds: float
    cpu: float
    memory: float


def children_of(manifest):
    resource = ModelDeployment.model_validate(manifest | {"status": {}})
    stored = new_record(resource, spec_hash(resource.spec), 1, {}, Defaults())
    return [config_map(resource.metadata, stored), *children(resource, stored.record, None)]


async def require_children(plane):
    """Both sides must have made the same objects."""
    wanted = {
        (child["kind"], child["metadata"]["name"])
        for manifest in plane.resources
        for child in children_of(manifest)
    }
    found = {
        (kind.name, child["metadata"]["name"])
        for kind in (CONFIG_MAP, DEPLOYMENT, SERVICE, DISRUPTION_BUDGET)
        async for page in plane.api.metadata_pages(
            kind.path(NAMESPACE), {"app.kubernetes.io/managed-by": "modelpact"}
        )
        for child in page["items"]
    }
    if found != wanted:
        raise RuntimeError(f"{len(found ^ wanted)} children are missing, or are not the resources'")


async def operator(count):
    async with plane_with(count) as plane:
        start, process = time.monotonic(), plane.start_operator()
        await plane.until_all(lambda resource: resource["status"]["observedGeneration"] == 1)
        seconds = time.monotonic() - start
        await require_children(plane)
        await plane.until_quiet()
        return Run(seconds, machine.cpu_seconds(process.pid), machine.peak_resident(process.pid))


async def kubectl(count):
    async with plane_with(count) as plane:
        file = plane.folder / "children.json"
        file.write_text(
            "\n".join(json.dumps(child) for manifest in plane.resources for child in children_of(manifest))
        )
        # kubectl would otherwise spend most of its time on checks that the operator does not make either.
        command = [*plane.kubectl, "apply", "--server-side", "--validate=false", f"--filename={file}"]
        start = time.monotonic()
        subprocess.run([*command, f"--cache-dir={plane.folder}"], check=True, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - start
        await require_children(plane)
        return seconds


def measure():
    sides = ((operator, MANY), (kubectl, MANY), (operator, FEW))
    many, baseline, few = alternate(ROUNDS, *(lambda job=job, n=n: asyncio.run(job(n)) for job, n in sides))
    seconds, memory = [run.seconds for run in many], [run.memory for run in many]
    yield Figure(
        f"{MANY:,} resources, against kubectl apply --server-side", "s", seconds, baseline, AtMost(1.5)
    )
    yield Figure("the operator's peak memory", "MiB", memory, target=Under(200))
    for what, field, unit in (("time", "seconds", "s"), ("CPU", "cpu", "s"), ("memory", "memory", "MiB")):
        large, small = ([getattr(run, field) for run in runs] for runs in (many, few))
        yield Figure(f"{what} at {MANY:,}, against {FEW}", unit, large, small, AtMost(MANY / FEW))
