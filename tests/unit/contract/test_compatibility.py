import pytest

from modelpact.contract.compatibility import breaking_changes, changes_in_rollout
from modelpact.render.spec_checks import declared_interface
from tests.models import contract, resource

X, Y = ("x", "FP32", ["batch", "seq"]), ("y", "FP32", ["batch", "seq", 4])
MORE = ("more", "FP32", ["batch", 1])


def interface(inputs=(X,), outputs=(Y,), seq=None, batch=8, **fields):
    dimensions = [{"name": "seq", **seq}] if seq else []
    batching = batch and {"maxBatchSize": batch}
    return declared_interface(
        resource(contract=contract(inputs, outputs, dimensions=dimensions, **fields), batching=batching).spec
    )


def having(tensor, **fields):
    return [(*tensor, fields)]


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (interface(outputs=[Y, MORE]), interface()),
        (interface([X, *having(MORE, optional=True)]), interface()),
        (interface([X, *having(MORE, optional=True)]), interface([X, MORE])),
        (interface(batch=16), interface()),
        (interface(batch=None), interface()),
        (interface(seq={"max": 512}), interface(seq={"max": 128})),
        (interface(seq={"min": 1}), interface(seq={"min": 2})),
        (interface(seq={"multipleOf": 4}), interface(seq={"multipleOf": 8})),
        (interface(), interface(maxElements=100)),
        (interface(), interface(encodings=["GrpcRaw"])),
        (interface(having(X, values={"min": -1})), interface(having(X, values={"min": 0}))),
        (interface(outputs=having(Y, values={"max": 1})), interface()),
        (interface(), interface(outputs=having(Y, optional=True))),
        (interface(), interface(outputs=[("y", "FP32", ["batch", "seq", -1])])),
        (
            interface([("x", "FP32", ["batch", "seq", "width"])]),
            interface([("x", "FP32", ["batch", "seq", "seq"])]),
        ),
    ],
)
def test_a_change_breaks_clients_one_way_only(wide, narrow):
    assert {change.code for change in breaking_changes(wide, narrow)} == {"BreakingChange"}
    assert list(breaking_changes(narrow, wide)) == []


@pytest.mark.parametrize(
    "changed",
    [interface([("x", "FP64", X[2])]), interface([X, MORE]),
     interface(outputs=[("y", "FP32", ["batch", "seq", 5])]),
     interface(outputs=having(Y, labels=list("abdc")))],
)  # fmt: skip
def test_a_change_of_dtype_size_inputs_or_class_order_breaks_them(changed):
    assert list(breaking_changes(interface(outputs=having(Y, labels=list("abcd"))), changed))


def test_renaming_an_axis_breaks_nothing_and_the_shape_that_travels_is_what_counts():
    renamed = interface([("x", "FP32", [-1, "tokens"])], [("y", "FP32", [-1, "tokens", 4])])
    assert list(breaking_changes(interface(), renamed)) == []
    bare, padded = (interface(outputs=[("y", "FP32", shape)]) for shape in (["batch"], ["batch", 1]))
    assert list(breaking_changes(bare, padded)) == []


def severities(old, new, declared=False, shape=(1, 16, 4)):
    return {
        change.severity
        for change in changes_in_rollout(old, new, declared=declared, answer_shapes={"y": shape})
    }


def test_in_a_rollout_only_what_a_new_export_changes_is_an_error():
    declared = interface(outputs=having(Y, values={"max": 1}, labels=list("abcd")), seq={"max": 128})
    silent = interface([("x", "FP32", ["n", "length"])], [("y", "FP32", [-1, -1, -1])], batch=None)

    assert severities(declared, silent) == set()
    assert "Error" in severities(declared, silent, shape=(1, 16, 5))
    assert severities(interface(batch=None), interface()) == {"Warning"}
    assert severities(interface(), interface([X, MORE]), declared=True) == {"Warning"}
