import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from tritonclient.grpc.service_pb2 import ModelInferResponse

from modelpact.api.contract import Tensor
from modelpact.api.endpoint import Depth, Protocol
from modelpact.contract.arrays import dtype_of
from modelpact.contract.catalogue import ViolationError
from modelpact.probes.verification import VerificationInput, verify_external
from modelpact.protocols import onnxruntime_server, paddle_serving
from modelpact.protocols.endpoints import ExternalServer
from modelpact.protocols.server import Access, MalformedReplyError, ReplyTooLargeError, RequestRejectedError
from tests import models
from tests.scenarios.tenant import CONTRACT
from tests.servers import web

SEEDED = settings(derandomize=True, deadline=None, max_examples=150)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["out", "array([1])", "[", "1"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                ["err_no", "err_msg", "key", "value", "tensors", "name", "outputs", "dims", "out"]
            ),
            inner,
        )
    ),
)


def paddle(text, dtype="FP32"):
    declared = {"out": Tensor(name="out", dtype=dtype, shape=[-1])}
    return paddle_serving.decode(json.dumps({"key": ["out"], "value": [text]}).encode(), declared)["out"]


@SEEDED
@given(
    arrays.arrays(
        st.sampled_from(["float32", "float64", "int64", "int32", "uint8", "bool"]),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
def test_what_numpy_prints_is_read_back(array):
    with np.printoptions(floatmode="unique"):
        found = paddle(repr(array))

    assert (found.dtype, found.shape) == (array.dtype, array.shape)
    np.testing.assert_array_equal(found, array)


@pytest.mark.parametrize(
    ("text", "declared", "dtype"),
    [
        ("[1, 2]", "FP32", "FP32"),
        ("[1.5]", "INT64", "FP64"),
        ("[1]", "BYTES", "BYTES"),
        ("len('x')", "FP32", "BYTES"),
    ],
)
def test_a_plain_value_has_the_contracts_dtype_only_if_it_fits(text, declared, dtype):
    assert dtype_of(paddle(text, declared)) == dtype


def test_a_repr_with_values_left_out_is_malformed():
    with pytest.raises(MalformedReplyError, match="left values out"):
        paddle(repr(np.zeros(5000)))


def test_raw_tensors_may_fill_a_reply_and_what_swells_when_parsed_may_not():
    access, raw, typed = Access(max_reply=2**16), ModelInferResponse(), ModelInferResponse()
    raw.raw_output_contents.append(bytes(60_000))
    typed.outputs.add().contents.int64_contents.extend([0] * 60_000)

    access.check_protobuf_size(raw.SerializeToString(), (6,))
    for reply in (typed.SerializeToString(), b"\x2a\x00" * 30_000):
        with pytest.raises(ReplyTooLargeError):
            access.check_protobuf_size(reply, (6,))


def test_a_paddle_tensor_is_read_by_its_elem_type():
    reply = {"tensors": [{"name": "ids", "elem_type": 0, "shape": [1, 2], "int64_data": ["7", "8"]}]}

    assert paddle_serving.decode(json.dumps(reply).encode(), {})["ids"].tolist() == [[7, 8]]


def test_a_dtype_that_paddle_serving_lacks_is_named():
    with pytest.raises(ViolationError, match="UINT64"):
        paddle_serving.encode({"ids": np.zeros(1, np.uint64)})


def test_onnx_typed_fields_are_read_and_external_data_is_not(tmp_path):
    def decode(**tensor):
        reply = json.dumps({"outputs": {"out": {"dims": ["1"], **tensor}}}).encode()
        return onnxruntime_server.decode(reply, binary=False)["out"].tolist()

    (tmp_path / "data").write_bytes(bytes(4))
    location = [{"key": "location", "value": str(tmp_path / "data")}]

    assert decode(dataType=10, int32Data=[0x3C00]) == [1.0]
    assert decode(dataType=8, stringData=["aGk="]) == [b"hi"]
    with pytest.raises(MalformedReplyError, match="there are 0"):
        decode(dataType=1, dataLocation="EXTERNAL", externalData=location)


@SEEDED
@given(DOCUMENTS.map(lambda document: json.dumps(document).encode()) | st.binary(max_size=24))
def test_any_reply_is_an_answer_or_a_named_failure(reply):
    declared = {"out": Tensor(name="out", dtype="FP32", shape=[-1])}
    for decode in (
        lambda: paddle_serving.decode(reply, declared),
        lambda: onnxruntime_server.decode(reply, binary=True),
        lambda: onnxruntime_server.decode(reply, binary=False),
    ):
        with suppress(MalformedReplyError, RequestRejectedError):
            assert all(isinstance(array, np.ndarray) for array in decode().values())


async def test_a_fault_in_an_answer_larger_than_the_budget_is_still_confirmed():
    wide = {"name": "scores", "datatype": "INT64", "shape": [1, 999], "data": [0] * 999}
    case = VerificationInput(models.resource(contract=CONTRACT), budget=1000)

    with web.web_server(
        lambda request: web.json({"outputs": [wide]}) if request.body else web.Reply(404)
    ) as server:
        conclusion = await verify_external(
            case, ExternalServer(server.url, Protocol.V2_HTTP, "model"), Depth.LIGHT
        )

    assert conclusion.report.errors[0].code == "DtypeMismatch"
