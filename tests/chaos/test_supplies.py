"""What a pod depends on fails it: its storage, its volume, its Triton."""

import time
from dataclasses import replace

import pytest

from tests.chaos.runs import long_only, some
from tests.chaos.volumes import small_volume
from tests.scenarios.tenant import CRASH, codes, condition, restarts
from tests.servers import web

USUAL = {"secretRef": {"name": "storage"}}


def down(reply, chance):
    return web.Reply(chance.choice([500, 502, 503]))


def silent(reply, chance):
    return replace(reply, cut=0, stall=True)


def cut_off(reply, chance):
    return replace(reply, cut=0)


def cut_short(reply, chance):
    """Only a file is cut, so the fetch gets well under way."""
    return replace(reply, cut=chance.randint(1, 100)) if "Etag" in reply.headers else reply


def slow(reply, chance):
    def trickle():
        for start in range(0, len(reply.body), 32):
            time.sleep(chance.uniform(0, 0.3))
            yield reply.body[start : start + 32]

    return replace(reply, body=trickle()) if "Etag" in reply.headers else reply


def with_secret(team, name, **variables):
    team.cluster.apply(team.manifest("v1", "Secret", name, stringData=team.s3.environ | variables))
    return {"secretRef": {"name": name}}


def test_failing_storage_refuses_nothing_and_the_rollout_ends_once_the_bytes_arrive(model, chance):
    team, outages = model.team, some(chance, [down, silent, cut_off, cut_short], short=2)
    current = outages[0]

    with web.web_server(lambda request: current(web.forward(request, team.s3.port), chance)) as front:
        settings = {"AWS_ENDPOINT_URL": front.url, "MODELPACT_STALL_SECONDS": "3"}
        model.improve(model=with_secret(team, "flaky", **settings))
        for outage in outages:
            current, asked = outage, len(front.requests)
            model.wait(lambda asked=asked: len(front.requests) > asked + 3, "the agent to try again")
            waiting = team.wait("Reconciling", reason="ArtifactUnavailable")
            assert condition(waiting, "Available")["status"] == "True"
        current = slow
        model.settle()


def on_small_volume(model, volume, ask):
    """Asks for a revision whose first pod waits for a Secret, until its volume has been swapped."""
    team, secret = model.team, f"late-{model.number()}"
    before = {pod["metadata"]["uid"] for pod in team.list("pods")}
    ask(model={"secretRef": {"name": secret}})
    team.wait("Reconciling", reason="CreateContainerConfigError")
    (pod,) = (pod for pod in team.pods() if pod["metadata"]["uid"] not in before)
    volume.stand_in_for(team.cluster.folder / f".modelpact/state/volumes/{pod['metadata']['uid']}/models")
    with_secret(team, secret)


@pytest.mark.parametrize("pages", [0, *(pytest.param(count, marks=long_only) for count in (2, 3))])
def test_a_revision_that_finds_its_volume_full_is_refused_and_says_so(model, pages):
    team, reason = model.team, "LoadFailed" if pages > 1 else "ArtifactUnavailable"
    with small_volume(team.folder) as volume:
        volume.fill(leaving=pages)
        uri = team.multiplier(model.number())
        on_small_volume(model, volume, lambda **spec: model.spoil(uri, reason, **spec))
        words = "make room on the disk" if pages > 1 else "not enough disk space"
        assert words in condition(model.settle(), "Stalled")["message"]


@long_only
def test_a_pod_whose_volume_fills_up_keeps_serving_and_survives_its_agent(model):
    team = model.team
    with small_volume(team.folder) as volume:
        on_small_volume(model, volume, model.improve)
        model.settle()
        volume.fill()
        team.verify_again()
        model.settle()

        (pod,) = model.pods()
        team.cluster.kill(pod, "agent")
        model.wait(lambda: restarts(model.pods()[0])["agent"] == 1, "the agent to start again")
        time.sleep(5)  # Three failed readiness probes would take it out of the Service.
        model.settle()
        model.improve(model=USUAL)
        model.settle()


def dying_once(model, chance, answer):
    """A Python model that takes Triton down at one of the probes' requests, and never again."""
    key = f"dying-{model.number()}"
    fuse = model.team.folder / f"{key}.fuse"
    fuse.touch()
    predict = f"""
import os
self.asked = getattr(self, "asked", 0) + 1
if self.asked == {chance.randint(1, 12)} and os.path.exists("{fuse}"):
    os.remove("{fuse}")
    {CRASH}
return {{"scores": {answer}}}
"""
    return model.team.python(key, predict), model.team.folder / key / "model.py", fuse


def test_triton_dying_in_a_probe_does_not_let_a_broken_model_through(model, chance):
    # Right for one row, and wrong for more.
    uri, _, fuse = dying_once(model, chance, "inputs['features'] * np.float32(len(inputs['features']) / 8)")
    model.spoil(uri, model=USUAL)
    model.settle()
    assert not fuse.exists()


@long_only
def test_triton_dying_once_in_a_probe_does_not_refuse_a_sound_model(model, chance):
    factor = model.number()
    uri, file, fuse = dying_once(model, chance, f"inputs['features'] * np.float32({factor})")
    model.expect(factor, uri, file)
    model.apply(model=USUAL)
    assert codes(model.settle()) == []
    assert not fuse.exists()


@long_only
def test_a_model_that_never_answers_is_refused_and_its_pod_goes(model):
    uri = model.team.python("hanging", "import time\ntime.sleep(3600)")
    model.spoil(uri, "InferenceTimeout", model=USUAL, verification={"timeout": "2s"})
    assert "no answer in 2s" in condition(model.settle(), "Stalled")["message"]
    model.spec["verification"] = None
