"""Properties of what is sent and of how it travels."""

import json
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from tritonclient.grpc import service_pb2

from modelpact.api.contract import DType, Encoding
from modelpact.contract import sizing
from modelpact.contract.arrays import to_bytes
from modelpact.contract.conformance import check_request, form_of, out_of_range
from modelpact.contract.synthesis import InputKind, Synthesizer
from modelpact.protocols import v2_grpc, v2_http
from modelpact.protocols.server import InferRequest, MalformedReplyError
from modelpact.render.spec_checks import check_spec, declared_interface
from tests.models import contract, resource


@st.composite
def contracts(draw):
    batched = draw(st.booleans())

    def tensor(name):
        dtype = draw(st.sampled_from(DType))
        shape = draw(st.lists(st.sampled_from([1, 2, 3, -1, "rows", "cols"]), max_size=3))
        bounds = sorted(
            draw(st.lists(st.sampled_from([-128, -0.1, 0, 0.1, 1, 127, 2**62, 3e38]), max_size=2))
        )
        values = draw(
            st.sampled_from(
                [
                    None,
                    {"role": "Mask"},
                    *(dict(zip(keys, bounds, strict=False)) for keys in (["min", "max"], ["max"])),
                ]
            )
        )
        return name, str(dtype), ["batch"] * batched + shape, {"values": values}

    inputs = [tensor(name) for name in "ab"]
    dimensions = [
        {
            "name": name,
            "min": draw(st.none() | st.integers(0, 5)),
            "max": draw(st.none() | st.integers(5, 9)),
            "multipleOf": draw(st.integers(1, 4)),
        }
        for name in ("rows", "cols")
        if any(name in shape for _, _, shape, _ in inputs) and draw(st.booleans())
    ]
    interface = contract(
        inputs, inputs, dimensions=dimensions, maxElements=draw(st.none() | st.integers(8, 200))
    )
    spec = resource(contract=interface, batching={"maxBatchSize": 4} if batched else None).spec
    assume(not check_spec(spec).violations)
    return declared_interface(spec)


@given(contracts(), st.sampled_from(InputKind))
def test_a_probe_sends_only_what_the_contract_allows(interface, kind):
    ordinary = sizing.ordinary_sizes(interface)[0]
    for sizes in (ordinary, *sizing.extreme_sizes(interface, ordinary)):
        inputs = Synthesizer(interface, "seed").request(sizes, kind)
        assert (
            list(check_request(interface, {name: form_of(array) for name, array in inputs.items()}, "we"))
            == []
        )
        assert [out_of_range(tensor, inputs[tensor.name]) for tensor in interface.inputs] == [None, None]
        again = Synthesizer(interface, "seed").request(sizes, kind)
        assert list(map(to_bytes, inputs.values())) == list(map(to_bytes, again.values()))


@pytest.mark.parametrize("shape", [[-1] * 4, [f"unk__{place}" for place in range(4)]])
def test_an_image_whose_axes_say_nothing_is_tried_with_its_channels_first_and_last(shape):
    image = [("x", "FP32", shape)]
    interface = declared_interface(resource(contract=contract(image, image)).spec)
    tried = {
        sizing.shape_at(interface, interface.inputs[0], sizes) for sizes in sizing.ordinary_sizes(interface)
    }
    assert {(1, 3, 224, 224), (1, 224, 224, 3), (1, 1, 32, 32), (1, 32, 32, 1)} <= tried


def echoed(request):
    """The request's own bytes, read as a response."""
    if not request.encoding.is_grpc:
        body, headers = v2_http.encode(request)
        length = headers.get(v2_http.HEADER_LENGTH)
        return v2_http.decode(body.replace(b'{"inputs"', b'{"outputs"', 1), length and str(int(length) + 1))
    message = v2_grpc.encode(request, "model")
    response = service_pb2.ModelInferResponse(raw_output_contents=message.raw_input_contents)
    for tensor in message.inputs:
        response.outputs.add(
            name=tensor.name, datatype=tensor.datatype, shape=tensor.shape, contents=tensor.contents
        )
    return v2_grpc.decode(response)


@given(contracts(), st.sampled_from(InputKind))
def test_every_encoding_that_is_offered_carries_every_value_unchanged(interface, kind):
    inputs = Synthesizer(interface, "seed").request(sizing.ordinary_sizes(interface)[0], kind)
    for encoding in interface.encodings:
        answer = echoed(InferRequest(inputs, encoding, 1))
        for name, array in inputs.items():
            assert (answer[name].dtype, answer[name].shape, to_bytes(answer[name])) == (
                array.dtype,
                array.shape,
                to_bytes(array),
            )


@given(
    st.sampled_from([*DType, "FP8"]),
    st.lists(st.integers(-2, 4) | st.just(2**62), max_size=3),
    st.binary(max_size=24),
)
def test_bytes_that_disagree_with_their_shape_are_malformed_and_never_a_crash(dtype, shape, raw):
    response = service_pb2.ModelInferResponse(raw_output_contents=[raw])
    response.outputs.add(name="y", datatype=dtype, shape=shape)
    try:
        array = v2_grpc.decode(response)["y"]
    except MalformedReplyError as error:
        tensor = error.tensor
        assert tensor == "y"
    else:
        assert (list(array.shape), to_bytes(array)) == (shape, raw)


@pytest.mark.parametrize(
    "reply",
    [b"", b"[]", b"\xff", b'{"outputs": 3}', b'{"outputs": [{"name": "y"}]}', b"[" * 100_000,
     json.dumps({"outputs": [{"name": "y", "datatype": "INT8", "shape": [1], "data": [300]}]}).encode(),
     json.dumps({"outputs": [{"name": "y", "datatype": "INT8", "shape": [], "data": [1]}] * 2}).encode()],
    ids=lambda reply: str(reply[:16]),
)  # fmt: skip
def test_an_http_reply_that_is_not_of_the_protocol_is_malformed(reply):
    with pytest.raises(MalformedReplyError):
        v2_http.decode(reply, None)


def test_tritons_bare_nan_is_read_so_that_it_can_be_reported():
    reply = b'{"outputs": [{"name": "y", "datatype": "FP32", "shape": [2], "data": [NaN, -Infinity]}]}'
    first, second = v2_http.decode(reply, None)["y"]
    assert (math.isnan(first), second) == (True, -np.inf)


def test_the_defaults_leave_out_what_half_precision_cannot_travel_in():
    interface = declared_interface(
        resource(contract=contract([("x", "FP32", [1])], [("y", "BF16", [1])])).spec
    )
    assert set(Encoding) - set(interface.encodings) == {Encoding.HTTP_JSON}
