"""Every library that is imported is declared in pyproject.toml, where those who need it will get it."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from tests.generated import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
LOCAL = {"benchmarks", "modelpact", "tests"}
# zstd is in the standard library from Python 3.14, and a declared backport before that.
STANDARD = {*sys.stdlib_module_names, "backports", "compression"}
# Imported only by programs that run in another environment: Triton's, or one that is built for a test.
IN_TRITON = {"onnxruntime", "paddle", "torch", "treelite", "triton_python_backend_utils"}
IN_OTHER_ENVIRONMENTS = {
    "boto3",
    "gguf",
    "cloudpickle",
    "imblearn",
    "joblib",
    "pandas",
    "skops",
    "kserve_storage",
    "lightgbm",
    "mlflow",
    "mlserver",
    "paddle_serving_server",
    "sentence_transformers",
    "sentencepiece",
    "skl2onnx",
    "timm",
    "tokenizers",
    "transformers",
    "xgboost",
}
DISTRIBUTIONS = packages_distributions()


def names(requirements):
    return {re.sub(r"[_.]", "-", re.match(r"[\w.-]+", text)[0]).lower() for text in requirements}


def imported_libraries(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def undeclared(path, source):
    """The libraries that a file imports, and that an installation which runs it may lack."""
    if "/formats/runners/" in path:
        return set()  # A runner's libraries are installed for each model, in Triton's container.
    extras, exempt = ["sandbox", "dev"], IN_TRITON | IN_OTHER_ENVIRONMENTS
    if path.startswith("operator/"):
        extras, exempt = ["sandbox"] if re.search("/(sandbox|cli/html)/", path) else [], IN_TRITON
    declared = names([*PROJECT["dependencies"], *(text for extra in extras for text in EXTRAS[extra])])
    libraries = set(imported_libraries(source)) - STANDARD - LOCAL - exempt
    return {library for library in libraries if not declared & names(DISTRIBUTIONS.get(library, ()))}


@pytest.mark.parametrize("folder", ["operator", "tests", "benchmarks", "examples"])
def test_every_imported_library_is_declared(folder):
    sources = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in (ROOT / folder).rglob("*.py")}
    assert sources
    assert {path: found for path, source in sources.items() if (found := undeclared(path, source))} == {}


def test_neither_an_indirect_dependency_nor_another_extra_counts_as_declared():
    source = "import yaml, pytest\ndef late():\n    from cryptography import x509\n    import frozenlist"
    assert undeclared("operator/modelpact/api/a.py", source) == {"pytest", "cryptography", "frozenlist"}
    assert undeclared("operator/modelpact/sandbox/a.py", source) == {"pytest", "frozenlist"}
    assert undeclared("tests/a.py", source) == {"frozenlist"}


def test_every_declared_dependency_is_locked():
    locked = names(re.findall(r"^\w.*", (ROOT / "requirements.lock").read_text(), re.MULTILINE))
    assert names([*PROJECT["dependencies"], *EXTRAS["sandbox"], *EXTRAS["dev"]]) - locked == set()


def test_the_demo_installs_only_libraries_that_it_imports():
    plan = subprocess.check_output(["make", "--dry-run", "--always-make", "demo"], cwd=ROOT, text=True)
    sandbox = ROOT / "operator/modelpact/sandbox"
    run = [ROOT / "examples/demo.py", ROOT / "examples/worse-retrain/make_model.py", *sandbox.rglob("*.py")]
    libraries = {library for path in run for library in imported_libraries(path.read_bytes())}
    imported = names(name for library in libraries for name in DISTRIBUTIONS.get(library, ()))

    assert re.findall(r"pip install .* (\S+)", plan) == ["'.[demo]'"]
    assert names(EXTRAS["demo"]) <= imported
