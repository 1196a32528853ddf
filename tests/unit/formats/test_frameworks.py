"""Python, TorchScript, Paddle, and two formats whose runtimes the tests do not have."""

import pickle

import pytest

from modelpact.contract.runtimes import paddle_export
from tests.models import contract, python_model
from tests.unit.formats import files
from tests.unit.formats.files import found, inspect, refusal, write

LINEAR = contract([("features", "FP32", ["batch", 4])], [("scores", "FP32", ["batch", 3])])


def named(inputs, outputs=("y",)):
    return contract(*([(name, "FP32", [1]) for name in names] for names in (inputs, outputs)))


def test_a_python_model_is_staged_with_its_neighbours_and_never_run(tmp_path):
    path = python_model(tmp_path / "model.py", "return {}")
    write(path, f"open({str(tmp_path / 'ran')!r}, 'w')\n{path.read_text()}")
    write(tmp_path / "text/vocabulary.txt", "a")
    inspection = inspect(tmp_path, contract=LINEAR)
    assert set(inspection.files) == {"model/1/model.py", "model/1/text/vocabulary.txt"}
    assert inspection.findings[1].check.result == "Skipped"
    assert not (tmp_path / "ran").exists()


def test_a_python_model_needs_a_contract_unless_it_completes_its_config(tmp_path):
    violation = refusal(python_model(tmp_path / "model.py", "return {}"))
    assert (violation.code, violation.field) == ("InvalidSpec", "spec.contract")
    completing = python_model(tmp_path / "model.py", "return {}", "def auto_complete_config(config): ...")
    assert inspect(completing).interface is None


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("\nclass TritonPythonModel\n", "ArtifactCorrupt", "syntax error on line 2"),
        ("class Model:\n  def execute(self): ...", "ArtifactLayout", "defines no class TritonPythonModel"),
        ("class TritonPythonModel:\n  def run(self): ...", "ArtifactLayout", "no execute method"),
        ("x = " + "-" * 100_000 + "1", "ArtifactCorrupt", "model.py"),
    ],
    ids=["syntax", "class", "execute", "nesting"],
)
def test_a_python_file_that_triton_could_not_serve_is_refused(tmp_path, source, code, words):
    older_python = {"image": "nvcr.io/nvidia/tritonserver:24.08-py3"}
    violation = refusal(write(tmp_path / "model.py", source), contract=LINEAR, triton=older_python)
    assert violation.code == code
    assert words in violation.message


@pytest.mark.parametrize(
    "source",
    [
        "from serving import Model as TritonPythonModel",
        "import serving\nclass TritonPythonModel(serving.Base): ...",
        "if True:\n  class TritonPythonModel:\n    async def execute(self, requests): ...",
        "class TritonPythonModel:\n  execute = print",
        'class TritonPythonModel:\n  def execute(self, r): return f"{r["a"]}"',
    ],
)
def test_other_ways_of_writing_a_python_model_pass(tmp_path, source):
    assert not found(inspect(write(tmp_path / "model.py", source), contract=LINEAR))


@pytest.mark.parametrize(
    "line", ["async def wait[T](x: T): ...", 'greeting = t"{1}"', "try: ...\nexcept KeyError, OSError: ..."]
)
@pytest.mark.parametrize(
    "spec",
    [
        {"triton": {"image": "example.com/triton"}},
        {
            "triton": {"image": "nvcr.io/nvidia/tritonserver:24.08-py3"},
            "model": {"config": 'parameters {key: "EXECUTION_ENV_PATH" value {string_value: "/env"}}'},
        },
    ],
)
def test_syntax_that_triton_s_python_may_know_is_left_to_the_load(tmp_path, line, spec):
    path = write(tmp_path / "model.py", f"{line}\nclass TritonPythonModel:\n  def execute(self, r): ...")
    assert not found(inspect(path, contract=LINEAR, **spec))


def test_the_artifact_check_names_the_line_that_it_leaves_to_the_load(tmp_path):
    path = write(tmp_path / "model.py", "\nclass TritonPythonModel\n")
    artifact, _ = inspect(path, contract=LINEAR, triton={"image": "example.com/triton"}).findings
    assert "syntax error on line 2" in artifact.check.message


def test_torchscript_needs_a_contract_and_says_what_forward_takes(tmp_path):
    violation = refusal(files.torchscript(tmp_path / "model.pt", ["ids: Tensor", "mask: Tensor"]))
    assert (violation.code, violation.field) == ("InvalidSpec", "spec.contract")
    assert "forward(ids, mask)" in violation.message


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (named(["mask", "ids"]), []),
        (named(["INPUT__1", "INPUT__0"], ["OUTPUT__1"]), []),
        (named(["tokens", "mask"]), []),
        (named(["mask", "tokens"]), [("InputMissing", "tokens")]),
        (named(["ids"]), [("InputUndeclared", "mask")]),
        (named(["ids", "mask", "types"]), [("InputMissing", "types")]),
        (named(["ids", "mask"], ["a", "b", "c"]), [("OutputMissing", "c")]),
        (named(["ids", "mask"], ["OUTPUT__2"]), [("OutputMissing", "OUTPUT__2")]),
    ],
)
def test_a_contract_is_bound_to_forward_as_the_backend_would_bind_it(tmp_path, declared, expected):
    path = files.torchscript(tmp_path / "model.pt", ["ids: Tensor", "mask: Tensor"], "Tuple[Tensor, Tensor]")
    assert found(inspect(path, contract=declared)) == expected


def test_forward_may_take_one_dict_but_no_plain_value(tmp_path):
    assert not found(
        inspect(files.torchscript(tmp_path / "a.pt", ["x: Dict[str, Tensor]"]), contract=named("ab"))
    )
    violation = refusal(files.torchscript(tmp_path / "b.pt", ["x: Tensor", "k: int=3"]), contract=named("x"))
    assert (violation.code, violation.tensor) == ("UnsupportedTensor", "k")


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda path: files.torchscript(path, code=False), "torch.save checkpoint"),
        (lambda path: write(path, pickle.dumps({}, 2)), "is a pickle"),
        (lambda path: write(path, files.torchscript(path).read_bytes()[:-30]), "cut short"),
    ],
)
def test_what_is_not_torchscript_is_corrupt(tmp_path, build, words):
    violation = refusal(build(tmp_path / "model.pt"), contract=named("x"))
    assert violation.code == "ArtifactCorrupt"
    assert words in violation.message


def test_a_torchscript_version_past_the_runtime_s_is_refused(tmp_path):
    assert not found(inspect(files.torchscript(tmp_path / "a.pt", version=10), contract=named("x")))
    assert (
        refusal(files.torchscript(tmp_path / "b.pt", version=11), contract=named("x")).code == "RuntimeTooOld"
    )


@pytest.mark.parametrize(
    ("build", "name", "exporter"),
    [(files.paddle_protobuf, "model.pdmodel", "2.6.2"), (files.paddle_json, "model.json", "3.3")],
)
def test_a_paddle_program_states_its_signature_and_exporter(tmp_path, build, name, exporter):
    build(tmp_path / name.replace("model.", "inference."))
    inspection = inspect(tmp_path, contract=LINEAR)
    config = inspection.configs["model"]
    assert [finding.check.result for finding in inspection.findings] == ["Passed", "Passed"]
    assert (config.backend, config.parameters["paddle_exporter"].string_value) == ("python", exporter)
    staged = {path.removeprefix("model/1/") for path in inspection.files}
    assert staged == {"model.py", "shared.py", name, "model.pdiparams"}


def test_a_paddle_output_that_is_gone_is_reported(tmp_path):
    declared = contract(
        [("features", "FP32", [-1, 4])], [("scores", "FP32", [-1, 3]), ("count", "INT32", [-1])]
    )
    assert found(inspect(files.paddle_protobuf(tmp_path / "a.pdmodel"), contract=declared)) == [
        ("OutputMissing", "count")
    ]


def test_paddle_parameters_that_are_cut_anywhere_or_missing_are_corrupt(tmp_path):
    path, weights = files.paddle_json(tmp_path / "a.json"), tmp_path / "a.pdiparams"
    whole = weights.read_bytes()
    for size in range(len(whole)):
        write(weights, whole[:size])
        assert refusal(path).code == "ArtifactCorrupt"
    weights.unlink()
    assert "a.pdiparams, which is missing" in refusal(path).message


@pytest.mark.parametrize(
    ("stamp", "revision", "required"),
    [
        (0, None, ""),
        (2_003_001, None, ""),
        (2_004_002, None, "2.4"),
        (3_003_001, None, "2.5"),
        (4_001_000, None, "4.0"),
        (0, 4, "3.0"),
    ],
)
def test_only_the_paddle_releases_that_changed_the_format_are_required(stamp, revision, required):
    assert paddle_export(stamp, revision).required == required


def test_a_paddle_version_that_no_runtime_reads_is_refused_before_any_load(tmp_path):
    assert refusal(files.paddle_protobuf(tmp_path / "a.pdmodel", 99_000_000)).code == "RuntimeTooOld"
    assert refusal(files.paddle_json(tmp_path / "b.json", 99)).code == "RuntimeTooOld"
    assert not found(inspect(files.paddle_json(tmp_path / "c.json", 5)))


def test_a_tensorrt_plan_needs_a_gpu_and_states_its_tensors_at_load(tmp_path):
    path = write(tmp_path / "net.engine", b"ftrt\0\0\0\0")
    assert refusal(path).field == "spec.triton.gpu"
    inspection = inspect(path, triton={"gpu": {}})
    assert (inspection.interface, inspection.configs["model"].backend) == (None, "tensorrt")
    assert set(inspection.files) == {"model/1/model.plan"}


def test_a_saved_model_is_staged_whole(tmp_path):
    files.saved_model(tmp_path / "export")
    files.graphdef(tmp_path / "export/keras_metadata.pb")
    inspection = inspect(tmp_path)
    assert inspection.configs["model"].platform == "tensorflow_savedmodel"
    assert "model/1/model.savedmodel/variables/variables.index" in inspection.files

    (tmp_path / "export/variables/variables.data-00000-of-00001").unlink()
    assert refusal(tmp_path).code == "ArtifactCorrupt"


def test_a_graphdef_needs_a_contract(tmp_path):
    path = files.graphdef(tmp_path / "frozen.pb")
    assert refusal(path).field == "spec.contract"
    assert inspect(path, contract=LINEAR).configs["model"].platform == "tensorflow_graphdef"


@pytest.mark.parametrize(
    ("make", "backend", "merges"),
    [
        (lambda folder: write(folder / "model.plan", b"ftrt\0\0\0\0"), 'backend: "tensorrt"', True),
        (lambda folder: write(folder / "model.plan", b"ftrt\0\0\0\0"), "", True),
        (lambda folder: files.saved_model(folder / "model.savedmodel"), 'backend: "tensorflow"', True),
        (lambda folder: files.graphdef(folder / "model.graphdef"), 'backend: "tensorflow"', False),
    ],
)
def test_a_stored_config_merges_where_its_backend_adds_the_batcher(tmp_path, make, backend, merges):
    make(tmp_path / "1")
    write(tmp_path / "config.pbtxt", f"{backend} max_batch_size: 8")

    inspection = inspect(tmp_path, contract=LINEAR, triton={"gpu": {}})

    assert inspection.configs["model"].HasField("dynamic_batching") == merges
    assert bool(inspection.served.dynamic) == merges
