"""Revisions and resources that were stored before a version could be left out."""

import pytest

from modelpact.agentapi.record import VersionRule
from modelpact.artifacts.inspection import inspect_model
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.compatibility import addressing_changes
from tests.models import resource
from tests.unit.formats.stores import served, store

TWO = "1/model.onnx 2/model.onnx"


# The expected values are what release 0ec53c5 gives.
@pytest.mark.parametrize(
    ("names", "policy", "model", "expected", "specific"),
    [
        (TWO, "", {}, (1, "2/model.onnx"), []),
        (TWO, "", {"version": 1}, (1, "2/model.onnx"), []),
        (TWO, "", {"version": 7}, (7, "2/model.onnx"), [7]),
        (f"{TWO} 3/model.onnx", "", {"version": 2}, (2, "2/model.onnx"), [2]),
        ("3/model.onnx", "", {"version": 1}, (1, "3/model.onnx"), []),
        ("1/model.onnx 2/export/model.onnx", "", {}, (1, "1/model.onnx"), []),
        ("1/model.onnx 2/notes.txt", "", {}, (1, "1/model.onnx"), []),
        ("model.onnx 1/model.onnx", "", {}, (1, "model.onnx"), []),
        ("scale/1/model.onnx other/3/model.onnx", "", {"name": "scale"}, (1, "other/3/model.onnx"), []),
        (f"config.pbtxt {TWO}", "all {}", {"version": 1}, (1, "2/model.onnx"), []),
        (f"config.pbtxt {TWO}", "specific {versions: 1}", {"version": 2}, (2, "1/model.onnx"), [2]),
        ("net/config.pbtxt net/3/model.onnx", "", {"version": 2}, (2, "net/3/model.onnx"), []),
    ],
)
def test_a_revision_of_format_1_keeps_its_files_its_number_and_its_policy(
    tmp_path, names, policy, model, expected, specific
):
    inspection = inspect_model(resource(model=model), store(tmp_path, names, policy), VersionRule.FORMAT_1)
    assert served(inspection, tmp_path) == expected
    assert inspection.version == expected[0]
    assert list(next(iter(inspection.configs.values())).version_policy.specific.versions) == specific
    assert not inspection.findings[0].violations


@pytest.mark.parametrize(
    ("names", "policy", "expected"),
    [
        ("model.onnx", "", "model.onnx"),
        ("1/model.onnx", "", "1/model.onnx"),
        ("config.pbtxt 1/model.onnx", "all {}", "1/model.onnx"),
        (f"config.pbtxt {TWO}", "specific {versions: 1}", "1/model.onnx"),
    ],
)
def test_a_version_that_may_have_been_filled_in_is_harmless_where_it_changes_nothing(
    tmp_path, names, policy, expected
):
    inspection = inspect_model(resource(), store(tmp_path, names, policy), VersionRule.AMBIGUOUS)
    assert served(inspection, tmp_path) == (1, expected)


@pytest.mark.parametrize(
    ("names", "folders"),
    [
        (TWO, "are 1, 2"),
        (f"config.pbtxt {TWO}", "are 1, 2"),
        ("3/model.onnx", "is 3"),
        ("1/model.onnx 2/notes.txt", "are 1, 2"),
        ("model.onnx 2/model.onnx", "is 2"),
    ],
)
def test_it_is_refused_where_it_would_change_the_folder_or_the_number(tmp_path, names, folders):
    with pytest.raises(ViolationError) as raised:
        inspect_model(resource(), store(tmp_path, names), VersionRule.AMBIGUOUS)
    violation = raised.value.violation
    assert (violation.code, violation.field) == ("ArtifactLayout", "spec.model.version")
    assert "earlier CRD" in violation.message
    assert violation.message.endswith(folders)
    assert ("set it to 1 again" in violation.fix) == ("1" in folders)


@pytest.mark.parametrize(
    ("stated", "numbers", "change"),
    [
        ((None, None), (None, None), None),
        ((None, None), (3, None), None),
        ((None, None), (3, 3), None),
        ((None, None), (2, 3), "from 2 to 3"),
        ((None, None), (0, 1), "from 0 to 1"),
        ((1, None), (None, None), None),
        ((1, None), (1, 3), "from 1 to 3"),
        ((None, 3), (3, None), None),
        ((2, None), (None, None), "from 2 to the latest in storage"),
        ((1, 2), (None, None), "from 1 to 2"),
    ],
)
def test_a_change_of_the_number_that_is_served_breaks_clients(stated, numbers, change):
    old, new = (resource(model={"version": version}) for version in stated)
    messages = [violation.message for violation in addressing_changes(old, new, *numbers)]
    assert [change in message for message in messages] == ([True] if change else [])
