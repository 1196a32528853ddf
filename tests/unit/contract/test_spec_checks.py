import base64
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelpact.api.contract import DType, parse_dtype
from modelpact.contract.recordings import read_recordings
from modelpact.contract.samples import SampleFiles, read_samples
from modelpact.render.spec_checks import check_spec, declared_interface
from tests.models import contract, resource

X, Y = ("x", "FP32", ["batch", 4]), ("y", "FP32", ["batch", 4])
HALF = ("x", "FP16", ["batch", 4])
BATCHED = {"batching": {"maxBatchSize": 8}}


def spec(inputs=(X,), outputs=(Y,), terms=None, **fields):
    return resource(contract=contract(inputs, outputs, **terms or {}), **fields).spec


def seq(**bounds):
    return {"dimensions": [{"name": "seq", **bounds}]}


def waiving(code, **more):
    return {"waive": [{"code": code, "reason": "known", **more}]}


WIDE = [("y", "FP32", ["batch", "seq", 1024])]


@pytest.mark.parametrize(
    ("code", "faulty", "near_miss"),
    [
        (
            "BatchAxisMissing",
            spec([("x", "FP32", [4])], **BATCHED),
            spec([("x", "FP32", [-1, 4])], **BATCHED),
        ),
        (
            "BatchAxisMissing",
            spec([("x", "FP32", ["rows", 4])], **BATCHED),
            spec([("x", "FP32", ["rows", 4])]),
        ),
        ("EncodingUnsupported", spec([HALF], terms={"encodings": ["HttpJson"]}), spec([HALF])),
        (
            "EncodingUnsupported",
            spec([HALF], terms={"encodings": ["GrpcTyped"]}),
            spec([X], [HALF], {"encodings": ["GrpcTyped"]}),
        ),
        (
            "MessageTooLarge",
            spec([X], WIDE, seq(max=129), **BATCHED),
            spec([X], WIDE, seq(max=128), **BATCHED),
        ),
        (
            "MessageTooLarge",
            spec(WIDE, [X], seq(max=9999), **BATCHED),
            spec(WIDE, [X], seq(max=9999) | {"maxElements": 2**24}, **BATCHED),
        ),
        (
            "LabelCountMismatch",
            spec([X], [(*Y, {"labels": list("abc")})]),
            spec([X], [(*Y, {"labels": [0, 1, 2, 3]})]),
        ),
        ("InvalidSpec", spec(terms=seq(max=8)), spec([X], WIDE, seq(max=8))),
        (
            "InvalidSpec",
            spec(WIDE, [X], seq(min=9, max=15, multipleOf=8)),
            spec(WIDE, [X], seq(min=9, max=16, multipleOf=8)),
        ),
        ("InvalidSpec", spec([("x", "FP32", ["None", "None"])]), spec([("x", "FP32", [-1, -1])])),
        ("InvalidSpec", spec(terms={"maxElements": 3}), spec(terms={"maxElements": 4})),
        (
            "InvalidSpec",
            spec([(*HALF, {"values": {"max": 70000}})]),
            spec([(*HALF, {"values": {"max": 65504}})]),
        ),
        (
            "InvalidSpec",
            spec(verification=waiving("BatchCrostalk")),
            spec(verification=waiving("BatchCrosstalk")),
        ),
        (
            "InvalidSpec",
            spec(verification=waiving("DigestMismatch")),
            spec(verification=waiving("DtypeMismatch")),
        ),
        (
            "SettingIgnored",
            spec(verification=waiving("BatchCrosstalk", tensor="logits")),
            spec(verification=waiving("BatchCrosstalk", tensor="y")),
        ),
        (
            "SettingIgnored",
            spec(verification=waiving("DtypeMismatch", tensor="gone")),
            spec(verification=waiving("BreakingChange", tensor="gone")),
        ),
    ],
)
def test_a_spec_that_contradicts_itself_is_caught_and_its_near_miss_is_not(code, faulty, near_miss):
    assert [violation.code for violation in check_spec(faulty).violations] == [code]
    assert check_spec(near_miss).violations == ()


@pytest.mark.parametrize(
    ("dtype", "spellings"),
    [
        (DType.INT64, "int64 TYPE_INT64 torch.long np.int64"),
        (DType.FP32, "fp32 Float32 torch.float"),
        (DType.BYTES, "TYPE_STRING bytes object string"),
        (DType.BF16, "bf16 torch.bfloat16"),
    ],
)
def test_a_dtype_may_be_spelled_as_each_tool_spells_it(dtype, spellings):
    assert set(map(parse_dtype, spellings.split())) == {dtype}


def test_a_spelling_whose_width_depends_on_the_tool_is_not_guessed():
    with pytest.raises(ValueError, match="did you mean FP32"):
        parse_dtype("float")


def samples(sample, inputs=(X,), content=None):
    checked = spec(inputs, verification={"samples": [{"name": "s", **sample}]}, **BATCHED)
    return read_samples(
        declared_interface(checked),
        checked.verification,
        SampleFiles({"f": content} if content is not None else {}, {}),
    )


def npz(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


ONES = np.ones((2, 4), np.float32)


@pytest.mark.parametrize(
    ("sample", "content"),
    [
        ({"inputs": [{"name": "x", "data": ONES.tolist()}]}, None),
        ({"inputs": [{"name": "x", "data": [1] * 8, "shape": [2, 4]}]}, None),
        ({"inputs": [{"name": "x", "base64": base64.encodebytes(ONES.tobytes()).decode()}]}, None),
        ({"inputs": [{"name": "x", "files": ["f", "f"]}]}, ONES[0].tobytes()),
        ({"file": "f"}, npz(x=np.asfortranarray(ONES.astype(">f8")))),
    ],
)
def test_a_sample_is_the_same_array_however_it_is_given(sample, content):
    (example,) = samples(sample, content=content).usable
    assert example.inputs["x"].dtype == np.float32
    assert np.array_equal(example.inputs["x"], ONES)


@pytest.mark.parametrize(
    ("sample", "content", "words"),
    [
        ({"inputs": [{"name": "x", "data": [1, 2, 3, 4]}]}, None, "sends [4]"),
        ({"inputs": [{"name": "x", "data": [[1, 2, 3, 4], [1]]}]}, None, "not all of one length"),
        ({"inputs": [{"name": "x", "data": [[1, 2, 3, "four"]]}]}, None, "'four' is not a value of FP32"),
        ({"inputs": [{"name": "x", "data": [[1, 2, 3, 4]] * 9}]}, None, "at most 8"),
        ({"inputs": [{"name": "xx", "data": 1}]}, None, "did you mean x?"),
        ({"file": "f"}, npz(x=np.array([{}], object)), "pickle"),
        ({"file": "f"}, b"<html>", "not an .npz"),
    ],
)
def test_a_faulty_sample_is_an_invalid_spec_that_names_the_fault(sample, content, words):
    (violation,) = samples(sample, content=content).violations
    assert (violation.code, violation.field) == ("InvalidSpec", "spec.verification.samples[0]")
    assert words in violation.message


def test_a_file_of_more_rows_than_a_batch_is_sent_in_batches():
    rows = np.arange(80).reshape(20, 4)
    examples = samples({"file": "f"}, content=npz(x=rows, y=-rows)).usable
    assert [len(sample.inputs["x"]) for sample in examples] == [8, 8, 4]
    assert np.array_equal(np.concatenate([sample.outputs["y"] for sample in examples]), -rows)
    assert "64 batches" in samples({"file": "f"}, content=npz(x=np.ones((513, 4)))).violations[0].message


def test_a_sample_is_never_rounded_or_wrapped_into_its_dtype():
    for value in (1.5, 256, -1):
        assert samples({"file": "f"}, [("x", "UINT8", ["batch"])], npz(x=[value])).violations


@given(st.data())
def test_a_damaged_npz_is_a_sample_or_a_violation(data):
    content = bytearray(npz(x=ONES))
    for _ in range(data.draw(st.integers(1, 4))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    examples = samples({"file": "f"}, content=bytes(content[: data.draw(st.integers(1, 2 * len(content)))]))
    assert len(examples.usable) + len(examples.violations) == 1


def recording(body, encoding="GrpcTyped", inputs=(("x", "INT64", ["batch", 2]),)):
    request = {
        "name": "web",
        "encoding": encoding,
        "body": body if isinstance(body, str) else json.dumps(body),
    }
    checked = spec(inputs, verification={"requests": [request]}, **BATCHED)
    return read_recordings(declared_interface(checked), checked.verification)[0]


def sending(**changes):
    return {"inputs": [{"name": "x", "datatype": "INT64", "shape": [1, 2], **changes}]}


RAW = [base64.b64encode(np.array([1, 2]).tobytes()).decode()]


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (sending(contents={"int64_contents": [1, 2]}), "GrpcTyped"),
        (sending(contents={"int64Contents": ["1", "2"], "intContents": []}, shape=["1", "2"]), "GrpcTyped"),
        (sending() | {"rawInputContents": RAW}, "GrpcRaw"),
        (sending(data=[[1, 2]]) | {"outputs": [{"name": "y"}], "id": "7"}, "HttpJson"),
    ],
)
def test_a_request_is_read_in_each_form_of_the_protocols_json(body, encoding):
    assert recording(body, encoding).inputs["x"].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (sending(contents={"int_contents": [1, 2]}), "WrongContentsField"),
        (sending(contents={"int64_contents": [1, 2]}) | {"raw_input_contents": RAW}, "WrongContentsField"),
        (sending(datatype="INT32", contents={"int_contents": [1, 2]}), "DtypeMismatch"),
        (sending(datatype="int64"), "DtypeMismatch"),
        (sending(shape=[2]), "RankMismatch"),
        (sending(shape=[1, 3]), "ShapeMismatch"),
        (sending(contents={"int64_contents": [1]}), "ShapeMismatch"),
        (sending(shape=[9, 2]), "BatchLimitMismatch"),
        (sending(name="z"), "InputUndeclared"),
        ({"inputs": []}, "InputMissing"),
        (sending() | {"outputs": [{"name": "logits"}]}, "OutputMissing"),
        ("{'inputs': []}", "InvalidSpec"),
    ],
)
def test_a_faulty_request_is_named_by_its_cause_and_not_replayed(body, code):
    found = recording(body)
    assert (found.violations[0].code, found.inputs) == (code, None)


def test_half_precision_cannot_be_sent_as_json():
    found = recording(sending(datatype="FP16", shape=[1, 4], data=[1] * 4), "HttpJson", [HALF])
    assert [violation.code for violation in found.violations] == ["EncodingUnsupported"]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["name", "int64_contents", "int64_param"]), inner)
    ),
)


@given(
    st.sampled_from(
        [
            "name",
            "datatype",
            "shape",
            "contents",
            "data",
            "inputs",
            "outputs",
            "parameters",
            "rawInputContents",
        ]
    ),
    json_values,
)
def test_any_json_in_any_field_of_a_request_is_read_or_a_violation(field, value):
    for body in (sending(data=[1, 2]) | {field: value}, sending(**{"data": [1, 2], field: value})):
        found = recording(body)
        assert bool(found.violations) != (found.inputs is not None)
