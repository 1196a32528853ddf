"""Which packages a model's resource and files ask for."""

import codecs
from dataclasses import replace

import pytest

from modelpact.api.deployment import Format
from modelpact.artifacts.inspection import inspect_model
from modelpact.artifacts.staging import write_model_folder
from modelpact.contract.catalogue import ViolationError
from modelpact.formats import table
from tests import models
from tests.scenarios.tenant import CONTRACT
from tests.unit.cli import running

OPTED_IN = ["-r requirements.txt"]
DIGEST = "ab" * 32


@pytest.fixture
def folder(tmp_path):
    return models.python_model(tmp_path / "model/model.py", "return inputs").parent


def inspect(folder, requirements=OPTED_IN, **model):
    return inspect_model(
        models.resource("model", {"requirements": requirements, **model}, contract=CONTRACT), folder
    )


def check(inspection):
    return next((finding for finding in inspection.findings if finding.check.name == "Packages"), None)


def stated(inspection):
    return [str(line.requirement) for line in inspection.package_needs.stated]


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.rstrip().encode("cp1252"),
    ],
    ids=["plain", "bom-crlf", "powershell", "big-endian", "windows-no-newline"],
)
def test_a_file_is_read_as_pip_and_its_users_write_it(folder, encode):
    text = (
        "Pandas == 2.2.3  # für Tabellen\n\n"
        "-i https://pypi.org/simple\n--prefer-binary\n"
        f"six==1.16.0 \\\n    --hash=sha256:{DIGEST} \\\n    --hash=sha512:00\n    # via pandas\n"
        'requests[socks]>=2,<3; python_version >= "3.8"\n'
        "torch==2.4.0+cpu\n"
        "pytz @ file:///home/conda/feedstock_root/build_artifacts/pytz_1706886791323/work\n"
        "idna @ file:///C:/b/abs_aad84bnnw5/croot/idna_1714398896795/work\n"
    )
    (folder / "requirements.txt").write_bytes(encode(text))

    inspection = inspect(folder)

    marked = 'requests[socks]<3,>=2; python_version >= "3.8"'
    assert stated(inspection) == ["Pandas==2.2.3", "six==1.16.0", marked, "torch==2.4.0+cpu", "pytz", "idna"]
    assert inspection.package_needs.stated[1].hashes == (DIGEST,)


def test_files_may_include_each_other_and_give_constraints(folder):
    (folder / "more").mkdir()
    (folder / "requirements.txt").write_text("-r more/base.txt\n--constraint=limits.txt\n")
    (folder / "more/base.txt").write_text("six\n-r ../requirements.txt\n")
    (folder / "limits.txt").write_text("six<2\nidna<4\n")

    inspection = inspect(folder, [*OPTED_IN, "pytz"])

    assert stated(inspection) == ["six", "six<2", "idna<4", "pytz"]
    assert inspection.package_needs.names == ["six", "pytz"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("--index-url https://user:hunter2@example.invalid/simple", "cannot choose where"),
        ("--extra-index-url=https://example.invalid/simple", "cannot choose where"),
        ("-fhttps://user:hunter2@example.invalid/", "has -f,"),
        ("--find-links wheels", "cannot choose where"),
        ("--no-binary :all:", "the option --no-binary"),
        ("-e .", "the option -e"),
        ("git+https://user:hunter2@example.invalid/a.git", "an address or a path"),
        ("a @ https://user:hunter2@example.invalid/a.whl", "an address or a path"),
        ("a @ file:///home/me/a", "an address or a path"),
        ("./wheels/a-1-py3-none-any.whl", "an address or a path"),
        ("a-1-py3-none-any.whl", "an address or a path"),
        ("-r https://user:hunter2@example.invalid/r.txt", "includes an address"),
        ("-r ../outside.txt", "not among the model's files"),
        ("-c absent.txt", "not among the model's files"),
        ("numpy=1.26.4=py311_0", "is not a requirement"),
        ("six --config-settings=a=b", "is not a requirement"),
    ],
)
def test_a_line_that_cannot_be_used_is_named_without_its_password(folder, line, problem):
    (folder.parent / "outside.txt").write_text("six\n")
    (folder / "requirements.txt").write_text(f"# first\nsix\n{line}\n")

    (fault,) = check(inspect(folder)).violations

    assert (fault.code, fault.message[:26]) == ("DependencyUnavailable", "line 3 of requirements.txt")
    assert problem in fault.message
    assert "hunter2" not in fault.model_dump_json()


@pytest.mark.parametrize("text", ["six\n" * 1001, "#" * 2**21, "a" * 600], ids=["lines", "size", "length"])
def test_a_file_beyond_the_limits_is_refused(folder, text):
    (folder / "requirements.txt").write_text(text)
    assert check(inspect(folder)).check.result == "Failed"


@pytest.mark.parametrize(
    "entry",
    ["--index-url x", "-e .", "a @ https://example.invalid/a.whl", "./a", "-r /etc/a", "a b", "a==", "a.whl"],
)
def test_lint_refuses_an_entry_of_the_spec_that_is_no_package(entry):
    text = running.resource(f"model: {{uri: 'pvc://models/m/', requirements: [six, {entry!r}]}}")
    assert running.linted(text) == (1, [("Error", "spec.model.requirements[1]")])


@pytest.mark.parametrize(
    "more",
    [
        ["model: {uri: 'pvc://m/m/', format: onnx, requirements: [six]}"],
        ["model: {uri: 'pvc://m/m/', requirements: [six]}", "modelMesh: {}"],
    ],
)
def test_lint_refuses_requirements_where_nothing_could_install_or_import_them(more):
    assert running.linted(running.resource(*more)) == (1, [("Error", "spec.model.requirements")])


def test_requirements_are_refused_once_the_files_show_that_no_python_of_tritons_runs(folder, tmp_path):
    onnx = models.linear_model(tmp_path / "onnx/model.onnx").parent
    own = 'parameters { key: "EXECUTION_ENV_PATH" value { string_value: "/envs/mine" } }'

    assert "without Python" in check(inspect(onnx, ["six"])).check.message
    assert "EXECUTION_ENV_PATH" in check(inspect(folder, ["six"], config=own)).check.message


def test_a_file_that_is_not_used_is_noted_unless_the_list_is_empty_or_no_python_runs(folder, tmp_path):
    onnx = models.linear_model(tmp_path / "onnx/model.onnx").parent
    for beside in (folder, onnx):
        (beside / "requirements.txt").write_text("not ; a requirement")

    noted = check(inspect(folder, None))

    assert (noted.check.result, noted.violations) == ("Skipped", ())
    assert "[-r requirements.txt]" in noted.check.message
    assert (check(inspect(folder, [])), check(inspect(onnx, None))) == (None, None)
    assert (
        "[-r requirements.txt]"
        in running.run("init", folder, "--input=x:FP32:1", "--output=y:FP32:1", input="").stdout
    )


def test_a_format_that_reads_the_file_does_so_only_while_the_field_is_left_out(folder, monkeypatch):
    reading = replace(table.FORMATS[Format.PYTHON], reads_requirements=True)
    monkeypatch.setitem(table.FORMATS, Format.PYTHON, reading)
    (folder / "requirements.txt").write_text("six")

    assert [inspect(folder, given).package_needs.names for given in (None, [], ["idna"])] == [
        ["six"],
        [],
        ["idna"],
    ]
    with pytest.raises(ViolationError, match="needs six, and ModelMesh's pods have no agent"):
        write_model_folder(inspect(folder, None), folder.parent / "repository")


def test_a_file_that_is_asked_for_and_missing_is_refused(folder):
    assert "spec.model.requirements[0] includes 'requirements.txt'" in check(inspect(folder)).check.message
