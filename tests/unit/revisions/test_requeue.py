import math
from dataclasses import replace
from datetime import timedelta

from modelpact.agentapi.report import AgentReport
from modelpact.controller.targets.dedicated.agents import FAST_POLL, poll_period, stale_mounts
from modelpact.kube.blockers import Blocker
from modelpact.revisions.state import StatusDetails
from modelpact.revisions.status import RETRY, requeue_after
from tests.unit.revisions.world import NOW, World


def pace(world, now=NOW):
    world.reconcile(now)
    return poll_period(world.pods, world.plan.history), requeue_after(
        world.observed, world.plan, StatusDetails(), now
    )


def test_a_model_at_rest_is_never_requeued_and_its_agent_is_read_twice_an_interval():
    world = World()
    record = world.serve(verification={"interval": "2m"})
    # Its agent has yet to see the verdict.
    assert (pace(world)[0], stale_mounts(world.pods, world.plan.history)) == (FAST_POLL, world.pods)
    world.pods = [replace(world.pods[0], report=AgentReport(config_hash=record.config_hash))]
    assert pace(world) == (60, math.inf)
    assert stale_mounts(world.pods, world.plan.history) == []


def test_a_pod_that_is_stuck_is_looked_at_again_until_it_has_stalled_and_then_left_alone():
    world, now, looks = World(), NOW, 0
    world.apply()
    world.pod(blocker=Blocker("Unschedulable", "no room", NOW), unready_since=NOW)
    world.pods = [replace(world.pods[0], report=None)]
    while (wait := pace(world, now)[1]) < math.inf:
        assert (pace(world, now)[0], world.reason("Stalled")) == (RETRY, None)
        now, looks = now + timedelta(seconds=wait), looks + 1
        world.reconcile(now)
    assert (world.reason("Stalled"), looks) == ("Unschedulable", 2)


def test_samples_in_a_config_map_are_read_again_since_nothing_watches_it():
    world = World()
    world.apply(verification={"samples": [{"name": "one", "configMapRef": {"name": "samples"}}]})
    assert pace(world)[1] == 300
