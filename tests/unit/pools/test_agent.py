from types import SimpleNamespace

import pytest
from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.agent.pool.house import House, Storage
from modelpact.agent.pool.member import Member, Revision
from modelpact.agent.pool.naming import STAMP
from modelpact.agent.pool.reports import bounded
from modelpact.agent.pool.turns import Turn, Turns
from modelpact.agent.pool.workers import Copy
from modelpact.agentapi.assignments import SLOTS, AssignmentReport, PoolReport
from modelpact.agentapi.record import MAX_REPORT, State, VerificationResult
from modelpact.agentapi.report import AgentReport
from modelpact.api.deployment import Model
from modelpact.api.report import Report
from modelpact.api.targets import Triton
from modelpact.artifacts.fetching import Outage
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.protocols.server import UnreachableError
from modelpact.render.assignments import manifest_file
from modelpact.render.defaults import Defaults
from modelpact.render.record import new_record
from tests import models


class Stubborn:
    """What no real one does on demand: it stops when told to, and holds nothing that it loads."""

    def __init__(self):
        self.starts, self.live = 1, True

    def key(self):
        return str(self.starts)

    async def is_live(self):
        return self.live

    async def finish_unloading(self):
        pass

    async def load(self, model):
        pass

    async def holds(self, model, timeout):
        return False

    async def config(self):
        return ModelConfig(parameters={STAMP: {"string_value": "the revision before"}})


async def crash_during(turns, triton, tag, **turn):
    with pytest.raises(UnreachableError):
        async with turns.alone() as key, turns.noted(Turn(tag=tag, attempt="1", key=key, **turn)):
            triton.live = False
    triton.starts, triton.live = triton.starts + 1, True
    async with turns.alone():
        pass


async def test_a_new_load_is_kept_out_after_one_crash_until_it_is_tried_again(tmp_path):
    triton = Stubborn()
    turns = Turns(tmp_path / "turns.json", triton, triton.key)
    await crash_during(turns, triton, "new")
    assert Turns(tmp_path / "turns.json", triton, triton.key).keeps_out("new", "1")
    assert not turns.keeps_out("new", "2")
    assert not turns.keeps_out("neighbour", "1")


async def test_a_crash_loop_ends_when_the_model_being_restored_has_had_its_second_chance(tmp_path):
    triton = Stubborn()
    turns = Turns(tmp_path / "turns.json", triton, triton.key)
    await crash_during(turns, triton, "old", restoring=True)
    assert not turns.keeps_out("old", "1")
    await crash_during(turns, triton, "old", restoring=True)
    assert turns.keeps_out("old", "1").of_triton


async def test_an_admitted_revision_is_tried_again_after_a_wait_that_grows(tmp_path, monkeypatch):
    triton, clock = Stubborn(), SimpleNamespace(now=1000.0)
    monkeypatch.setattr("modelpact.agent.pool.turns.time", SimpleNamespace(time=lambda: clock.now))
    turns = Turns(tmp_path / "turns.json", triton, triton.key)
    for wait in (15, 60, 240):
        await crash_during(turns, triton, "admitted")
        clock.now += wait - 1
        assert turns.keeps_out("admitted", "1", admitted=True)
        clock.now += 1
        assert not turns.keeps_out("admitted", "1", admitted=True)
        assert turns.keeps_out("admitted", "1")


async def test_a_crash_between_turns_blames_nobody(tmp_path):
    triton = Stubborn()
    turns = Turns(tmp_path / "turns.json", triton, triton.key)
    async with turns.alone() as key, turns.noted(Turn(tag="done", attempt="1", key=key)):
        pass
    triton.starts += 1
    assert not Turns(tmp_path / "turns.json", triton, triton.key).keeps_out("done", "1")


async def test_a_model_that_twice_kills_the_agent_is_kept_out(tmp_path):
    triton = Stubborn()
    for _ in range(2):
        turns = Turns(tmp_path / "turns.json", triton, triton.key)
        assert not turns.keeps_out("huge", "1")
        with pytest.raises(SystemExit):
            async with turns.noted(Turn(tag="huge", attempt="1", key="1")):
                raise SystemExit
    assert not Turns(tmp_path / "turns.json", triton, triton.key).keeps_out("huge", "1").of_triton


def admitted_copy(tmp_path):
    triton, key = Stubborn(), tmp_path / "key"
    key.write_text(triton.key())
    turns = Turns(tmp_path / "turns.json", triton, triton.key)
    house = House("pod", Triton(), tmp_path, key, (), triton, turns, Storage({}, {}))
    stored = new_record(models.resource(pool={"name": "p"}), "r", 1, {}, Defaults())
    order = manifest_file(stored.changed(state=State.ADMITTED))
    member = Member(house, tmp_path / "own/model", "u")
    revision = Revision(house, member, tmp_path / "own/model/r", order.text)
    revision.volume.note(root=str(models.linear_model(tmp_path / "model.onnx")))
    return revision, Copy(house, member, revision.tag, revision.mount, revision.volume, triton)


async def test_a_load_that_triton_only_claims_to_have_done_is_a_failure(tmp_path):
    revision, copy = admitted_copy(tmp_path)
    with pytest.raises(ViolationError, match="reported that it loaded revision r, but serves another"):
        await copy.reload()
    assert revision.volume.progress.cleared_in is None


async def test_a_model_that_triton_has_lost_no_longer_counts_as_serving(tmp_path):
    revision, copy = admitted_copy(tmp_path)
    revision.volume.note(loaded_in="1", cleared_in="1")
    await copy._watch(revision.mount.mounted)
    assert revision.volume.progress.cleared_in is None


def test_a_member_gets_its_own_secret_and_claim_and_no_other(tmp_path):
    for name in ("a", "b", "empty"):
        (tmp_path / name).mkdir()
    (tmp_path / "a/TOKEN_A").write_text("1")
    (tmp_path / "b/TOKEN_B").write_text("2")
    storage = Storage({each.name: each for each in tmp_path.iterdir()}, {"disk": tmp_path})

    environ = storage.environ(Model(uri="pvc://disk/m", secret_ref={"name": "a"}))
    assert (environ["TOKEN_A"], environ["MODELPACT_CLAIM_DIR"], "TOKEN_B" in environ) == (
        "1",
        str(tmp_path),
        False,
    )
    for model in (Model(uri="pvc://other/m"), Model(uri="s3://a/b", secret_ref={"name": "empty"})):
        with pytest.raises(Outage, match="not mounted"):
            storage.environ(model)


def test_a_full_pod_whose_every_model_has_much_to_say_is_still_heard():
    wordy = [codes.INFERENCE_FAILED.at("x" * 1000)] * 20
    examination = VerificationResult(
        attempt="1", report=Report(verdict="Fail", violations=wordy), config="c" * 60_000
    )
    seat = AssignmentReport(
        uid="u" * 36, active_revision="a", serving=True, revisions={"a": AgentReport(findings=wordy)}
    )
    seats = {f"{index:x<50}{index}": seat for index in range(SLOTS - 1)}
    seats["last"] = seat.replace(revisions={"b": AgentReport(result=examination)})

    told = bounded(PoolReport(assignments=seats))

    assert len(told.model_dump_json(exclude_none=True)) <= MAX_REPORT
    assert [each.serving for each in told.assignments.values()] == [True] * SLOTS
    assert told.assignments["last"].revisions["b"].result == examination
