"""A TensorFlow SavedModel, or a frozen GraphDef."""

import re
from pathlib import Path

from modelpact.api.deployment import Spec
from modelpact.artifacts.formats import wire
from modelpact.artifacts.formats.artifact import Artifact, Source, corrupt, head_of, reject_placeholder
from modelpact.artifacts.formats.contents import reject_packed
from modelpact.artifacts.formats.tree import files_under

_SAVED_MODEL = b"\x08\x01\x12"
_GRAPH = rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a"


def claims(path: Path) -> bool:
    if path.name == "saved_model.pb" or path.suffix == ".graphdef":
        return True
    # Many things besides graphs are called .pb.
    return path.suffix == ".pb" and not (path.parent / "saved_model.pb").exists() and resembles(head_of(path))


def resembles(head: bytes) -> bool:
    return head.startswith(_SAVED_MODEL) or bool(re.match(_GRAPH, head))


def read(path: Path, spec: Spec) -> Artifact:
    saved = path.name == "saved_model.pb" or head_of(path).startswith(_SAVED_MODEL)
    try:
        with wire.opened(path) as message:
            if not sum(1 for _ in message.messages(2 if saved else 1)):
                raise wire.Malformed("holds no TensorFlow graph")
    except wire.Malformed as error:
        raise corrupt(path, str(error)) from None
    if not saved:
        return Artifact("a TensorFlow GraphDef", {"model.graphdef": path}, platform="tensorflow_graphdef")
    files: dict[str, Source] = {"model.savedmodel/saved_model.pb": path}
    for part in ("variables", "assets", "assets.extra"):
        if (path.parent / part).is_dir():
            files |= {
                f"model.savedmodel/{part}/{name}": each
                for name, each in files_under(path.parent / part).items()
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
        raise corrupt(path, "lacks some of the files under variables/", "upload the whole SavedModel folder")
    for file in (index, *shards):
        if file.stat().st_size:  # A shard may rightly be empty.
            reject_placeholder(file)
    reject_packed(index)  # A shard is bare numbers, which may start as any other file does.
