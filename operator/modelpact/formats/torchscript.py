"""TorchScript: a zip that holds the module's code as text. Its pickles are never loaded."""

import ast
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from modelpact.api.contract import Contract
from modelpact.api.deployment import Format, Spec
from modelpact.api.status import Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract import runtimes
from modelpact.contract.catalogue import ViolationError
from modelpact.formats.base import (
    CUDA_WHEELS,
    Artifact,
    FormatSpec,
    LocalFramework,
    ModelConfig,
    corrupt_error,
)
from modelpact.formats.compression import READ_ERRORS, ZIP_MAGIC
from modelpact.formats.contents import read_head
from modelpact.formats.triton import server_fed_inputs
from modelpact.zips import MAX_MODEL_INDEX, open_zip

MAX_CODE_BYTES = 16 * 1024 * 1024
MAX_HEADER_CHARACTERS = 32 * 1024
_EXPORT = "export the model with torch.jit.trace or torch.jit.script, and save it with torch.jit.save"


@dataclass(frozen=True)
class Forward:
    """The signature of a module's `forward` method."""

    # Each argument's type, by name and in order.
    arguments: dict[str, str]
    # How many tensors it returns, where its type tells.
    results: int | None

    @property
    def takes_dict(self) -> bool:
        return [kind[:5] for kind in self.arguments.values()] == ["Dict["]


def _matches_content(head: bytes) -> bool:
    # PyTorch pads each record with an extra field marked FB.
    name_end = 30 + int.from_bytes(head[26:28], "little")
    return head.startswith(ZIP_MAGIC) and (head[name_end : name_end + 2] == b"FB" or b"/data.pkl" in head)


def is_scripted(path: Path) -> bool:
    """Tell an export from the checkpoint that often lies beside it."""
    try:
        _read_archive(path)
    except ViolationError:
        return False
    return True


def calls_exp(path: Path) -> bool:
    """Whether a module's code calls `exp` itself, as a radial kernel does. True if it cannot all be read."""
    try:
        with path.open("rb") as packed, open_zip(packed, MAX_MODEL_INDEX) as archive:
            code = [info for info in archive.infolist() if info.filename.endswith(".py")]
            is_deflated = all(info.compress_type <= zipfile.ZIP_DEFLATED for info in code)
            if not is_deflated or sum(info.file_size for info in code) > MAX_CODE_BYTES:
                return True
            for info in code:
                with archive.open(info) as file:
                    if re.search(rb"torch\.exp_?\(", file.read(info.file_size)):
                        return True
    except READ_ERRORS:
        return True
    return False


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    version, forward = _read_archive(path)
    release = runtimes.release_of(spec)
    if version > (greatest := runtimes.torchscript_version(release)):
        reader = (
            f"the PyTorch in Triton {release} reads up to {greatest}" if release else "no runtime reads it"
        )
        raise codes.RUNTIME_TOO_OLD.error(
            f"{path.name} has TorchScript version {version}, but {reader}",
            expected=greatest if release else None,
            observed=version,
        )
    violations: list[Violation] = []
    if forward:
        _check_arguments(forward)
    if forward and spec.contract:
        violations += _check_inputs(spec.contract, forward, len(server_fed_inputs(config)))
        violations += _check_outputs(spec.contract, forward)
    call = f" with forward({', '.join(forward.arguments)})" if forward else ""
    return Artifact(
        f"a TorchScript module{call}",
        {"model.pt": path},
        violations=tuple(violation.replace(stage=Stage.ARTIFACT) for violation in violations),
    )


def _read_archive(path: Path) -> tuple[int, Forward | None]:
    """Return the archive's version, and `forward` if the code is laid out as PyTorch writes it."""
    head = read_head(path)
    if head.startswith(b"\x80"):
        raise corrupt_error(path, "is a pickle, as an old torch.save writes, not TorchScript", _EXPORT)
    if not head.startswith(ZIP_MAGIC):
        raise corrupt_error(path, "is not TorchScript, which is a zip archive")
    try:
        with path.open("rb") as packed, open_zip(packed, MAX_MODEL_INDEX) as archive:
            records = {info.filename.partition("/")[2]: info for info in archive.infolist()}

            def record(name: str, limit: int) -> bytes:
                # PyTorch writes no other compression, and zipfile bounds the memory of no other.
                if name not in records or records[name].compress_type > zipfile.ZIP_DEFLATED:
                    return b""
                with archive.open(records[name]) as file:
                    return file.read(limit)

            _check_kind(path, list(records))
            version = int(record(".data/version", 16) or record("version", 16))
            # The pickle opens by naming the module's class, in plain text.
            named = re.match(rb"\x80.c([\w.]+)\n(\w+)\n", record("data.pkl", 1024))
            if not named:
                return version, None
            code = record(f"code/{named[1].decode().replace('.', '/')}.py", MAX_CODE_BYTES)
            return version, _forward(code.decode(errors="replace"), named[2].decode())
    except READ_ERRORS:
        raise corrupt_error(
            path, "is cut short or damaged: it starts as a zip archive, but cannot be read as one"
        ) from None


def _check_kind(path: Path, records: list[str]) -> None:
    if "constants.pkl" in records or "model.json" in records:
        return
    if any(name in ("archive_format", "serialized_exported_program.json") for name in records):
        raise corrupt_error(path, "is a torch.export archive, not TorchScript", _EXPORT)
    if "data.pkl" in records:
        raise corrupt_error(
            path, "is a torch.save checkpoint, not TorchScript: it holds weights and no code", _EXPORT
        )
    raise corrupt_error(
        path,
        "is a zip archive, but holds no TorchScript module",
        "point spec.model.uri at the file that torch.jit.save wrote",
    )


def _forward(code: str, name: str) -> Forward | None:
    body = f"\n{code}".partition(f"\nclass {name}(")[2].partition("\nclass ")[0]
    header = body.partition("\n  def forward(")[2][:MAX_HEADER_CHARACTERS].partition(":\n")[0]
    try:
        function = ast.parse(f"def forward({header}: pass").body[0]
        if not isinstance(function, ast.FunctionDef):
            return None
        arguments = {
            argument.arg: ast.unparse(argument.annotation) if argument.annotation else "Tensor"
            for argument in function.args.args[1:]
        }
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    match function.returns:
        case ast.Name(id="Tensor"):
            return Forward(arguments, 1)
        case ast.Subscript(value=ast.Name(id="Tuple"), slice=items):
            return Forward(arguments, len(items.elts) if isinstance(items, ast.Tuple) else 1)
    return Forward(arguments, None)


def _check_arguments(forward: Forward) -> None:
    for name, kind in forward.arguments.items():
        if not (forward.takes_dict or kind.startswith(("Tensor", "List["))):
            raise codes.UNSUPPORTED_TENSOR.error(
                f"forward takes {name} as {kind}, but Triton passes only tensors, or one dict of them",
                tensor=name,
                observed=kind,
                fix="wrap the module so that forward takes only tensors, and export it again",
            )


def _check_inputs(contract: Contract, forward: Forward, fed: int) -> Iterator[Violation]:
    names, arguments = [tensor.name for tensor in contract.inputs], list(forward.arguments)
    if forward.takes_dict or not arguments:
        return
    takes = f"forward takes {len(arguments) - fed}: {', '.join(arguments)}"
    unknown = [name for name in names if name not in arguments]
    if len(names) + fed < len(arguments):
        absent = [name for name in arguments if name not in names]
        yield codes.INPUT_UNDECLARED.at(
            f"the contract has {_count(len(names), 'input')}, but {takes}",
            tensor=arguments[len(names)] if unknown else absent[0],
            field="spec.contract.inputs",
        )
    elif len(names) + fed > len(arguments):
        yield codes.INPUT_MISSING.at(
            f"the contract has {_count(len(names), 'input')}, but {takes}",
            tensor=(unknown or names)[-1],
            field="spec.contract.inputs",
            fix="list one input for each argument of forward",
        )
    elif unknown and any(
        name in arguments and arguments.index(name) != position
        for name, position in bound_positions(names).items()
    ):
        # One unknown name makes the backend ignore all names, and so swap the others without a word.
        yield codes.INPUT_MISSING.at(
            f"forward({', '.join(arguments)}) has no argument {unknown[0]}, so Triton would pass "
            f"the inputs "
            f"by position, as ({', '.join(names)})",
            tensor=unknown[0],
            field="spec.contract.inputs",
            fix="name every input after its argument",
        )


def _check_outputs(contract: Contract, forward: Forward) -> Iterator[Violation]:
    for name, position in bound_positions([tensor.name for tensor in contract.outputs]).items():
        if forward.results is not None and position >= forward.results:
            yield codes.OUTPUT_MISSING.at(
                f"the contract's {name} is result {position + 1}, but forward returns "
                f"{_count(forward.results, 'tensor')}",
                tensor=name,
                field="spec.contract.outputs",
            )


def bound_positions(names: Sequence[str]) -> dict[str, int]:
    """Bind names as the backend does: by NAME__INDEX if every name is like that, else by their order."""
    indices = {name: name.partition("__")[2] for name in names}
    if all(re.fullmatch("[0-9]+", index) for index in indices.values()):
        return {name: int(index) for name, index in indices.items()}
    return {name: position for position, name in enumerate(names)}


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


SPEC = FormatSpec(
    format=Format.TORCHSCRIPT,
    suffixes=(".pt", ".pth", ".pt2", ".ts", ".torchscript", ".jit"),
    matches_content=_matches_content,
    # Rust's bindings save weights as a module with no methods, and many Hugging Face models have such a copy.
    is_export=lambda path: path.suffix != ".ot" and is_scripted(path),
    uri_suffix=".pt",
    weights_only=(".safetensors", ".bin", ".ckpt"),
    is_zip=True,
    read=_read,
    explains=lambda head: head.lstrip().startswith(b"\x80"),  # PyTorch's older pickle.
    backend="pytorch",
    is_native=True,
    platforms=("pytorch_libtorch",),
    default_files=("model.pt",),
    mesh_alias="pytorch",
    runs_locally=True,
    # A torchvision from PyPI does not load beside this build, and image models of Hugging Face need one.
    local_framework=LocalFramework(
        "torch",
        conda=("pytorch-cpu=2.9", "torchvision=0.25"),
        preload=("libtorch_global_deps.so", "libtorch.so", "libshm.so"),
        provides=("torch==2.9.1", "torchvision==0.25.0"),
    ),
    gpu_framework=LocalFramework(
        "torch",
        pip=("torch==2.9.1", "torchvision==0.24.1", *CUDA_WHEELS, "numpy<2"),
        provides=("torch==2.9.1", "torchvision==0.24.1"),
    ),
)
