"""The text of a stored sample is in no report, unless the report is for the sample's own user."""

import io

import numpy as np
import pytest

from modelpact.contract.samples import SampleFiles
from tests.integration.probes.dealing import dealing, sample
from tests.integration.probes.lab import BATCHED

TEXT = [("x", "BYTES", ["batch", 1])], [("y", "BYTES", ["batch", 1])]
SECRETS = ["Quillfeather has gout", "Quillfeather owes 900"]
FILE, CONFIG_MAP = {"name": "s", "file": "s.npz"}, {"name": "s", "configMapRef": {"name": "samples"}}
ON_SAMPLES = "if b'Quill' not in x[0, 0]:\n    return {'y': x}\n"


def verify(lab, predict, source=FILE, tensors=TEXT, members="", options=None, **arrays):
    stream = io.BytesIO()
    np.savez(stream, x=np.array(SECRETS)[:, None], **arrays)
    files = SampleFiles({"s.npz": stream.getvalue()}, {"s": stream.getvalue()})
    options = {"verification": {"samples": [source]}, "options": {"files": files, **(options or {})}}
    return lab.python(predict, *tensors, members=members, batching=BATCHED, **options)


def is_hidden(outcome):
    return "quill" not in repr(outcome).lower()


@pytest.mark.parametrize("source", [FILE, CONFIG_MAP])
async def test_a_mismatch_gives_the_position_and_the_lengths_only(lab, source):
    outcome = await verify(lab, "x", source, y=np.array([[SECRETS[0]], ["Quillfeather is well"]]))
    assert outcome.errors == ["SampleMismatch"]
    assert is_hidden(outcome)
    assert "a text of 21 bytes in place of a text of 20 bytes at [1, 0]" in outcome.messages["Samples"]


@pytest.mark.parametrize(
    ("predict", "code"),
    [
        ("raise KeyError(x[0, 0].upper()[:9])", "InferenceFailed"),
        ("raise ValueError(f'Missing Input: {x[0, 0].decode()}')", "InputMissing"),
        ("return {'y': x + (b'!' if len(x) > 1 else b'')}", "BatchCrosstalk"),
        ("return {'y': x + str(self.calls).encode()}", "Nondeterministic"),
    ],
)
async def test_no_other_violation_quotes_the_text(lab, predict, code):
    predict = ON_SAMPLES + predict
    if code == "Nondeterministic":  # Only the samples are answered at all, so every check uses them.
        predict = predict.replace("return {'y': x}", "raise ValueError('not a record')")
    outcome = await verify(lab, predict, members=dealing("own"))
    assert code in outcome.errors
    assert is_hidden(outcome)


async def test_a_sample_of_the_wrong_dtype_is_not_quoted(lab):
    numbers = [("x", "FP32", ["batch", 1])], [("y", "FP32", ["batch", 1])]
    outcome = await verify(lab, "x", tensors=numbers)
    assert outcome.errors == ["InvalidSpec"]
    assert is_hidden(outcome)


async def test_text_is_shown_to_the_samples_own_user_and_where_the_resource_holds_it(lab):
    failing = ON_SAMPLES + "raise KeyError(x[0, 0])"
    assert not is_hidden(await verify(lab, failing, options={"quotes_samples": True}))
    inline = await lab.python("x", *TEXT, verification={"samples": [sample([["yes"]], [["no"]])]})
    assert "'yes' in place of 'no'" in inline.messages["Samples"]
