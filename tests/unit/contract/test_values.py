"""Every role has one entry, which the checks and the generated inputs both follow."""

import numpy as np
import pytest

from modelpact.api.contract import Contract, Role
from modelpact.contract.conformance import out_of_range
from modelpact.contract.interface import ModelInterface
from modelpact.contract.synthesis import InputKind, Synthesizer, stated_ends, unbounded_inputs
from modelpact.contract.values import stated_range
from tests import models


@pytest.mark.parametrize("role", Role)
def test_a_role_bounds_both_what_is_generated_and_what_is_accepted(role):
    tensors = [("x", "INT64", [2, 8], {"values": {"role": role}})], [("y", "FP32", [2])]
    interface = ModelInterface(Contract.model_validate(models.contract(*tensors)), None)
    (tensor,) = interface.inputs

    for kind in InputKind:
        assert out_of_range(tensor, Synthesizer(interface, "seed").request({}, kind)["x"]) is None
    assert "above its maximum" in out_of_range(tensor, np.array([stated_range(tensor)[1] + 1]))
    assert stated_ends(tensor) == [InputKind.LEAST, InputKind.GREATEST]
    assert unbounded_inputs(interface) == []
