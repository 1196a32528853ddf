"""A TensorFlow SavedModel, or a frozen GraphDef."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from modelpact.api.deployment import Format, Spec
from modelpact.formats import wire
from modelpact.formats.base import Artifact, FormatSpec, MalformedFileError, ModelConfig, corrupt_error
from modelpact.formats.contents import read_head, reject_packed, reject_placeholder
from modelpact.formats.folders import files_under

_SAVED_MODEL = b"\x08\x01\x12"
_GRAPH = rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a"


def _matches_name(path: Path) -> bool:
    if path.name == "saved_model.pb" or path.suffix == ".graphdef":
        return True
    # Many things besides graphs are called .pb.
    return (
        path.suffix == ".pb"
        and not (path.parent / "saved_model.pb").exists()
        and _matches_content(read_head(path))
    )


def _matches_content(head: bytes) -> bool:
    return head.startswith(_SAVED_MODEL) or bool(re.match(_GRAPH, head))


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    saved = path.name == "saved_model.pb" or read_head(path).startswith(_SAVED_MODEL)
    with wire.open_message(path) as message:
        # Counting reads to the end, and so finds a file that is cut short.
        if not sum(1 for _ in message.messages(2 if saved else 1)):
            raise MalformedFileError("holds no TensorFlow graph")
    if not saved:
        return Artifact("a TensorFlow GraphDef", {"model.graphdef": path}, platform="tensorflow_graphdef")
    files = {"model.savedmodel/saved_model.pb": path}
    for part in ("variables", "assets", "assets.extra"):
        if (path.parent / part).is_dir():
            files |= {
                f"model.savedmodel/{part}/{name}": file
                for name, file in files_under(path.parent / part).items()
            }
    _check_variables(path)
    return Artifact("a TensorFlow SavedModel", files, stated_at_load=True, platform="tensorflow_savedmodel")


def _check_variables(path: Path) -> None:
    folder = path.parent / "variables"
    shards = sorted(folder.glob("variables.data-[0-9]*-of-[0-9]*"))
    index = folder / "variables.index"
    if not (shards or index.exists()):
        return
    total = shards[0].name.rpartition("-")[2] if shards else "1"
    if not index.is_file() or (total.isdecimal() and len(shards) < int(total)):
        raise corrupt_error(
            path, "lacks some of the files under variables/", "upload the whole SavedModel folder"
        )
    for file in (index, *shards):
        if file.stat().st_size:  # A shard may rightly be empty.
            reject_placeholder(file)
    reject_packed(index)  # A shard is bare numbers, which may start as any other file does.


def _variable_files(path: Path) -> Iterable[Path]:
    return path.parent.glob("variables/*") if path.name == "saved_model.pb" else ()


def _is_saved_model(config: ModelConfig, names: Collection[str]) -> bool:
    has_graph = any(name.endswith((".graphdef", ".pb")) for name in names)
    return not has_graph and config.platform != "tensorflow_graphdef"


SPEC = FormatSpec(
    format=Format.TENSORFLOW,
    suffixes=(".graphdef", ".pb"),
    name_test=_matches_name,
    matches_content=_matches_content,
    weights_only=(".h5", ".keras"),
    weight_files=_variable_files,
    padded_versions=True,  # As in TensorFlow Serving.
    read=_read,
    backend="tensorflow",
    is_native=True,
    platforms=("tensorflow_savedmodel", "tensorflow_graphdef"),
    default_files=("model.savedmodel", "model.graphdef"),
    adds_batcher=_is_saved_model,
)
