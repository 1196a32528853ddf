"""Which files a new revision must have, and when one that returns keeps its verdict."""

from dataclasses import replace

import pytest

from modelpact.agentapi.record import SourceDigest, SourceVersion, State
from modelpact.agentapi.report import AgentReport
from tests.models import contract
from tests.unit.revisions.world import FAIL, PASS, World, digest

COMMIT = SourceVersion(revision="a" * 40)
OTHER_IMAGE = {"triton": {"image": "other"}}
STRICTER = {"verification": {"latency": {"p95": "1ms"}}}


def overwrite_and_verify(world, digit, **spec):
    """Changes verify-at after the address has got other files, and returns their undecided revision."""
    world.apply(verify_at="now", **spec)
    reading = SourceDigest(verify_at="now", digest=digest(digit))
    world.pods = [replace(world.pods[0], report=AgentReport(source_digest=reading))]
    world.reconcile()
    return world.reconcile()


@pytest.mark.parametrize(
    ("change", "keeps_files"),
    [
        (OTHER_IMAGE, True),
        ({"triton": {"pod": {"labels": {"a": "b"}}}}, True),
        ({"batching": {"maxBatchSize": 4}}, True),
        ({"pool": {"name": "shared"}}, True),
        ({"model": {"secretRef": {"name": "rotated"}}}, True),
        (OTHER_IMAGE | {"verify_at": "now"}, False),
        ({"uri": "s3://m/b"}, False),
        ({"model": {"version": 2}}, False),
        ({"contract": contract([("a", "FP32", [4])], [("b", "FP32", [4])])}, False),
    ],
)
def test_a_new_revision_keeps_the_admitted_files_while_model_and_contract_stay(change, keeps_files):
    world = World()
    world.serve(source=COMMIT)
    world.apply(**change)
    record = world.reconcile()
    assert record.state is State.UNDECIDED
    assert (record.digest, record.source) == ((digest(0), COMMIT) if keeps_files else (None, None))


def test_verify_at_frees_a_revision_from_the_admitted_files_and_a_change_of_verification_does_not():
    world = World()
    world.serve()
    world.apply(**OTHER_IMAGE)
    world.pod(FAIL)
    assert "verify-at takes new ones" in world.status.condition("Stalled").message
    assert world.apply(**OTHER_IMAGE, **STRICTER).digest == digest(0)
    assert world.apply(**OTHER_IMAGE, **STRICTER, verify_at="now").digest is None
    assert world.reconcile().digest is None


def test_refused_new_files_are_retried_as_they_are_and_never_passed_on_to_another_revision():
    world = World()
    served = world.serve()
    assert overwrite_and_verify(world, 1).digest is None
    world.pod(FAIL, {"digest": digest(1)})
    assert world.apply(verify_at="now", **STRICTER).digest is None
    world.pod(FAIL, {"digest": digest(1)})

    assert world.apply(verify_at="now", **OTHER_IMAGE).digest == digest(0)
    back = world.apply(verify_at="now")
    assert (back.revision, back.needs_source_check, world.reconcile().revision) == (
        served.revision,
        False,
        served.revision,
    )


def test_undoing_a_change_to_the_pod_does_not_bring_back_older_files():
    world = World()
    first = world.serve()
    world.serve(**OTHER_IMAGE)
    overwrite_and_verify(world, 1, **OTHER_IMAGE)
    world.serve(found={"digest": digest(1)}, verify_at="now", **OTHER_IMAGE)

    record = world.apply(verify_at="now")

    assert (record.revision != first.revision, record.digest) == (True, digest(1))


def test_a_record_with_no_source_learns_it_from_a_ready_pod_and_then_keeps_it():
    world = World()
    world.load("record-1.json")
    world.apply()
    assert world.pod(source=COMMIT).source is None
    assert world.pod(source=COMMIT, ready=True).source == COMMIT
    world.pods = []
    assert world.pod(source=SourceVersion(revision="b"), ready=True).source == COMMIT


def test_a_revision_that_returns_under_the_same_verification_keeps_its_verdict_and_its_files():
    world = World()
    first = world.serve()
    world.serve("s3://m/b", verify_at="meant for b")
    back = world.apply(verify_at="meant for b")
    assert (back.revision, back.state, back.awaits_verdict) == (first.revision, State.ADMITTED, False)


def test_a_revision_that_returns_under_another_verification_is_verified_before_it_gets_traffic():
    world = World()
    first = world.serve()
    serving = world.serve("s3://m/b", **STRICTER)

    back = world.apply(**STRICTER)
    assert (back.revision, back.state, back.digest) == (first.revision, State.UNDECIDED, first.digest)
    assert world.pod(FAIL).state is State.REFUSED
    assert world.plan.goal.revision == serving.revision


def test_a_revision_that_failed_while_it_served_does_not_return_on_that_verdict():
    world = World()
    world.serve()
    asked = world.apply(**STRICTER)
    failed = asked.result.replace(attempt=asked.attempt, report=FAIL)
    world.pods = [replace(world.pods[0], report=AgentReport(result=failed))]
    assert world.reconcile().state is State.ADMITTED
    world.serve("s3://m/b", **STRICTER)

    assert world.apply(**STRICTER).state is State.UNDECIDED


def test_the_serving_revision_stays_admitted_when_the_spec_returns_to_it_under_another_verification():
    world = World()
    served = world.serve()
    world.apply("s3://m/b")
    back = world.apply(**STRICTER)
    assert (back.revision, back.state) == (served.revision, State.ADMITTED)


def test_a_revision_that_is_admitted_and_not_yet_serving_is_verified_again_when_verification_changes():
    world = World()
    world.serve()
    world.apply("s3://m/b")
    assert world.pod(PASS).state is world.reconcile().state is State.ADMITTED
    assert world.apply("s3://m/b", **STRICTER).state is State.UNDECIDED


def test_files_that_return_and_pass_again_are_no_breaking_change():
    wider = contract([("x", "FP32", ["batch", 5])], [("y", "FP32", ["batch", 5])])
    world = World()
    world.serve()
    world.serve("s3://m/b", contract=wider)
    world.apply(**STRICTER)
    assert world.pod(PASS).result.report.violations == []


def test_a_record_with_a_signed_address_is_kept_only_while_it_is_attempted_or_serves():
    world = World()
    world.serve()
    signed = world.apply("https://example.com/m.onnx?X-Amz-Signature=abc")
    assert signed.revision in world.records
    world.apply("s3://m/b")
    assert signed.revision not in world.records


def test_a_record_with_a_password_is_kept_only_while_it_serves():
    world = World()
    old = world.serve()
    spec = old.spec.replace(model=old.spec.model.replace(uri="https://me:hunter2@example.com/m.onnx"))
    world.records = {old.revision: world.records[old.revision].changed(spec=spec)}
    world.apply("s3://m/b")
    assert old.revision in world.records
    world.serve("s3://m/b")
    assert "hunter2" not in "".join(stored.text for stored in world.records.values())
