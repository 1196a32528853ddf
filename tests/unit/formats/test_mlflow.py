"""Reading MLflow's folders, written here as its releases write them."""

import json
import shutil

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from modelpact.agentapi.packages import PackageLock
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import diagnose_inference
from modelpact.contract.samples import SampleFiles, read_samples
from modelpact.formats.mlflow import example, mlmodel
from modelpact.packages.staging import with_packages
from tests.models import contract, linear_model, resource
from tests.unit.cli.running import run
from tests.unit.formats import forests
from tests.unit.formats.files import inspect, refusal, write

RUN = "0123456789abcdef" * 2
LONG = [{"type": "long"}]
DOUBLES = [{"type": "double", "name": "sepal length (cm)"}, {"type": "double", "name": "b[0]"}]
FRAME = {"type": "dataframe", "pandas_orient": "split"}


def tensor(dtype, *shape, **fields):
    return {"type": "tensor", "tensor-spec": {"dtype": dtype, "shape": shape}, **fields}


def saved(folder, inputs=DOUBLES, outputs=LONG, params=None, example=None, info=FRAME, pyfunc=None, **fields):
    """Write a model of the user's own code, and return its folder."""
    flavor = {
        "loader_module": "mlflow.pyfunc.model",
        "python_model": "python_model.pkl",
        "python_version": "3.9.1",
    }
    sides = {"inputs": inputs, "outputs": outputs, "params": params}
    document = {
        "flavors": {"python_function": flavor | (pyfunc or {})},
        "mlflow_version": "3.1.0",
        "signature": {side: specs and json.dumps(specs) for side, specs in sides.items()},
    }
    if example is not None:
        document["saved_input_example_info"] = {"artifact_path": "input_example.json", **info}
        write(folder / "input_example.json", json.dumps(example))
    write(folder / "python_model.pkl", b"\x80\x05N.")
    write(folder / "MLmodel", yaml.safe_dump(document | fields))
    return folder


def printed(folder):
    """What `init` prints, which must suit the same files."""
    result = run("init", folder, input=None)
    assert result.exit_code == 0, result.output
    spec = yaml.safe_load(result.stdout)["spec"]
    inspection = inspect(folder, **spec)
    assert not [violation for finding in inspection.findings for violation in finding.violations]
    if inspection.interface:
        verification = inspection.resource.spec.verification
        assert not read_samples(inspection.interface, verification, SampleFiles({}, {})).violations
    return spec


def tensors(listed):
    return [(tensor["name"], tensor["dtype"], tensor["shape"]) for tensor in listed]


def sample_values(spec):
    samples = spec["verification"]["samples"]
    return [[tensor.get("data") or tensor["base64"] for tensor in sample["inputs"]] for sample in samples]


def needs(folder, **spec):
    found = inspect(folder, **spec).package_needs
    return [
        [str(line.requirement) for line in lines] for lines in (found.runner, found.saved, found.preferred)
    ]


@pytest.mark.parametrize(
    ("spec", "dtype", "shape"),
    [
        ({"type": "boolean"}, "BOOL", ["batch", 1]),
        ({"type": "integer"}, "INT32", ["batch", 1]),
        ({"type": "long"}, "INT64", ["batch", 1]),
        ({"type": "float"}, "FP32", ["batch", 1]),
        ({"type": "double"}, "FP64", ["batch", 1]),
        ({"type": "string"}, "BYTES", ["batch", 1]),
        ({"type": "binary"}, "BYTES", ["batch", 1]),
        ({"type": "datetime"}, "BYTES", ["batch", 1]),
        ({"type": "sparkml_vector"}, "FP64", ["batch", -1]),
        (
            {"type": "array", "items": {"type": "array", "items": {"type": "float"}}},
            "FP32",
            ["batch", -1, -1],
        ),
        ({"type": "array", "items": {"type": "object", "properties": {}}}, "BYTES", ["batch", 1]),
        ({"type": "map", "values": {"type": "long"}}, "BYTES", ["batch", 1]),
        (tensor("uint8", -1, 28, 28), "UINT8", ["batch", 28, 28]),
        (tensor("<U5", -1), "BYTES", ["batch"]),
        (tensor("float16", 2, -1), "FP16", [2, -1]),
    ],
)
def test_each_type_of_a_signature_is_a_tensor(tmp_path, spec, dtype, shape):
    found = printed(saved(tmp_path, [spec], [spec]))["contract"]
    assert tensors(found["inputs"] + found["outputs"]) == [("input", dtype, shape), ("output", dtype, shape)]


def test_columns_keep_their_names_and_may_be_optional(tmp_path):
    inputs = [
        *DOUBLES,
        {"type": "long", "name": 7, "required": False},
        {"type": "long", "name": "a\nb", "optional": True},
    ]
    found = printed(saved(tmp_path, inputs, LONG * 2))["contract"]
    assert [(tensor["name"], "optional" in tensor) for tensor in found["inputs"]] == [
        *(("sepal length (cm)", False), ("b[0]", False), ("7", True), ("a b", True))
    ]
    assert [tensor["name"] for tensor in found["outputs"]] == ["output_0", "output_1"]


def test_more_columns_than_a_contract_holds_share_a_tensor_by_type(tmp_path):
    inputs = [{"type": "string" if index < 2 else "double", "name": f"c{index}"} for index in range(300)]
    found = tensors(printed(saved(tmp_path, inputs))["contract"]["inputs"])
    assert found == [("input_text", "BYTES", ["batch", 2]), ("input_fp64", "FP64", ["batch", 298])]


def test_a_param_is_an_optional_input_that_is_tried_at_its_default(tmp_path):
    spec = printed(saved(tmp_path, params=[{"name": "k", "type": "long", "default": 5, "shape": None}]))
    param = {"name": "params.k", "dtype": "INT64", "shape": ["batch", 1], "optional": True}
    assert spec["contract"]["inputs"][-1] == param | {"values": {"oneOf": [5]}}


def test_a_contract_that_differs_from_the_signature_is_refused(tmp_path):
    declared = contract([("sepal length (cm)", "FP32", ["batch", 1])], [("label", "INT64", ["batch", 1])])
    violations = inspect(saved(tmp_path), contract=declared).findings[1].violations
    assert {"DtypeMismatch", "InputUndeclared", "OutputMissing"} <= {found.code for found in violations}


@pytest.mark.parametrize(
    ("inputs", "code", "words"),
    [
        ([tensor("complex64", -1)], "UnsupportedTensor", "complex64"),
        (DOUBLES * 2, "UnsupportedTensor", "2 columns or tensors called sepal length (cm)"),
        ([{"name": "a"}], "ArtifactCorrupt", "inputs are not as MLflow writes them"),
    ],
)
def test_a_signature_that_cannot_be_served_says_why(tmp_path, inputs, code, words):
    found = refusal(saved(tmp_path, inputs))
    assert (found.code, words in found.message) == (code, True)


@pytest.mark.parametrize(
    ("data", "info"),
    [
        ({"columns": ["b[0]", "sepal length (cm)"], "data": [[2, 1.0], [4, 3.0]]}, FRAME),
        (
            {"inputs": {"columns": [spec["name"] for spec in DOUBLES], "data": [[1, 2], [3, 4]]}},
            FRAME | {"params": "true"},
        ),
        ([{"sepal length (cm)": 1, "b[0]": 2}, {"sepal length (cm)": 3, "b[0]": 4}], {"type": "json_object"}),
        (
            {"inputs": {"sepal length (cm)": [1, 3], "b[0]": [2, 4]}},
            {"type": "ndarray", "format": "tf-serving"},
        ),
    ],
)
def test_each_form_of_input_example_becomes_samples(tmp_path, data, info):
    spec = printed(saved(tmp_path, example=data, info=info))
    assert sample_values(spec) == [[[[1]], [[2]]], [[[3]], [[4]]]]
    assert "synthetic" not in spec["verification"]


def test_a_whole_training_set_gives_a_few_rows_with_no_missing_value(tmp_path):
    rows = [[index, float("nan") if index % 2 == 0 else 0.5] for index in range(example.MAX_BYTES // 8)]
    spec = printed(saved(tmp_path, example={"columns": [spec["name"] for spec in DOUBLES], "data": rows}))
    (first, rest), (second, _) = sample_values(spec)
    assert first[0] == [0] < first[1] < second[0]
    assert rest == [[0.5]] * 4


@pytest.mark.parametrize("data", [{"columns": ["other"], "data": [[1]]}, {"data": [["a", []]]}, [], "text"])
def test_an_example_that_does_not_fit_is_left_out(tmp_path, data):
    assert "verification" not in printed(saved(tmp_path, example=data))


def test_only_samples_are_sent_where_made_up_values_may_fail(tmp_path):
    text = printed(
        saved(tmp_path / "a", [{"type": "string", "name": "a"}], example={"columns": ["a"], "data": [["de"]]})
    )
    time = printed(saved(tmp_path / "b", [{"type": "datetime"}]))
    assert (text["verification"]["synthetic"], time["verification"]["synthetic"]) == (False, False)
    assert sample_values(time) == [[[["2024-01-31T12:00:00"]]]]


def test_with_no_signature_the_example_tells_the_inputs_and_the_load_the_outputs(tmp_path):
    folder = saved(tmp_path, None, None, example={"columns": ["a", "b", "c"], "data": [["x", 1, 0.5]]})
    assert "contract" not in printed(folder)
    schemas = json.loads(inspect(folder).files["model/1/schemas.json"])
    assert [field["dtype"] for field in schemas["inputs"]["fields"]] == ["BYTES", "INT64", "FP64"]


def test_with_no_signature_the_flavors_file_tells_the_tensors(tmp_path):
    write(tmp_path / "model.lgb", forests.lightgbm())
    flavors = {"python_function": {"loader_module": "mlflow.lightgbm"}, "lightgbm": {"data": "model.lgb"}}
    found = printed(saved(tmp_path, None, None, flavors=flavors))["contract"]
    assert {tensor["dtype"] for tensor in found["inputs"] + found["outputs"]} == {"FP64"}


@pytest.mark.parametrize(
    ("inputs", "form", "keys"),
    [
        ([("x", "FP32", ["batch", 2])], "columns", [["a", "b"]]),
        ([("b", "FP32", ["batch"]), ("a", "INT32", ["batch"])], "columns", [["b"], ["a"]]),
        ([("x", "FP32", ["batch", 2, 2])], "tensors", [[]]),
    ],
)
def test_with_no_signature_the_contract_governs(tmp_path, inputs, form, keys):
    folder = saved(tmp_path, None, None, example={"columns": ["a", "b"], "data": [[1, 2]]})
    inspection = inspect(folder, contract=contract(inputs, [("y", "FP32", ["batch"])]))
    schema = json.loads(inspection.files["model/1/schemas.json"])["inputs"]
    assert (schema["form"], [field["keys"] for field in schema["fields"]]) == (form, keys)


def test_a_model_that_tells_nothing_asks_for_a_contract(tmp_path):
    found = refusal(saved(tmp_path, None, None))
    assert (found.field, "no signature or input example" in found.message) == ("spec.contract", True)


@pytest.mark.parametrize("inside", [f"mlruns/0/{RUN}/artifacts/model", f"mlruns/7/models/m-{RUN}/artifacts"])
def test_a_logged_model_is_found_in_its_store_and_named_after_the_project(tmp_path, inside):
    folder = saved(tmp_path / "churn" / inside)
    write(folder / "model.pkl", b"\x80\x02csklearn.linear_model._base\nLinearRegression\n)\x81}b.")
    shutil.copy(folder / "MLmodel", write(folder / "metadata/requirements.txt", "").parent)
    inspection = inspect(tmp_path)
    assert (inspection.layout.path, inspection.version, inspection.selection.unserved) == (
        folder / "MLmodel",
        1,
        (),
    )
    assert "name: churn\n" in run("init", folder / "MLmodel", input=None).stdout


def test_of_a_runs_models_none_is_chosen_by_chance(tmp_path):
    for name in ("forest", "linear"):
        saved(tmp_path / "artifacts" / name)
    assert "forest/MLmodel, linear/MLmodel" in refusal(tmp_path).message
    assert inspect(tmp_path, name="linear").layout.path.parent.name == "linear"


def test_a_run_that_only_refers_to_its_model_says_where_that_is(tmp_path):
    for name in ("meta.yaml", f"outputs/m-{RUN}/meta.yaml"):
        write(tmp_path / name, "name: run")
    assert refusal(tmp_path).fix.endswith(f"models/m-{RUN}")


def test_an_onnx_flavor_is_served_as_onnx_unless_the_format_is_stated(tmp_path):
    linear_model(saved(tmp_path) / "model.onnx")
    assert (inspect(tmp_path).format, inspect(tmp_path, model={"format": "mlflow"}).format) == (
        "onnx",
        "mlflow",
    )


def test_a_model_from_code_is_not_taken_for_a_python_model(tmp_path):
    write(tmp_path / "model.py", "import mlflow\nmlflow.models.set_model(lambda rows: rows)\n")
    inspection = inspect(saved(tmp_path, pyfunc={"model_code_path": "/home/me/model.py"}))
    assert (inspection.format, inspection.selection.unserved) == ("mlflow", ())


def test_paths_from_windows_are_staged_with_slashes(tmp_path):
    write(tmp_path / "artifacts/table.csv", "")
    staged = inspect(saved(tmp_path, pyfunc={"artifacts": {"table": {"path": "artifacts\\table.csv"}}})).files
    flavor = yaml.safe_load(staged["model/1/saved/MLmodel"])["flavors"]["python_function"]
    assert flavor["artifacts"] == {"table": {"path": "artifacts/table.csv"}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"pyfunc": {"code": "../code"}}, "outside the model's folder"),
        ({"pyfunc": {"artifacts": {"key": {"path": "/etc/passwd"}}}}, "outside the model's folder"),
        ({"pyfunc": {"data": "C:\\data"}}, "outside the model's folder"),
        ({"pyfunc": {"python_model": "gone.pkl"}}, "names gone.pkl, which is not beside it"),
        ({"flavors": {"crate": {}}}, "no python_function flavor with a loader_module, so MLflow has no way"),
        ({"metadata": {"mlflow.model.isExternal": True}}, "external model"),
    ],
)
def test_an_mlmodel_that_cannot_be_loaded_says_why(tmp_path, fields, words):
    found = refusal(saved(tmp_path, **fields))
    assert (found.code, words in found.message) == ("ArtifactLayout", True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: !!python/object/apply:os.getcwd []", "not plain YAML"),
        ("a: &a {b: 1}\nc: {<<: [*a, *a]}", "not plain YAML"),
        ("a: " + "[" * 600, "nested too deeply"),
        ("a: [" + "1," * mlmodel.MAX_VALUES + "]", "more than 20,000 values"),
        ("a: " + "b" * mlmodel.MAX_BYTES, "over the limit"),
    ],
    ids=["object", "merge", "deep", "many", "long"],
)
def test_mlmodel_is_read_within_limits(tmp_path, text, words):
    write(tmp_path / "MLmodel", (saved(tmp_path) / "MLmodel").read_text() + text)
    assert words in refusal(tmp_path).message


_WORDS = st.sampled_from("type name items tensor array long string binary data columns inputs shape".split())  # noqa: SIM905
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3),
    max_leaves=8,
)
_SCHEMAS = st.sampled_from([None, DOUBLES, LONG, [{"type": "binary"}], [tensor("int8", -1, -1)]]) | _JSON


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    _SCHEMAS,
    _SCHEMAS,
    _JSON,
    _JSON | st.fixed_dictionaries({"data": _JSON}, optional={"columns": _JSON}),
    st.sampled_from(["dataframe", "ndarray", "json_object"]),
)
def test_any_signature_and_example_are_read_or_refused(tmp_path_factory, inputs, outputs, params, data, type):
    folder = saved(
        tmp_path_factory.getbasetemp() / "any",
        inputs,
        outputs,
        params if inputs is LONG else None,
        data,
        {"type": type},
    )
    try:
        assert inspect(folder).artifact
    except ViolationError as error:
        assert error.violation.fix  # noqa: PT017


def test_the_small_mlflow_takes_the_place_of_the_whole_one(tmp_path):
    write(
        tmp_path / "requirements.txt",
        "mlflow[extras]==3.1.0 \\\n  --hash=sha256:ab\nmlflow-export==1\n-c constraints.txt",
    )
    write(tmp_path / "constraints.txt", "six<2")
    write(tmp_path / "code/features.py", "from scipy import stats")
    runner = ["mlflow-skinny>=2.17", "pandas<3", "scipy"]
    assert needs(saved(tmp_path)) == [runner, ["mlflow-export==1", "six<2"], ["mlflow-skinny==3.1.0"]]
    assert needs(tmp_path, model={"requirements": []})[:2] == [runner, []]


def test_an_early_model_has_its_requirements_in_conda_yaml(tmp_path):
    write(tmp_path / "conda.yaml", "dependencies: [scikit-learn=0.24.2, {pip: [mlflow, cloudpickle==1.6.0]}]")
    flavors = {
        "python_function": {"loader_module": "mlflow.sklearn", "env": "conda.yaml"},
        "sklearn": {"sklearn_version": "0.24.2"},
    }
    assert needs(saved(tmp_path, flavors=flavors, mlflow_version=None)) == [
        ["mlflow-skinny<3,>=2.17", "pandas<3", "scikit-learn"],
        ["cloudpickle==1.6.0"],
        ["scikit-learn==0.24.2"],
    ]


def test_one_warning_names_the_packages_that_were_left_out_and_the_pins_that_gave_way(tmp_path):
    write(saved(tmp_path) / "requirements.txt", "pywin32==306\npandas==3.1")
    lock = PackageLock(python="3.9", platform="linux", installed={"pandas": "3.0"})
    (warning,) = with_packages(inspect(tmp_path), lock, tmp_path).findings[-1].violations
    assert "pywin32 (left out, for lack of a wheel), pandas==3.1 (it runs with 3.0)" in warning.message


@pytest.mark.parametrize(("python", "warned"), [("3.9", []), ("3.12", [("3.9", "3.12")])])
def test_another_python_is_a_warning(tmp_path, python, warned):
    staged = with_packages(inspect(saved(tmp_path)), PackageLock(python=python, platform="linux"), tmp_path)
    assert [(found.expected, found.observed) for found in staged.findings[-1].violations] == warned


@pytest.mark.parametrize(
    ("error", "code"),
    [
        ("the MLflow model gives 'y' the shape [3, 2], and not [-1, 1]", "ShapeMismatch"),
        ("the MLflow model gives 'y' as lists of different lengths, and not as FP64", "DtypeMismatch"),
        ("the MLflow model has no output 'y', but gives only z", "OutputMissing"),
    ],
)
def test_a_prediction_that_contradicts_the_signature_has_its_code(error, code):
    found = diagnose_inference(error)
    assert (found.code, found.tensor, "infer_signature" in found.fix) == (code, "y", True)


@pytest.mark.parametrize("address", ["models:/iris@champion", f"runs:/{RUN}/model"])
def test_an_address_of_mlflows_server_says_what_to_give(address):
    with pytest.raises(ValidationError, match="mlflow artifacts download"):
        resource(model={"uri": address})
    assert "mlflow artifacts download" in run("init", address, input=None).output
