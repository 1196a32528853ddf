"""A model for Triton's Python backend. It is parsed, and never run."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from modelpact.api.deployment import Format, Spec
from modelpact.contract import runtimes
from modelpact.contract.releases import RELEASES
from modelpact.formats.base import Artifact, FormatSpec, ModelConfig, corrupt_error, layout_error
from modelpact.formats.contents import read_head, reject_other_type
from modelpact.formats.folders import files_under

MAX_SOURCE_BYTES = 1024 * 1024
CLASS = "TritonPythonModel"


def _matches_name(path: Path) -> bool:
    return path.name == "model.py" or (path.suffix == ".py" and defines_model(path))


def _matches_content(head: bytes) -> bool:
    return CLASS.encode() in head or b"triton_python_backend_utils" in head


def defines_model(path: Path) -> bool:
    """Tell a model from the training script that often lies beside another format's file."""
    with path.open("rb") as file:
        return CLASS.encode() in file.read(MAX_SOURCE_BYTES)


def _may_import_model(path: Path) -> bool:
    """Return whether a file that does not name the model's class may still come by it."""
    return path.stat().st_size > MAX_SOURCE_BYTES or bool(re.search(rb"import[\s\\]*\*", path.read_bytes()))


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    description = "a Python model"
    try:
        methods = _methods(path)
    except SyntaxError as error:
        problem = "a syntax error" + (f" on line {error.lineno}" if error.lineno else "") + f": {error.msg}"
        if b"\0" in read_head(path) or not _may_run_on_newer_python(spec, config):
            raise corrupt_error(path, f"has {problem}", "correct the syntax") from None
        reject_other_type(path, f"a model of the format {Format.PYTHON}")
        methods = None
        description += (
            f", left to the load since Triton's Python may be newer than ours, which finds {problem}"
        )
    if methods is not None and "execute" not in methods:
        raise layout_error(
            f"{CLASS} in {path.name} has no execute method", "add `def execute(self, requests)` to the class"
        )
    files = {"model.py": path}
    files |= {name: beside for name, beside in files_under(path.parent).items() if name != "model.py"}
    return Artifact(description, files, stated_at_load=methods is None or "auto_complete_config" in methods)


def _may_run_on_newer_python(spec: Spec, config: ModelConfig) -> bool:
    """Return whether Triton may accept syntax that this Python does not know."""
    release = runtimes.release_of(spec)
    if release is None or "EXECUTION_ENV_PATH" in config.parameters:
        return True
    return RELEASES[release].python > sys.version_info[:2]


def _methods(path: Path) -> set[str] | None:
    """Return the names that the model's class defines, or None where only running the file would tell."""
    if path.stat().st_size > MAX_SOURCE_BYTES:
        return None
    module = _parse(path)
    statements = list(_statements(module.body))
    classes = [node for node in statements if isinstance(node, ast.ClassDef) and node.name == CLASS]
    # An import, an assignment or a setattr may supply the class, or add to it.
    indirect = any(
        (isinstance(node, ast.alias) and (node.asname or node.name) in (CLASS, "*"))
        or (isinstance(node, ast.Name) and node.id == CLASS and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Constant) and node.value == CLASS)
        for node in ast.walk(module)
    )
    if not classes:
        if indirect:
            return None
        raise layout_error(
            f"{path.name} defines no class {CLASS}",
            f"name the model's class {CLASS}, or set spec.model.format if this is not a Python model",
        )
    bases = [base for cls in classes for base in cls.bases if getattr(base, "id", None) != "object"]
    if bases or any(cls.decorator_list for cls in classes):
        return None
    members = [node for cls in classes for node in _statements(cls.body)]
    names = {member.name for member in members if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef)}
    assigned = (node for member in members if isinstance(member, ast.Assign) for node in member.targets)
    names |= {node.id for node in assigned if isinstance(node, ast.Name)}
    attributes = (node for node in ast.walk(module) if isinstance(node, ast.Attribute))
    return names | {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}


def _parse(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (ValueError, RecursionError, MemoryError):
        raise corrupt_error(
            path, "is not Python source, or is nested too deeply", "upload the model's source"
        ) from None


def _statements(body: list[ast.stmt]) -> Iterator[ast.AST]:
    """Yield the statements of one scope, with those under if, try and with."""
    pending: list[ast.AST] = list(body)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            pending += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))


SPEC = FormatSpec(
    format=Format.PYTHON,
    name_test=_matches_name,
    matches_content=_matches_content,
    is_export=defines_model,
    may_load=_may_import_model,
    uri_suffix=".py",
    weights_only=(".pkl", ".joblib", ".gguf"),
    owns_folder=True,
    read=_read,
    explains=lambda head: b"\0" not in head,
    backend="python",
    is_native=True,
    default_files=("model.py",),
    runs_locally=True,
)
