"""The format sklearn, before any load."""

import json
import pickle
import subprocess
import sys
from types import ModuleType

import joblib
import numpy as np
import pytest
import sklearn
import yaml
from sklearn.cluster import DBSCAN, KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from modelpact.formats.pickles import reading
from modelpact.storage.archives import is_archive
from tests.models import contract, python_model
from tests.unit.cli.running import run
from tests.unit.formats.files import found, inspect, refusal, write
from tests.unit.formats.forests import as_json, lightgbm, xgboost

ROWS, CLASSES = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[CLASSES]
MODEL = LogisticRegression(max_iter=500).fit(ROWS, NAMES)
SCALER = StandardScaler().fit(ROWS)
MATRIX = ("input-0", "FP64", ["batch", 4])


def saved(folder, value, name="model.joblib", **settings):
    folder.mkdir(exist_ok=True)
    joblib.dump(value, folder / name, **settings)
    return folder


def init(folder):
    return run("init", folder, input=None).stdout


def inputs(inspection):
    return [
        (tensor.name, tensor.dtype, tensor.shape[1], tensor.values and tensor.values.one_of)
        for tensor in inspection.interface.inputs
    ]


def only_violation(inspection):
    (violation,) = (violation for finding in inspection.findings for violation in finding.violations)
    return violation


def test_init_writes_the_labels_the_classes_and_batching(tmp_path):
    spec = yaml.safe_load(init(saved(tmp_path, MODEL)))["spec"]
    classes = ["setosa", "versicolor", "virginica"]
    assert spec["contract"] == contract(
        [MATRIX],
        [
            ("predict", "BYTES", ["batch", 1], {"values": {"oneOf": classes}}),
            ("predict_proba", "FP64", ["batch", 3], {"values": {"role": "Probabilities"}, "labels": classes}),
        ],
    )
    assert (spec["model"]["format"], spec["batching"]) == ("sklearn", {"maxBatchSize": 1024, "dynamic": {}})


@pytest.mark.parametrize(
    "name",
    ["model.pkl", "clf.sav", "Model.JOBLIB", "model.joblib.z", "model.pkl.lz4", "forest.gz", "model.bin"],
)
def test_a_model_is_found_under_the_names_that_people_give_it(tmp_path, name):
    write(tmp_path / "README.md", "# A model")
    saved(tmp_path, ["a", "b"], "columns.txt")
    inspection = inspect(saved(tmp_path, MODEL, name))
    assert (inspection.format, inspection.layout.path.name, found(inspection)) == ("sklearn", name, [])


def test_a_fetch_leaves_a_model_in_lz4_as_it_is(tmp_path):
    assert not is_archive(saved(tmp_path, MODEL, compress="lz4") / "model.joblib")


def test_a_python_model_beside_a_pickle_stays_the_model(tmp_path):
    python_model(saved(tmp_path, MODEL) / "model.py", "return {}")
    assert inspect(tmp_path, contract=contract([MATRIX], [MATRIX])).format == "python"


def test_the_saved_version_and_what_the_pickle_imports_are_asked_for(tmp_path):
    model = make_pipeline(TfidfVectorizer(), SVC()).fit(["good film", "bad film"], [1, 0])
    artifact = inspect(saved(tmp_path, model, compress="lz4")).artifact
    assert set(artifact.requirements) == {"scikit-learn", "joblib", "scipy", "lz4"}
    assert artifact.preferred_versions[0] == f"scikit-learn=={sklearn.__version__}"


def mixed_table():
    table = np.empty((len(ROWS), 4), object)
    table[:, 0], table[:, 1], table[:, 2], table[:, 3] = ROWS[:, 0], NAMES, CLASSES, "unused"
    table[0, 1] = np.nan
    columns = make_column_transformer(
        (StandardScaler(), [0]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), [1]),
        (OneHotEncoder(), [2]),
    )
    return table, make_pipeline(columns, LogisticRegression())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: GridSearchCV(
            model, {"logisticregression__C": [1]}, cv=KFold(2, shuffle=True, random_state=0)
        ),
        lambda model: VotingClassifier([("a", model), ("b", model)]),
    ],
    ids=["pipeline", "search", "ensemble"],
)
def test_columns_of_mixed_types_are_a_tensor_each_with_their_categories(tmp_path, wrap):
    table, model = mixed_table()
    assert inputs(inspect(saved(tmp_path, wrap(model).fit(table, ROWS[:, 1] > 3)))) == [
        ("x0", "FP64", 1, None),
        ("x1", "BYTES", 1, ["setosa", "versicolor", "virginica", ""]),
        ("x2", "INT64", 1, [0, 1, 2]),
    ]


def test_the_fields_of_records_are_a_tensor_each(tmp_path):
    records = [{"city": "Oslo", "age": 30}, {"city": "Lima", "age": 50}]
    model = make_pipeline(DictVectorizer(), LogisticRegression()).fit(records, [0, 1])
    assert inputs(inspect(saved(tmp_path, model))) == [
        ("age", "FP64", 1, None),
        ("city", "BYTES", 1, ["Lima", "Oslo"]),
    ]


def test_kmeans_that_takes_only_fp32_says_so(tmp_path):
    model = KMeans(2, random_state=0).fit(ROWS.astype(np.float32))
    assert inputs(inspect(saved(tmp_path, model))) == [("input-0", "FP32", 4, None)]


def test_a_dtype_behind_the_users_code_is_not_assumed_silently(tmp_path):
    saved(tmp_path, make_pipeline(FunctionTransformer(np.log1p), SVC()).fit(ROWS, CLASSES))
    assert "Warning" not in init(tmp_path)
    saved(tmp_path, make_pipeline(FunctionTransformer(np.copy), SVC()).fit(ROWS, CLASSES))
    assert "# Warning: the files do not settle the dtype of x0, x1, x2, x3" in init(tmp_path)
    assert not found(inspect(tmp_path, contract=contract([MATRIX], [("predict", "INT64", ["batch"])])))


@pytest.mark.parametrize(
    ("labels", "codes"), [(["virginica", "versicolor", "setosa"], ["ConfigMismatch"]), (["c", "b", "a"], [])]
)
def test_a_contract_may_rename_the_classes_but_not_reorder_them(tmp_path, labels, codes):
    declared = contract([MATRIX], [("predict_proba", "FP64", ["batch", 3])])
    declared["outputs"][0]["labels"] = labels
    findings = inspect(saved(tmp_path, MODEL), contract=declared).findings
    assert [violation.code for finding in findings for violation in finding.violations] == codes


def test_probes_are_told_of_rows_like_the_data(tmp_path):
    model = make_pipeline(StandardScaler(), SVC()).fit(ROWS * [1, 1000, 1, 0.001], CLASSES)
    rows = np.array(inspect(saved(tmp_path, model)).artifact.typical_rows["input-0"])
    np.testing.assert_allclose(rows.mean(axis=0), [5.8, 3060, 3.8, 0.0012], rtol=0.5)


@pytest.mark.parametrize(
    ("given", "asked", "violations"),
    [
        (("predict", "FP32", ["batch", 4]), ("output-0", "BYTES", ["batch"]), []),
        (("rows", "INT64", ["batch", 4]), ("predict_proba", "FP32", ["batch", 3]), []),
        (MATRIX, ("decision_function", "FP64", ["batch", 3]), []),
        (("rows", "FP32", ["batch", 5]), ("predict", "BYTES", ["batch"]), [("ShapeMismatch", "rows")]),
        (("rows", "BYTES", ["batch", 4]), ("predict", "BYTES", ["batch"]), [("DtypeMismatch", "rows")]),
        (MATRIX, ("predict", "INT64", ["batch"]), [("DtypeMismatch", "predict")]),
        (MATRIX, ("predict_proba", "FP64", ["batch", 2]), [("ShapeMismatch", "predict_proba")]),
        (MATRIX, ("scores", "FP64", ["batch", 3]), [("OutputMissing", "scores")]),
    ],
)
def test_the_contract_chooses_names_dtypes_and_methods_but_not_sizes(tmp_path, given, asked, violations):
    inspection = inspect(saved(tmp_path, MODEL), contract=contract([given], [asked]))
    assert [item for item in found(inspection) if item[0] != "OutputUndeclared"] == violations


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (LogisticRegression(), "holds a LogisticRegression that is not fitted"),
        (make_pipeline(StandardScaler(), MODEL), "holds a StandardScaler that is not fitted"),
        (GridSearchCV(SVC(), {}), "holds a GridSearchCV that is not fitted"),
        (DBSCAN().fit(ROWS), "holds a DBSCAN, which has no predict or transform"),
        ((SCALER, MODEL), "StandardScaler under 0, LogisticRegression under 1"),
        ({"weights": ROWS}, "is a pickle of a dict, with no estimator in it"),
        (ROWS, "is a pickle of a NumPy array"),
        (0x1950A86A20F9469CFC6C, "is a pickle of PyTorch's"),
    ],
)
def test_what_cannot_be_served_is_named(tmp_path, value, words):
    violation = refusal(saved(tmp_path, value))
    assert violation.code == "ArtifactCorrupt"
    assert words in violation.message


def test_a_dict_is_served_by_its_one_estimator_with_a_warning_of_the_rest(tmp_path):
    violation = only_violation(inspect(saved(tmp_path, {"threshold": 0.3, "model": MODEL})))
    assert violation.severity == "Warning"
    assert "LogisticRegression under 'model' is served, and not 'threshold'" in violation.message


def test_a_scaler_in_a_file_of_its_own_is_not_the_model_and_is_warned_of(tmp_path):
    saved(saved(saved(tmp_path, SCALER, "scaler.pkl"), MODEL, "classifier.pkl"), ["a"], "columns.pkl")
    violation = only_violation(inspect(tmp_path))
    assert violation.severity == "Warning"
    assert "classifier.pkl is served alone, so the transformer in scaler.pkl" in violation.message


def test_a_pipeline_that_only_prepares_is_not_the_model_either(tmp_path):
    saved(saved(tmp_path, make_pipeline(SCALER), "a.pkl"), MODEL, "b.pkl")
    assert "b.pkl is served alone, so the transformer in a.pkl" in only_violation(inspect(tmp_path)).message


@pytest.mark.parametrize("first_step", [[], [FunctionTransformer(np.sqrt)]], ids=["unnamed", "unknown"])
def test_the_contract_names_columns_that_the_files_do_not(tmp_path, first_step):
    columns = [(name, "FP32", ["batch", 1]) for name in "dcba"]
    declared = contract(columns, [("predict", "BYTES", ["batch"])])
    inspection = inspect(saved(tmp_path, make_pipeline(*first_step, MODEL)), contract=declared)
    assert not found(inspection)
    assert json.loads(inspection.files["model/1/plan.json"])["columns"] == [*"dcba"]


def with_function(module):
    model = make_pipeline(FunctionTransformer(pickle.dumps), MODEL)
    model[0].n_features_in_ = 4
    return pickle.dumps(model, 3).replace(b"c_pickle\ndumps\n", b"c%b\nclean\n" % module)


def test_code_of_the_script_that_saved_the_model_is_named(tmp_path):
    assert (
        "refers to clean of __main__"
        in refusal(write(tmp_path / "m.pkl", with_function(b"__main__"))).message
    )


def test_an_unknown_module_is_never_installed_and_is_staged_if_it_lies_beside_the_model(tmp_path):
    write(tmp_path / "model.pkl", with_function(b"cleaning"))
    assert "# The model imports cleaning. List" in init(tmp_path)
    assert "cleaning" not in inspect(tmp_path).artifact.requirements
    write(tmp_path / "cleaning.py", "def clean(rows): return rows")
    assert "model/1/code/cleaning.py" in inspect(tmp_path).files


def test_a_pickle_over_the_limit_is_served_with_a_contract(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_MEMORY", 2000)
    assert "over the limit of" in refusal(saved(tmp_path, MODEL)).message
    assert not found(inspect(tmp_path, contract=contract([MATRIX], [("predict", "BYTES", ["batch"])])))


def test_estimators_that_are_nested_without_bound_are_refused(tmp_path):
    circle, doubling = make_pipeline(MODEL), MODEL
    circle.steps.append(("itself", circle))
    for _ in range(25):
        doubling = make_pipeline(doubling, doubling)
    for model in (circle, doubling):
        assert "inside each other" in refusal(saved(tmp_path, model)).message


def test_reading_imports_none_of_the_models_libraries(tmp_path):
    program = (
        "import sys; from pathlib import Path; from modelpact.artifacts.initial_spec import spec_from_files;"
        "spec_from_files(Path(sys.argv[1]), None, None);"
        "print({'sklearn', 'joblib', 'scipy'} & {*sys.modules})"
    )
    result = subprocess.run(
        [sys.executable, "-c", program, saved(tmp_path, MODEL)], capture_output=True, text=True
    )
    assert result.stdout == "set()\n", result.stderr


@pytest.mark.parametrize("trees", [as_json(xgboost()), lightgbm()], ids=["xgboost", "lightgbm"])
def test_a_scaler_beside_trees_is_not_applied_and_a_warning_says_so(tmp_path, trees):
    write(saved(tmp_path, SCALER, "scaler.pkl") / "model.bin", trees)
    warning = only_violation(inspect(tmp_path))
    assert warning.severity == "Warning"
    assert "the transformer in scaler.pkl is not applied" in warning.message


@pytest.fixture
def booster_with_categories(monkeypatch):
    """What XGBoost 3.1 pickles of a model with a number, age, and a category, plan."""

    def counted(values):
        return b"L" + len(values).to_bytes(8)

    def key(name):
        return counted(name) + name

    def texts(name, *values):
        return key(name) + b"[#" + counted(values) + b"".join(b"S" + key(value) for value in values)

    def categories(offsets, joined):
        numbers = counted(offsets) + b"".join(offset.to_bytes(4) for offset in offsets)
        return b"{" + key(b"offsets") + b"[$l#" + numbers + key(b"values") + b"[$i#" + key(joined) + b"}"

    library = ModuleType("xgboost")
    monkeypatch.setitem(sys.modules, "xgboost", library)
    for name in ("Booster", "XGBRegressor"):
        setattr(library, name, type(name, (), {"__module__": "xgboost"}))
    model, booster = library.XGBRegressor(), library.Booster()
    parts = [
        b"num_featureS" + key(b"2"),
        texts(b"feature_names", b"age", b"plan") + texts(b"feature_types", b"float", b"c"),
        key(b"enc") + b"[#" + counted("ab") + categories([], b"") + categories([0, 5, 8], b"basicpro"),
        key(b"feature_segments"),
    ]
    model._Booster, booster.handle = booster, bytearray(b"".join(parts))
    return model


def test_xgboost_behind_a_pipeline_gets_its_categories_by_name(tmp_path, booster_with_categories):
    passing = make_column_transformer(("passthrough", [0, 1])).fit(ROWS)
    passing.feature_names_in_ = np.array(["age", "plan", "x", "y"], object)
    inspection = inspect(saved(tmp_path, make_pipeline(passing, booster_with_categories)))
    assert inputs(inspection) == [("age", "FP64", 1, None), ("plan", "BYTES", 1, ["basic", "pro", ""])]
    assert json.loads(inspection.files["model/1/plan.json"])["categorical"] == {"plan": ["basic", "pro"]}


def test_init_names_the_columns_that_xgboost_alone_takes_as_codes(tmp_path, booster_with_categories):
    printed = init(saved(tmp_path, booster_with_categories))
    assert "are, in order: age, plan." in printed
    assert "send the code that it had in training: plan." in printed
    assert "Warning" not in printed
