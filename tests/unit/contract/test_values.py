"""What `values` and sums declare is validated, obeyed by generated inputs, and enforced on every tensor."""

import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import ValidationError

from modelpact.api.contract import DType, Role
from modelpact.api.verification import Verification
from modelpact.contract import sizing
from modelpact.contract.arrays import from_values, numpy_type
from modelpact.contract.compatibility import breaking_changes, changes_in_rollout
from modelpact.contract.conformance import check_request, check_responses, form_of, value_faults
from modelpact.contract.recordings import read_recordings
from modelpact.contract.samples import SampleFiles, read_samples
from modelpact.contract.synthesis import InputKind, Synthesizer, plain_value, stated_ends, widened_interfaces
from modelpact.render.spec_checks import check_spec, declared_interface
from tests import models

X, Y = ("x", "FP32", ["batch", "seq"]), ("y", "FP32", ["batch", 3])
DECODER = [("ids", "INT64", ["batch", "seq"]), ("cache", "FP32", ["batch", "past", 2])]
MASK = ("mask", "INT64", ["batch", "total"], {"values": {"role": "Padding"}})
TOTAL = {"name": "total", "sum": ["past", "seq"]}


def spec(inputs, outputs=(Y,), **terms):
    return models.resource(
        contract=models.contract(inputs, outputs, **terms), batching={"maxBatchSize": 4}
    ).spec


def holding(dtype, shape=("batch", 3), **values):
    return "v", dtype, list(shape), {"values": values}


def faults_in(interface, inputs):
    forms = {name: form_of(array) for name, array in inputs.items()}
    malformed = [violation.message for violation in check_request(interface, forms, "a client")]
    return malformed or [fault for _, fault in value_faults(interface, inputs)]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"role": "Length"}, "needs an axis"),
        ({"axis": "seq"}, "needs an axis"),
        ({"role": "Length", "axis": "seq", "max": 4}, "a role sets the range"),
        ({"role": "Padding", "min": 0}, "a role sets the range"),
        ({"oneOf": []}, "at least 1"),
        ({"oneOf": [1, 1.0]}, "twice"),
        ({"oneOf": ["de", False]}, "add quotes"),
        ({"oneOf": [[1]]}, "text or a finite number"),
        ({"oneOf": ["de"], "maxLength": 2}, "lists every value"),
        ({"minLength": 3, "maxLength": 2}, "must not be greater"),
        ({"minLength": 3, "role": "Mask"}, "are for text"),
    ],
)
def test_fields_that_contradict_each_other_are_refused(values, words):
    with pytest.raises(ValidationError, match=words):
        spec([holding("INT64", **values)])


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (holding("BYTES", role="Padding"), "has no range"),
        (holding("BYTES", oneOf=["de", 49]), "lists the number 49"),
        (holding("INT64", oneOf=["de"]), "lists the text 'de'"),
        (holding("INT64", oneOf=[0.5]), "cannot hold 0.5"),
        (holding("UINT8", oneOf=[256]), "cannot hold 256"),
        (holding("FP32", maxLength=4), "only text has a length"),
        (holding("INT64", role="Probabilities"), "is for floats"),
        (holding("FP32", ["batch"], role="Probabilities"), "one value a row"),
        (holding("FP32", ["batch", 3, 1], role="UnitVector"), "one value a row"),
        (holding("INT64", ["batch", 1], role="Padding"), "no axis to pad"),
        (holding("FP32", role="Length", axis="seq"), "a whole number"),
        (holding("INT64", role="Length", axis="sq"), "did you mean seq?"),
        (holding("INT64", role="Length", axis="batch"), "counts batch"),
        (holding("INT64", role="Length", axis="seq", min=-1), "never negative"),
        (holding("INT64", role="Length", axis="seq", min=400), "give seq a min of 400"),
    ],
)
def test_values_that_do_not_suit_their_tensor_are_an_invalid_spec(tensor, words):
    (violation,) = check_spec(spec([X, tensor])).violations
    assert (violation.code, violation.field) == ("InvalidSpec", "spec.contract.inputs[1].values")
    assert words in f"{violation.message} {violation.fix}"


@pytest.mark.parametrize(
    ("dimensions", "words"),
    [
        ([TOTAL | {"sum": ["past", "total"]}], "holds total itself"),
        ([TOTAL | {"sum": ["past", "sq"]}], "did you mean seq?"),
        ([TOTAL | {"sum": ["past", "batch"]}], "batch changes"),
        ([TOTAL | {"sum": ["past", "found"]}], "only outputs have found"),
        ([TOTAL, {"name": "past", "sum": ["total", 1]}], "is a sum too"),
        ([TOTAL | {"max": 8}, {"name": "past", "min": 9}], "at least 9, but its max is 8"),
        ([TOTAL | {"min": 9}, {"name": "past", "max": 4}, {"name": "seq", "max": 4}], "at most 8"),
        ([TOTAL | {"sum": ["past", "past", 1], "multipleOf": 2}], "no sizes were found"),
    ],
)
def test_a_sum_that_cannot_hold_is_an_invalid_spec(dimensions, words):
    found = check_spec(spec([*DECODER, MASK], [("y", "FP32", ["batch", "found"])], dimensions=dimensions))
    assert {violation.code for violation in found.violations} == {"InvalidSpec"}
    assert words in f"{found.violations[0].message} {found.violations[0].fix}"


DECLARED = [
    holding("BOOL", role="Mask"),
    holding("FP16", ["batch", "seq"], role="Padding"),
    holding("INT8", ["batch"], role="Length", axis="seq"),
    holding("BF16", role="Probabilities"),
    holding("FP32", ["batch", "seq"], role="UnitVector"),
    holding("FP32", oneOf=[0.1, -3, 7]),
    holding("BF16", oneOf=[0.1, 3]),
    holding("BOOL", oneOf=[1]),
    holding("INT64", oneOf=[8000, 16000]),
    holding("BYTES", oneOf=["de", "", "日本"]),
    holding("BYTES", maxLength=5),
    holding("BYTES", minLength=300, maxLength=301),
    holding("BYTES", role="Image"),
]


def test_every_role_is_among_the_cases():
    assert {tensor[3]["values"].get("role") for tensor in DECLARED} >= set(Role)


@pytest.mark.parametrize("tensor", DECLARED)
def test_every_kind_of_input_and_every_guess_keeps_to_what_is_declared(tensor):
    checked = spec([X, tensor])
    interface = declared_interface(checked)
    assert check_spec(checked).violations == ()
    for source in (interface, *widened_interfaces(interface, risky=True)):
        for kind in InputKind:
            inputs = Synthesizer(source, "seed").request({"batch": 3, "seq": 200}, kind)
            assert faults_in(interface, inputs) == []


@pytest.mark.parametrize("tensor", DECLARED)
def test_the_value_that_a_printed_client_sends_keeps_to_what_is_declared(tensor):
    interface, sizes = declared_interface(spec([X, tensor])), {"batch": 1, "seq": 20}
    inputs = {
        tensor.name: np.full(
            sizing.shape_at(interface, tensor, sizes),
            plain_value(interface, tensor, sizes),
            numpy_type(tensor.dtype),
        )
        for tensor in interface.inputs
    }
    assert faults_in(interface, inputs) == []


def test_a_length_reaches_both_ends_of_its_axis_and_agrees_with_the_mask():
    mask = ("attention_mask", "INT64", ["batch", "seq"])
    length = holding("INT32", ["batch"], role="Length", axis="seq")
    interface = declared_interface(spec([X, mask, length], dimensions=[{"name": "seq", "min": 5}]))
    for kind, expected in zip(stated_ends(interface.inputs[2]), (5, 20), strict=True):
        inputs = Synthesizer(interface, "seed").request({"batch": 1, "seq": 20}, kind)
        assert inputs["v"].item() == inputs["attention_mask"].sum() == expected


def bounds(name, low, high):
    least, greatest = st.none() | st.integers(0, low), st.none() | st.integers(low, high)
    step = st.sampled_from([1, 1, 1, 2, 8])
    return st.fixed_dictionaries({"name": st.just(name), "min": least, "max": greatest, "multipleOf": step})


@given(
    st.tuples(bounds("past", 4, 60), bounds("seq", 4, 60), bounds("total", 40, 99)),
    st.sampled_from([["past", "seq"], ["past", 1], ["seq", "past", "seq", 3]]),
    st.none() | st.integers(40, 400),
)
def test_every_size_that_is_tried_obeys_the_sum(dimensions, terms, cap):
    checked = spec(
        [*DECODER, MASK], dimensions=[*dimensions[:2], dimensions[2] | {"sum": terms}], maxElements=cap
    )
    assume(not check_spec(checked).violations)
    interface = declared_interface(checked)
    ordinary = sizing.ordinary_sizes(interface)
    for sizes in (
        *ordinary,
        *sizing.extreme_sizes(interface, ordinary[0]),
        sizing.largest_row(interface, ordinary[0]),
    ):
        assert faults_in(interface, Synthesizer(interface, "seed").request(sizes)) == []


def test_an_empty_cache_and_the_greatest_sum_are_both_tried():
    dimensions = [TOTAL | {"max": 1024}, {"name": "past", "min": 0}, {"name": "seq", "min": 1}]
    interface = declared_interface(spec([*DECODER, MASK], dimensions=dimensions))
    cases = sizing.extreme_sizes(interface, sizing.likeliest_sizes(interface))
    assert {(0, 16), (0, 1), (1023, 1), (0, 1024)} <= {(sizes["past"], sizes["seq"]) for sizes in cases}


@pytest.mark.parametrize(
    ("past", "total", "words"),
    [(3, 5, None), (0, 2, None), (3, 2, "total is past + seq, which is 5"), (7, 9, "total is at most 8")],
)
def test_a_request_is_held_to_the_sum(past, total, words):
    interface = declared_interface(spec([MASK, *DECODER], dimensions=[TOTAL | {"max": 8}]))
    inputs = {
        "mask": np.ones((1, total), np.int64),
        "ids": np.ones((1, 2), np.int64),
        "cache": np.ones((1, past, 2), np.float32),
    }
    assert [words in fault for fault in faults_in(interface, inputs)[:1]] == [True] * bool(words)


@pytest.mark.parametrize(
    ("tensor", "right", "wrong"),
    [
        (holding("BYTES", ["batch", 1], oneOf=["de", "fr"]), "de", "es"),
        (holding("BYTES", ["batch", 1], maxLength=2), "日本", "abc"),
        (holding("INT64", ["batch", 1], role="Length", axis="seq"), 2, 3),
    ],
)
def test_samples_and_recorded_requests_are_held_to_what_their_inputs_declare(tensor, right, wrong):
    interface = declared_interface(spec([X, tensor]))

    def codes(value):
        inputs = [
            {"name": "x", "shape": [1, 2], "data": [1, 2]},
            {"name": "v", "shape": [1, 1], "data": [value]},
        ]
        typed = [
            given | {"datatype": dtype} for given, dtype in zip(inputs, ("FP32", tensor[1]), strict=True)
        ]
        verification = Verification(
            samples=[{"name": "s", "inputs": inputs}],
            requests=[{"name": "web", "encoding": "HttpJson", "body": json.dumps({"inputs": typed})}],
        )
        (recording,) = read_recordings(interface, verification)
        samples = read_samples(interface, verification, SampleFiles({}, {}))
        return [violation.code for violation in (*samples.violations, *recording.violations)]

    assert (codes(right), codes(wrong)) == ([], ["InvalidSpec", "InputOutOfRange"])


def answered(output, data, inputs=None, given=(X,), **terms):
    interface = declared_interface(spec(given, [output], **terms))
    answer = {"v": from_values(data, interface.outputs[0].dtype)}
    return check_responses(interface, inputs or {"x": np.ones((1, 2), np.float32)}, [answer], False)


@pytest.mark.parametrize(
    ("output", "right", "wrong", "words"),
    [
        (holding("FP32", role="Probabilities"), [0.333] * 3, [0.5, 0.5, 0.02], "add up to 1.02"),
        (holding("FP32", role="Probabilities"), [0, 0, 1], [-0.5, 0.5, 1], "below its minimum"),
        (holding("BF16", role="Probabilities"), [0.34] * 3, [0, 0, 0], "add up to 0 "),
        (holding("FP16", role="UnitVector"), [-0.6, 0, 0.801], [0.5] * 3, "of length 0.866"),
        (holding("FP32", oneOf=[0.1, 0.3]), [0.1, 0.3, 0.1], [0.1, 0.2, 0.3], "not one of 0.1, 0.3"),
        (holding("BYTES", oneOf=["de"]), ["de"] * 3, ["de", "secret", "de"], "a text of 6 bytes"),
        (holding("BYTES", maxLength=2), ["日本", "", "a"], ["abc", "", ""], "above its maxLength"),
        (holding("BYTES", minLength=1), ["a"] * 3, ["a", "", "a"], "below its minLength"),
        (holding("BYTES", minLength=1), ["a"] * 3, ["a", b"\xff", "a"], "not UTF-8"),
        (holding("INT64", role="Length", axis="seq"), [0, 1, 2], [0, 1, 3], "seq is only 2"),
        (holding("FP32", role="Padding"), [1, 1, 0], [1, 0.5, 0], "only 0 and 1"),
    ],
)
def test_an_answer_is_held_to_what_its_output_declares(output, right, wrong, words):
    assert answered(output, [right]) == []
    (violation,) = answered(output, [wrong])
    assert (violation.code, violation.severity) == ("OutputOutOfRange", "Error")
    assert words in violation.message


def test_an_output_whose_axis_is_a_sum_must_have_that_size():
    output, dimensions = ("v", "FP32", ["batch", "total"]), [{"name": "total", "sum": ["seq", 1]}]
    assert answered(output, [[0] * 3], dimensions=dimensions) == []
    (violation,) = answered(output, [[0] * 2], dimensions=dimensions)
    assert (violation.code, "total is seq + 1, which is 3" in violation.message) == ("ShapeMismatch", True)


def test_a_sum_may_have_a_term_that_only_the_answer_settles():
    outputs = [("all", "FP32", ["batch", "total"]), ("new", "FP32", ["batch", "more"])]
    interface = declared_interface(
        spec([X], outputs, dimensions=[{"name": "total", "sum": ["seq", "more"], "max": 6}])
    )

    def messages(total, more):
        x, *answer = (np.ones((1, size), np.float32) for size in (2, total, more))
        found = check_responses(interface, {"x": x}, [dict(zip(("all", "new"), answer, strict=True))], False)
        return [violation.message for violation in found]

    assert messages(5, 3) == []
    assert messages(4, 3) == ["in all, total is seq + more, which is 5, but the model answered with 4"]


def test_a_vector_may_be_zero_only_at_padding_or_for_a_blank_row():
    given = [X, ("attention_mask", "BOOL", ["batch", "seq"])]
    each, pooled = holding("FP32", ["batch", "seq", 2], role="UnitVector"), holding("FP32", role="UnitVector")

    def request(x, mask):
        return {"x": np.array([x], np.float32), "attention_mask": np.array([mask], bool)}

    assert answered(each, [[[1, 0], [0, 0]]], request([1, 1], [1, 0]), given) == []
    assert answered(each, [[[1, 0], [0, 0]]], request([1, 1], [1, 1]), given) != []
    assert answered(pooled, [[0, 0, 0]], request([0, 0], [1, 1]), given) == []
    assert answered(pooled, [[0, 0, 0]], request([1, 1], [1, 0]), given) != []


def changes(old, new):
    return [change.message for change in breaking_changes(*map(declared_interface, (old, new)))]


@pytest.mark.parametrize(
    ("dtype", "narrow", "wide", "words"),
    [
        ("BYTES", {"oneOf": ["de"]}, {"oneOf": ["fr", "de"]}, "only one of them has 'fr'"),
        ("BYTES", {"oneOf": ["de"]}, {"maxLength": 2}, "0 to 2 characters"),
        ("BYTES", {"minLength": 1}, {"minLength": 0}, "1 to inf characters"),
        ("INT64", {"oneOf": [1, 3]}, {"min": 1, "max": 3}, "one of 1, 3"),
        ("INT64", {"min": 1, "max": 2}, {"oneOf": [1, 2, 5]}, "one of 1, 2, 5"),
        ("INT64", {"role": "Length", "axis": "seq"}, {"min": 0}, "lengths of seq"),
        ("FP32", {"role": "Probabilities"}, {"min": 0, "max": 1}, "probabilities"),
        ("FP32", {"role": "UnitVector"}, {}, "unit vectors"),
    ],
)
def test_an_input_may_only_widen_and_an_output_only_narrow(dtype, narrow, wide, words):
    narrow, wide = holding(dtype, **narrow), holding(dtype, **wide)
    assert (
        changes(spec([X, narrow]), spec([X, wide])) == changes(spec([X], [wide]), spec([X], [narrow])) == []
    )
    for old, new in ((spec([X, wide]), spec([X, narrow])), (spec([X], [narrow]), spec([X], [wide]))):
        (message,) = changes(old, new)
        assert words in message


def test_withdrawing_the_promise_of_padding_breaks_clients_and_making_it_does_not():
    mask, padding = (spec([holding("INT64", role=role)]) for role in ("Mask", "Padding"))
    assert (changes(mask, padding), len(changes(padding, mask))) == ([], 1)


def test_a_sum_breaks_clients_when_a_request_gains_it_or_an_answer_loses_it():
    present = [("y", "FP32", ["batch", "total"])]
    free, tied = spec([*DECODER, MASK]), spec([*DECODER, MASK], dimensions=[TOTAL])
    assert (changes(free, tied), changes(tied, free)) == (["total must now be past + seq"], [])
    free, tied = spec(DECODER, present), spec(DECODER, present, dimensions=[TOTAL])
    assert (changes(free, tied), changes(tied, free)) == ([], ["total may no longer be past + seq"])


def test_renaming_the_axes_of_a_sum_or_a_length_breaks_nothing():
    def named(seq, total, terms):
        inputs = [("ids", "INT64", ["batch", seq]), DECODER[1], ("mask", "INT64", ["batch", total])]
        length = holding("INT64", ["batch"], role="Length", axis=seq)
        return spec([*inputs, length], dimensions=[{"name": total, "sum": terms}])

    assert changes(named("seq", "total", ["past", "seq"]), named("new", "all", ["new", "past"])) == []


def test_an_inferred_contract_is_not_refused_for_a_sum_that_only_one_side_states():
    present = [("y", "FP32", ["batch", "total"])]
    for inputs in (DECODER, [*DECODER, MASK[:3]]):
        free, tied = (declared_interface(spec(inputs, present, dimensions=sums)) for sums in ([], [TOTAL]))
        for old, new in ((free, tied), (tied, free)):
            assert list(changes_in_rollout(old, new, declared=False, answer_shapes={})) == []


@given(
    st.sampled_from(DType),
    st.lists(st.sampled_from([1, 3, -1, "seq"]), max_size=2),
    st.sampled_from([tensor[3]["values"] for tensor in DECLARED]),
)
def test_any_values_on_any_tensor_are_refused_or_can_be_sent_and_never_crash_a_check(dtype, shape, values):
    checked = spec([X, ("v", dtype, ["batch", *shape], {"values": values})])
    interface = declared_interface(checked)
    sizes = sizing.likeliest_sizes(interface)
    silent = declared_interface(spec([X, ("v", dtype, ["batch", *shape])]))
    faults_in(interface, Synthesizer(silent, "seed").request(sizes))
    if not check_spec(checked).violations:
        assert faults_in(interface, Synthesizer(interface, "seed").request(sizes)) == []
