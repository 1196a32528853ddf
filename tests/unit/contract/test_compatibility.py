import pytest

from modelpact.contract.compatibility import breaking_changes, changes_in_rollout
from modelpact.render.review import declared_terms
from tests.models import contract, resource

X, Y = ("x", "FP32", ["batch", "seq"]), ("y", "FP32", ["batch", "seq", 4])
MORE = ("more", "FP32", ["batch", 1])


def terms(inputs=(X,), outputs=(Y,), seq=None, batch=8, **fields):
    dimensions = [{"name": "seq", **seq}] if seq else []
    batching = batch and {"maxBatchSize": batch}
    return declared_terms(
        resource(contract=contract(inputs, outputs, dimensions=dimensions, **fields), batching=batching).spec
    )


def having(tensor, **fields):
    return [(*tensor, fields)]


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (terms(outputs=[Y, MORE]), terms()),
        (terms([X, *having(MORE, optional=True)]), terms()),
        (terms([X, *having(MORE, optional=True)]), terms([X, MORE])),
        (terms(batch=16), terms()),
        (terms(batch=None), terms()),
        (terms(seq={"max": 512}), terms(seq={"max": 128})),
        (terms(seq={"min": 1}), terms(seq={"min": 2})),
        (terms(seq={"multipleOf": 4}), terms(seq={"multipleOf": 8})),
        (terms(), terms(maxElements=100)),
        (terms(), terms(encodings=["GrpcRaw"])),
        (terms(having(X, values={"min": -1})), terms(having(X, values={"min": 0}))),
        (terms(outputs=having(Y, values={"max": 1})), terms()),
        (terms(), terms(outputs=having(Y, optional=True))),
        (terms(), terms(outputs=[("y", "FP32", ["batch", "seq", -1])])),
        (terms([("x", "FP32", ["batch", "seq", "width"])]), terms([("x", "FP32", ["batch", "seq", "seq"])])),
    ],
)
def test_a_change_breaks_clients_one_way_only(wide, narrow):
    assert {change.code for change in breaking_changes(wide, narrow)} == {"BreakingChange"}
    assert list(breaking_changes(narrow, wide)) == []


@pytest.mark.parametrize(
    "changed",
    [terms([("x", "FP64", X[2])]), terms([X, MORE]), terms(outputs=[("y", "FP32", ["batch", "seq", 5])]),
     terms(outputs=having(Y, labels=list("abdc")))],
)  # fmt: skip
def test_a_change_of_dtype_size_inputs_or_class_order_breaks_them(changed):
    assert list(breaking_changes(terms(outputs=having(Y, labels=list("abcd"))), changed))


def test_renaming_an_axis_breaks_nothing_and_the_shape_that_travels_is_what_counts():
    renamed = terms([("x", "FP32", [-1, "tokens"])], [("y", "FP32", [-1, "tokens", 4])])
    assert list(breaking_changes(terms(), renamed)) == []
    bare, padded = (terms(outputs=[("y", "FP32", shape)]) for shape in (["batch"], ["batch", 1]))
    assert list(breaking_changes(bare, padded)) == []


def severities(old, new, declared=False, shape=(1, 16, 4)):
    return {
        change.severity
        for change in changes_in_rollout(old, new, declared=declared, answer_shapes={"y": shape})
    }


def test_in_a_rollout_only_what_a_new_export_changes_is_an_error():
    declared = terms(outputs=having(Y, values={"max": 1}, labels=list("abcd")), seq={"max": 128})
    silent = terms([("x", "FP32", ["n", "length"])], [("y", "FP32", [-1, -1, -1])], batch=None)

    assert severities(declared, silent) == set()
    assert "Error" in severities(declared, silent, shape=(1, 16, 5))
    assert severities(terms(batch=None), terms()) == {"Warning"}
    assert severities(terms(), terms([X, MORE]), declared=True) == {"Warning"}
