"""Files and archives to fetch, and ways to look at what came of them."""

import hashlib
import io
import random
import tarfile
import traceback
import zipfile

import numpy as np
import onnx

from modelpact.storage import digests

MODEL = {
    "config.json": b"{}",
    "1/weights.bin": random.Random(0).randbytes(300_000),
    "1/deep/a b+é%20.txt": b"odd name",
    "empty": b"",
}
WEIGHTS = MODEL["1/weights.bin"]


def onnx_model(factor=2, location=None):
    """A model with one weight. With `location`, that is kept in another file, which holds `onnx_weights`."""
    weight = onnx.numpy_helper.from_array(np.frombuffer(onnx_weights(factor), np.float32), "w")
    if location:
        onnx.external_data_helper.set_external_data(weight, location, 0, 16)
        weight.ClearField("raw_data")
    graph = onnx.helper.make_graph([], f"times-{factor}", [], [], [weight])
    return onnx.helper.make_model(graph).SerializeToString()


def onnx_weights(factor=2):
    return np.full(4, factor, np.float32).tobytes()


def sha256(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def digest(files):
    return digests.of_folder({name: hashlib.sha256(data).hexdigest() for name, data in files.items()})


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def read(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def link(target, kind=tarfile.SYMTYPE):
    return kind, target


def tar(members, compression=""):
    """Members are bytes or a (type, link target), by name: in a dictionary, or in pairs to repeat a name."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, member in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            if isinstance(member, bytes):
                info.size = len(member)
                archive.addfile(info, io.BytesIO(member))
            else:
                info.type, info.linkname = member
                archive.addfile(info)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(
                zipfile.ZipInfo(name) if isinstance(name, str) else name, data, zipfile.ZIP_DEFLATED
            )
    return buffer.getvalue()


def shown(failure):
    """All that a status or a log could show of a failure that pytest caught."""
    error = failure.value
    printed = traceback.format_exception(type(error), error, None)
    return "".join([error.violation.model_dump_json(), *printed])
