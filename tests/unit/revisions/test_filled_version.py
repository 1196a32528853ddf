"""The CRD of format 1 stored `version: 1` in every resource that left the field out."""

import json
from pathlib import Path

from modelpact.agentapi.record import State, VersionRule
from modelpact.render.record import read_config_map
from tests.unit.revisions.world import FAIL, PASS, World

ONE = {"version": 1}


def upgraded():
    world = World()
    return world, world.load("record-1.json")


def test_a_record_of_format_1_is_written_back_with_every_value_that_it_had():
    manifest = json.loads(Path(__file__).with_name("record-1.json").read_text())
    stored = json.loads(manifest["data"]["record.json"])
    assert json.loads(read_config_map(manifest).text) == {"tolerated": [], **stored}


def test_the_stored_resource_keeps_its_revision_and_its_pods_load_what_format_1_chose():
    world, stored = upgraded()
    for model in (ONE, None):
        record = world.apply(model=model)
        assert (record.revision, record.template, record.state) == (
            stored.revision,
            stored.template,
            State.ADMITTED,
        )
        assert (record.version_rule, record.awaits_verdict) == (VersionRule.FORMAT_1, False)


def test_no_later_revision_takes_the_filled_in_version_for_folder_1():
    world, _ = upgraded()
    for uri in ("s3://m/b", "s3://m/c"):
        record = world.apply(uri, model=ONE)
        assert (record.spec.model.version, record.version_rule) == (None, VersionRule.AMBIGUOUS)
        world.serve(uri, model=ONE)


def test_removing_the_field_retries_a_revision_that_was_refused_for_it():
    world, _ = upgraded()
    world.apply("s3://m/b", model=ONE)
    world.pod(FAIL)
    record = world.apply("s3://m/b")
    assert (record.state, record.version_rule) == (State.UNDECIDED, VersionRule.EXACT)
    assert world.reconcile().revision == record.revision


def test_version_1_is_asked_for_once_the_field_has_been_anything_else():
    for between in (None, {"version": 2}):
        world, stored = upgraded()
        world.apply(model=between)
        record = world.apply(model=ONE)
        assert record.revision != stored.revision
        assert (record.spec.model.version, record.version_rule) == (1, VersionRule.EXACT)


def test_a_stored_resource_whose_records_are_lost_keeps_its_revision_by_its_status():
    world, stored = upgraded()
    world.apply(model=ONE)
    world.records = {}
    record = world.reconcile()
    assert (record.revision, record.version_rule) == (stored.revision, VersionRule.AMBIGUOUS)


def test_a_new_resource_that_says_1_means_1():
    record = World().apply(model=ONE)
    assert (record.spec.model.version, record.version_rule) == (1, VersionRule.EXACT)


def test_a_change_of_the_served_number_is_reported():
    world, _ = upgraded()
    world.apply("s3://m/b")
    [violation] = world.pod(PASS, {"version": 3}).result.report.violations
    assert (violation.code, violation.expected, violation.observed) == ("BreakingChange", "1", "3")
