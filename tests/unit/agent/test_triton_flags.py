"""The flags that a model's config gives its Triton."""

import pytest

from modelpact.render.defaults import Defaults
from modelpact.render.pod import pod_template
from tests.models import resource


def flags(config):
    spec = resource(model={"uri": "s3://models/linear", "config": config}).spec
    return pod_template("model", "r", spec, Defaults())["spec"]["containers"][0]["args"]


@pytest.mark.parametrize("field", ["response_cache", "sequence_batching"])
def test_a_field_changes_the_flags_and_its_name_in_a_comment_or_a_string_does_not(field):
    assert flags(f"{field} {{}}") != flags("")
    assert flags(f"# no {field} here") == flags("")
    assert flags(f'parameters {{ key: "{field}" value {{ string_value: "1" }} }}') == flags("")
