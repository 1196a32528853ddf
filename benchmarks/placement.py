"""How long it takes to place 5,000 models on 100 pods."""

import random
import time
from dataclasses import replace
from datetime import UTC, datetime

from benchmarks.figures import Figure, Under
from modelpact.api.pool import PoolSpec
from modelpact.controller.modelpool.fleet import arrange
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.modelpool.placement import Demand, Host, Load, place
from modelpact.controller.modelpool.plan import decide
from modelpact.controller.modelpool.requests import PlacementRequest, RequestedRevision
from modelpact.controller.pods import Pod
from modelpact.render.assignments import ManifestFile

MODELS, PODS, RUNS = 5000, 100, 5
MIB, GIB = 2**20, 2**30


def demands():
    """Most are a few hundred megabytes, a few are gigabytes, and every other one has two copies or three."""
    chance = random.Random(0)
    sizes = (min(int(chance.lognormvariate(5.5, 1) * MIB), 8 * GIB) for _ in range(MODELS))
    return [Demand(f"m{index}", Load(size), chance.choice([1, 1, 2, 3])) for index, size in enumerate(sizes)]


def hosts(capacity):
    return [Host(f"pod-{index}", capacity) for index in range(PODS)]


def planning(wanted, memory, *, seated):
    """All that a reconcile decides: names, placement, seats, and the message of each model left out."""
    now, spec = datetime.now(UTC), PoolSpec(replicas=PODS, memory=memory)
    pods = [PoolPod(Pod(f"pod-{index}", "r", now, ready=True)) for index in range(PODS)]
    fleet = arrange(spec, "r", pods, False, now)
    wishes = {
        each.model: PlacementRequest(
            "u",
            each.copies,
            RequestedRevision("r", each.model, ManifestFile("m.r.c.json", ""), each.load.memory),
        )
        for each in wanted
    }
    if seated:
        seats = decide(spec, pods, fleet, wishes, {}, now).by_pod()
        pods = [replace(pod, assignments=seats[pod.name]) for pod in pods]
    return lambda: sum(map(len, decide(spec, pods, fleet, wishes, {}, now).assignments.values()))


def measure():
    wanted = demands()
    placed = place(hosts(60 * GIB), wanted)
    one_more = [
        *(replace(each, homes=placed.homes[each.model]) for each in wanted),
        Demand("new", Load(GIB), 2),
    ]

    def placing(pods, models):
        return lambda: sum(map(len, place(pods, models).homes.values()))

    cases = {
        "placement, empty pool": placing(hosts(60 * GIB), wanted),
        "placement, one more model": placing(placed.hosts, one_more),
        "placement, pool too small": placing(hosts(16 * GIB), wanted),
        "whole plan, empty pool": planning(wanted, "60Gi", seated=False),
        "whole plan, nothing changed": planning(wanted, "60Gi", seated=True),
        "whole plan, pool too small": planning(wanted, "16Gi", seated=True),
    }
    for name, case in cases.items():
        seconds = []
        for _ in range(RUNS):
            start = time.process_time()
            copies = case()
            seconds.append(time.process_time() - start)
        yield Figure(f"{name}: {copies:,} copies placed", "s of CPU", seconds, target=Under(1))
