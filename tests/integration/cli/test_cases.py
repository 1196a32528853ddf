import json

import pytest

from tests.command import errors, report
from tests.generated import ROOT

CASES = sorted((ROOT.parent / "shared/cases").glob("*/expected.json"))
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="../shared/cases is not beside this checkout"))


@pytest.mark.parametrize(
    "case", [each.parent for each in CASES] or [ABSENT], ids=lambda case: case and case.name
)
def test_a_shared_case_gets_its_verdict(case):
    expected = json.loads((case / "expected.json").read_text())

    status, found = report("verify", case / "resource.yaml", "--model", case / "model")

    assert (found["verdict"], status) == (expected["verdict"], expected["verdict"] == "Fail")
    assert errors(found)[:1] in ([[code] for code in expected["codes"]] or [[]])
