"""The decisions of a rollout, played without a cluster."""

import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from modelpact.agentapi.record import SourceDigest, State
from modelpact.agentapi.report import AgentReport
from modelpact.controller.pods import Pod
from modelpact.kube.blockers import Blocker
from modelpact.render.defaults import Defaults
from modelpact.render.record import read_config_map, spec_hash
from modelpact.revisions.replica import Crashes
from modelpact.revisions.state import RECORDS_KEPT
from tests.models import resource
from tests.unit.revisions.world import CONTRACT, FAIL, NOW, PASS, World


def test_a_revision_is_what_shapes_a_pod_and_its_hash_never_changes():
    def revision(**spec):
        return spec_hash(resource(contract=CONTRACT, **spec).spec)

    assert revision() == "411fc6c7"
    unshaping = (
        {"replicas": 3},
        {"triton": {}},
        {"triton": {"instances": 1}},
        {"verification": {"policy": "Warn"}},
    )
    assert {revision(**spec) for spec in unshaping} == {revision()}
    shaping = ({"batching": {"maxBatchSize": 1}}, {"triton": {"gpu": {}}}, {"model": {"version": 2}}, {})
    assert len({revision(**spec) for spec in shaping}) == len(shaping)


def test_a_stored_record_of_format_1_keeps_its_verdict_and_rolls_no_pod():
    manifest = json.loads(Path(__file__).with_name("record-1.json").read_text())
    stored = read_config_map(manifest)
    world = World()
    world.records = {stored.record.revision: stored}

    record = world.apply()

    assert (record.state, record.digest, record.template) == (
        State.ADMITTED,
        stored.record.digest,
        stored.record.template,
    )
    assert not record.needs_verification
    assert record.result == stored.record.result


def test_the_first_verdict_decides_for_every_later_pod():
    world = World()
    world.apply()
    world.pod(FAIL)
    assert world.pod(PASS).state is State.REFUSED
    assert world.plan.goal is None


def test_a_report_for_an_earlier_attempt_decides_nothing():
    world = World()
    world.apply()
    world.pod(FAIL)
    assert world.apply(replicas=5).state is State.REFUSED
    assert world.apply(verify_at="now").state is State.UNDECIDED


def test_a_refusal_puts_back_what_served_last_even_while_its_pods_are_down():
    world = World()
    world.serve("s3://m/old")
    served = world.serve("s3://m/served")
    world.apply("s3://m/admitted-but-never-ready")
    world.pod(PASS)
    world.pods = []
    world.apply("s3://m/bad")
    world.pod(FAIL)
    assert world.plan.goal.revision == served.revision


def test_new_default_images_reach_only_new_revisions():
    world = World()
    served = world.serve()
    world.defaults = Defaults(agent_image="modelpact:2", triton_image="tritonserver:2")

    assert world.apply(replicas=2, verification={"interval": "1m"}).template == served.template
    images = [container["image"] for container in world.apply("s3://m/b").template["spec"]["containers"]]
    assert images == ["tritonserver:2", "modelpact:2"]


def test_ten_records_are_kept_and_the_serving_one_is_always_among_them():
    world = World()
    served = world.serve()
    for number in range(15):
        world.pods = []
        world.apply(f"s3://m/bad-{number}")
        last = world.pod(FAIL)
    assert len(world.records) == RECORDS_KEPT
    assert {served.revision, last.revision} <= world.records.keys()


def test_one_crash_is_forgiven_and_two_refuse_an_undecided_revision_only():
    def crashes(count):
        return Crashes(count, "triton", "OOMKilled, exit code 137", "")

    world = World()
    world.apply()
    assert world.pod(crashes=crashes(1)).state is State.UNDECIDED
    (violation,) = world.pod(crashes=crashes(2)).result.report.violations
    assert (violation.code, "limits.memory" in violation.fix) == ("LoadFailed", True)

    world = World()
    world.serve()
    assert world.pod(crashes=crashes(9)).state is State.ADMITTED


def test_a_crash_quotes_tritons_log_unless_that_could_hold_a_stored_sample():
    for samples, quoted in (([], True), ([{"name": "private", "file": "private.npz"}], False)):
        world = World()
        crashes = Crashes(2, "triton", "Error, exit code 1", "cannot parse: a patient's note")
        revision = world.apply(verification={"samples": samples}).revision
        world.pods = [Pod("pod", revision, NOW, crashes=crashes, report=AgentReport(interrupted="Samples"))]
        world.reconcile()
        assert ("a patient's note" in world.status.model_dump_json()) is quoted


def test_scaling_leaves_ready_true_and_says_why_a_new_pod_waits():
    world = World()
    world.serve()
    world.apply(replicas=2)
    world.pod(blocker=Blocker("Unschedulable", "no GPU is free", NOW))
    assert world.status.condition("Ready").status == "True"
    assert "no GPU is free" in world.status.condition("Ready").message


def test_a_blocker_stalls_a_rollout_only_after_ten_minutes():
    world = World()
    world.apply()
    world.pod(blocker=Blocker("ImagePullFailed", "no such image", NOW))
    assert (world.reason("Reconciling"), world.reason("Stalled")) == ("ImagePullFailed", None)
    world.reconcile(NOW + timedelta(minutes=11))
    assert world.reason("Stalled") == "ImagePullFailed"


def test_an_agent_that_stays_silent_is_pointed_out_but_not_while_it_is_only_starting():
    world = World()
    world.pods = [Pod("pod", world.apply().revision, NOW, address="10.0.0.1")]
    for seconds, pointed_out in ((5, False), (60, True)):
        world.reconcile(NOW + timedelta(seconds=seconds))
        assert ("port 8090" in world.status.condition("Ready").message) is pointed_out


def test_verify_at_is_not_answered_by_the_old_bytes_when_the_source_holds_new_ones():
    world = World()
    served = world.serve()
    asked = world.apply(verify_at="now")
    report = AgentReport(
        result=served.result.replace(attempt=asked.attempt),
        source_digest=SourceDigest(verify_at="now", digest="sha256:" + "1" * 64),
    )
    world.pods = [replace(world.pods[0], report=report)]

    world.reconcile()

    assert (world.status.last_handled_verify_at, world.reason("ContractSatisfied")) == (None, "NotProbed")
    assert world.reconcile().revision != served.revision


def test_one_serving_pod_verifies_again_and_its_old_checks_are_not_shown_meanwhile():
    world = World()
    world.serve(replicas=2)
    world.pod(ready=True)

    record = world.apply(replicas=2, verification={"timeout": "1s"})

    assert (record.state, record.verifier_pod) == (State.ADMITTED, "pod-0")
    assert (world.reason("ContractSatisfied"), world.status.checks) == ("NotProbed", None)
