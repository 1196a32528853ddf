"""Reading XGBoost and LightGBM files, and the config and the file that FIL gets."""

import json
import pickle
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelpact.artifacts.initial_spec import spec_from_files
from modelpact.artifacts.repository import write_repository
from modelpact.artifacts.traits import ModelTraits
from modelpact.contract.catalogue import ViolationError
from modelpact.render.mesh.spec_checks import check_mesh
from tests.boosters import fil_contract
from tests.in_process import FunctionServer, compare
from tests.models import contract, resource
from tests.unit.formats.files import inspect, refusal, write
from tests.unit.formats.forests import STUMP, as_json, as_ubjson, lightgbm, xgboost, xgboost_binary

FILES = {
    "json": as_json(xgboost()),
    "ubjson": as_ubjson(xgboost()),
    "binary": xgboost_binary(),
    "lightgbm": lightgbm(),
}
THREE_CLASSES = as_json(xgboost("multi:softprob", 3))


def staged(inspection):
    (file,) = inspection.files.values()
    return b"".join(file.pieces())


def staged_trees(inspection):
    return json.loads(staged(inspection))["learner"]["gradient_booster"]["model"]["trees"]


def parameters(inspection):
    return {key: value.string_value for key, value in inspection.configs["model"].parameters.items()}


def on(release):
    return {"image": f"nvcr.io/nvidia/tritonserver:{release}-py3"}


@pytest.mark.parametrize(
    "name", ["model.json", "model.ubj", "model.bst", "a.MODEL", "model.txt", "m", "m.v2"]
)
@pytest.mark.parametrize("form", FILES)
def test_the_content_tells_the_library_under_any_name(tmp_path, name, form):
    write(tmp_path / name, FILES[form])
    write(tmp_path / "model-settings.json", '{"name": "model"}')
    write(tmp_path / "requirements.txt", "xgboost")
    inspection = inspect(tmp_path)
    assert inspection.format == ("lightgbm" if form == "lightgbm" else "xgboost")
    assert list(inspection.files) == ["model/1/model.txt" if form == "lightgbm" else "model/1/xgboost.json"]


@pytest.mark.parametrize(
    ("content", "same_as"),
    [
        (FILES["ubjson"], "json"),
        (FILES["binary"], "json"),
        (b"binf" + FILES["binary"], "json"),
        (b"\xef\xbb\xbf" + as_json(xgboost(), indent=400).replace(b"\n", b"\r\n"), "json"),
        (as_json(dict(reversed(xgboost().items()))), "json"),
        (as_json({"Config": {"learner": {"generic_param": {}}}, "Model": xgboost()}), "json"),
        (as_json(xgboost(feature_names=["größe", "年龄"], base_score="[5E-1]"), ensure_ascii=False), "json"),
        (b"\xef\xbb\xbf" + FILES["lightgbm"].replace(b"\n", b"\r\n"), "lightgbm"),
        (FILES["lightgbm"].partition(b"\nparameters")[0], "lightgbm"),
    ],
    ids=range(9),
)
def test_fil_gets_the_same_file_however_a_model_was_saved(tmp_path, content, same_as):
    one, other = write(tmp_path / "one", content), write(tmp_path / "other", FILES[same_as])
    assert staged(inspect(one)) == staged(inspect(other))


@pytest.mark.parametrize(
    ("content", "method"),
    [
        (b'[\n  { "nodeid": 0, "depth": 0}]', "XGBoost's dump_model"),
        (b"booster[0]:\n0:[f0<1] yes=1,no=2\n", "XGBoost's dump_model"),
        (b'{"learner":{"generic_param":{}}}', "XGBoost's save_config"),
        (b'{"name": "tree", "version": "v4"}', "LightGBM's dump_model"),
    ],
)
def test_a_dump_is_named_as_one_and_is_passed_over_beside_a_model(tmp_path, content, method):
    write(tmp_path / "model.json", content)
    violation = refusal(tmp_path)
    assert method in violation.message
    assert "save_model" in violation.fix
    write(tmp_path / "export/trees.ubj", FILES["ubjson"])
    assert inspect(tmp_path).layout.path.name == "trees.ubj"


def test_another_kind_of_file_under_a_stated_format_is_named(tmp_path):
    assert (
        "looks like lightgbm"
        in refusal(write(tmp_path / "a", lightgbm()), model={"format": "xgboost"}).message
    )
    assert (
        "looks like xgboost"
        in refusal(write(tmp_path / "b", FILES["json"]), model={"format": "onnx"}).message
    )
    violation = refusal(write(tmp_path / "model.bst", pickle.dumps([1])), model={"format": "xgboost"})
    assert "pickle" in violation.message or "sklearn" in violation.message


@pytest.mark.parametrize("form", FILES)
def test_a_file_that_is_cut_anywhere_among_its_trees_is_refused(tmp_path, form):
    whole = FILES[form].partition(b"end of trees")[0]
    for size in range(200 if form == "binary" else 20, len(whole) - 1, 3):
        violation = refusal(write(tmp_path / "model.bst", whole[:size]))
        assert violation.code == "ArtifactCorrupt"
        assert "cut short" in violation.message, size


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(list(FILES)), st.data())
def test_a_damaged_file_is_refused_or_can_be_staged(tmp_path_factory, form, data):
    content = bytearray(FILES[form])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(content) - 1))
        content[at : at + 1] = data.draw(
            st.sampled_from([b"", b"-", b"9", b"0", b"\xff", b"[", b"e999", b" "])
        )
    with suppress(ViolationError):
        assert staged(inspect(write(tmp_path_factory.getbasetemp() / "damaged.bst", bytes(content))))


@pytest.mark.parametrize(
    "content",
    [
        as_json(xgboost(tree=STUMP | {"left_children": [0, -1, -1]})),
        as_json(xgboost(tree=STUMP | {"split_indices": [2, 0, 0]})),
        lightgbm(left_child=0),
        lightgbm(split_feature=2),
    ],
    ids=["xgboost cycle", "xgboost feature", "lightgbm cycle", "lightgbm feature"],
)
def test_a_tree_that_would_hang_or_crash_triton_is_refused(tmp_path, content):
    assert "is damaged" in refusal(write(tmp_path / "model", content)).message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (as_json(xgboost("reg:future")), "the objective 'reg:future'"),
        (FILES["json"].replace(b'"tree_info"', b'"scales": [2], "tree_info"'), "the field 'scales'"),
        (as_json(xgboost(attributes={"scikit_learn": '{"missing": -999}'})), "takes -999 for a missing"),
        (lightgbm("custom", 3), "3 outputs under the objective custom"),
        (lightgbm(decision_type=4), "takes 0 for a missing"),
    ],
    ids=range(5),
)
def test_what_fil_would_answer_otherwise_is_refused(tmp_path, content, words):
    violation = refusal(write(tmp_path / "model", content))
    assert words in violation.message
    assert "format sklearn" in violation.fix


def test_zero_as_missing_is_served_where_zeros_go_the_same_way_anyway(tmp_path):
    assert staged(inspect(write(tmp_path / "model", lightgbm(decision_type=6))))


@pytest.mark.parametrize("threshold", [0.30000000000000004, -0.1, 2.5, 1.0000000180025095e-35, -1e-50, 1e300])
def test_a_threshold_parts_fp32_inputs_as_before_at_any_precision(tmp_path, threshold):
    text = staged(inspect(write(tmp_path / "model", lightgbm(threshold=threshold)))).decode()
    written = float(text.partition("\nthreshold=")[2].split()[0])
    assert float(np.float32(written)) == written
    with np.errstate(over="ignore"):
        assert written <= threshold < float(np.nextafter(np.float32(written), np.float32("inf")))


def test_each_classs_base_score_is_in_its_first_tree(tmp_path):
    content = as_json(xgboost("multi:softprob", 2, rounds=2, base_score="[1E1,2E1]"))
    trees = staged_trees(inspect(write(tmp_path / "model", content)))
    assert [tree["split_conditions"][1:] for tree in trees] == [[9, 12], [19, 22], [-1, 2], [-1, 2]]


@pytest.mark.parametrize(("saved_by", "trees"), [({}, 5), ({"scikit_learn": "{}"}, 2)])
def test_early_stopping_counts_as_it_does_in_what_saved_the_model(tmp_path, saved_by, trees):
    path = write(
        tmp_path / "model", as_json(xgboost(rounds=5, attributes={"best_iteration": "1", **saved_by}))
    )
    assert len(staged_trees(inspect(path))) == trees
    assert "Training stopped early" in spec_from_files(path, None, None).notes["contract"]


def test_classes_that_the_estimator_renumbered_are_labels_and_are_not_answered_as_numbers(tmp_path):
    path = write(tmp_path / "model", as_json(xgboost(attributes={"scikit_learn": '{"classes_": [1, 2]}'})))
    assert inspect(path).interface.outputs[0].labels == ["1", "2"]
    violation = refusal(path, contract=fil_contract(2, ["batch"], values={"oneOf": [1, 2]}))
    assert "classes are 1, 2" in violation.message


@pytest.mark.parametrize(
    ("triton", "names"),
    [
        ({}, {"is_classifier"}),
        (on("25.08"), {"output_class"}),
        ({"image": "own"}, {"is_classifier", "output_class"}),
    ],
)
def test_the_parameters_are_named_as_the_images_fil_reads_them(tmp_path, triton, names):
    assert parameters(inspect(write(tmp_path / "model", THREE_CLASSES), triton=triton)) == {
        "model_type": "xgboost_json",
        "predict_proba": "true",
        "threshold": "0.5",
        **dict.fromkeys(names, "true"),
    }


def test_a_class_is_refused_only_on_the_releases_that_fail_at_it(tmp_path):
    path, classes = write(tmp_path / "model", THREE_CLASSES), fil_contract(2, ["batch"])
    assert refusal(path, contract=classes, triton=on("24.10")).code == "RuntimeTooOld"
    for triton in (on("24.02"), on("25.09"), on("24.10") | {"gpu": {}}):
        assert parameters(inspect(path, contract=classes, triton=triton))["predict_proba"] == "false"


def test_a_parameter_that_contradicts_the_file_is_refused_and_any_other_is_kept(tmp_path):
    def setting(key):
        return {"config": f'parameters {{key: "{key}" value {{string_value: "2"}}}}'}

    path = write(tmp_path / "model", THREE_CLASSES)
    assert refusal(path, model=setting("predict_proba")).code == "InvalidSpec"
    assert parameters(inspect(path, model=setting("chunk_size")))["chunk_size"] == "2"


@pytest.mark.parametrize("shape", [["batch"], ["batch", 1]])
def test_no_config_has_the_empty_reshape_at_which_fil_crashes(tmp_path, shape):
    path = write(tmp_path / "model", THREE_CLASSES)
    (output,) = (
        inspect(path, contract=fil_contract(2, shape), batching={"maxBatchSize": 8}).configs["model"].output
    )
    assert (output.dims, output.reshape.shape) == ([1], [1])


def test_a_contract_with_other_names_or_dtypes_is_told_fils(tmp_path):
    declared = contract([("features", "FP32", ["batch", 2])], [("output__0", "INT64", ["batch"])])
    inspection = inspect(write(tmp_path / "model", THREE_CLASSES), contract=declared)
    violations = inspection.findings[1].violations
    assert [found.code for found in violations] == ["InputMissing", "InputUndeclared", "DtypeMismatch"]
    assert all("one input, input__0" in found.fix for found in violations)


def test_init_writes_the_features_names_and_a_role_only_where_it_is_true(tmp_path):
    draft = spec_from_files(write(tmp_path / "model", lightgbm()), None, None)
    assert "The features, in order: income, age." in draft.notes["contract"]
    assert draft.spec["contract"]["outputs"][0]["values"] == {"role": "Probabilities"}
    against_the_rest = write(tmp_path / "model", lightgbm("multiclassova num_class:3 sigmoid:1", 3))
    (output,) = spec_from_files(against_the_rest, None, None).spec["contract"]["outputs"]
    assert (output["shape"], output["values"]) == (["batch", 3], {"min": 0, "max": 1})


@pytest.mark.parametrize("form", FILES)
def test_the_rows_for_probes_fall_on_both_sides_of_a_split(tmp_path, form):
    rows = inspect(write(tmp_path / "model", FILES[form])).artifact.typical_rows["input__0"]
    assert {row[0] < 1000 for row in rows} == {True, False}


@pytest.mark.parametrize("encode", [as_json, as_ubjson])
def test_memory_does_not_grow_with_the_number_of_trees(tmp_path, encode):
    path = write(tmp_path / "model", encode(xgboost(rounds=200, tree=STUMP | {"sum_hessian": [0.5] * 5000})))
    tracemalloc.start()
    try:
        write_repository(inspect(path), tmp_path / "repository")
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_a_stored_config_gets_its_file_unread_and_unchanged(tmp_path):
    write(tmp_path / "config.pbtxt", 'backend: "fil"')
    path = write(tmp_path / "1/xgboost.json", as_json(xgboost("reg:future")))
    inspection = inspect(tmp_path)
    assert (inspection.format, inspection.files) == ("triton", {"model/1/xgboost.json": path})


@pytest.mark.parametrize(
    ("mesh", "field"),
    [
        ({}, None),
        ({"runtime": {"name": "triton-2.x"}}, None),
        ({"runtime": {}}, "spec.model.format"),
        ({"staging": {"uri": "s3://stages/"}}, "spec.modelMesh.runtime"),
        ({"staging": {"uri": "s3://stages/"}, "runtime": {}}, None),
    ],
)
def test_on_modelmesh_fil_needs_both_a_stage_and_a_triton(mesh, field):
    spec = resource(model={"format": "xgboost"}, modelMesh=mesh).spec
    assert [violation.field for violation in check_mesh(spec)] == [field] * bool(field)


@pytest.mark.parametrize(("sign", "codes"), [(1, []), (-1, ["AnswersDiverged"])])
async def test_revisions_are_compared_on_both_sides_of_a_split_far_from_0(tmp_path, sign, codes):
    def model(sign):
        return FunctionServer(lambda inputs: {"output__0": sign * np.maximum(inputs["input__0"][:, :1], 900)})

    traits = ModelTraits(inspect(write(tmp_path / "model", FILES["json"])))
    declared = resource(contract=fil_contract(2, ["batch", 1]), batching={"maxBatchSize": 8})
    check, violations = await compare(declared, model(sign), model(1), traits=traits)
    assert [violation.code for violation in violations] == codes
    assert "correlation" in check.message
