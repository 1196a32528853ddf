"""Files of the formats whose exporters are too heavy for a unit test, laid out as those write them."""

import json
import struct
import zipfile

import pytest

from modelpact.artifacts.inspection import inspect_model
from modelpact.contract.catalogue import ViolationError
from tests.models import resource


def inspect(root, **spec):
    return inspect_model(resource(**spec), root)


def refusal(root, **spec):
    with pytest.raises(ViolationError) as raised:
        inspect(root, **spec)
    return raised.value.violation


def found(inspection):
    return [
        (violation.code, violation.tensor)
        for finding in inspection.findings
        for violation in finding.violations
    ]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def varint(value):
    value &= 2**64 - 1
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, *parts):
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def torchscript(path, arguments=("x: Tensor",), returns="Tensor", version=3, code=True):
    header = ",\n    ".join(["self: __torch__.Net", *arguments])
    records = {"data.pkl": b"\x80\x02c__torch__\nNet\nq\x00)\x81.", "version": f"{version}\n"}
    if code:
        records["constants.pkl"] = b"\x80\x02)."
        records["code/__torch__.py"] = (
            "class Inner(Module):\n  def forward(self: __torch__.Inner) -> NoneType:\n    return None\n"
            f"class Net(Module):\n  training : bool\n  def forward({header}) -> {returns}:\n    return x\n"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in records.items():
            archive.writestr(zipfile.ZipInfo(f"net/{name}"), content, zipfile.ZIP_DEFLATED)
    return path


def paddle_parameters(path):
    description = field(1, 5) + field(2, 4) + field(2, 3)
    return write(path, struct.pack("<IQIi", 0, 0, 0, len(description)) + description + bytes(48))


def paddle_protobuf(path, stamp=2_006_002):
    def variable(name, dims, persistable=0):
        tensor = field(1, field(1, 5), *(field(2, size) for size in dims))
        return field(3, field(1, name), field(2, field(1, 7), field(3, tensor)), field(3, persistable))

    def op(kind, source, target):
        return field(
            4,
            field(1, field(1, "X"), field(2, source)),
            field(2, field(1, "Out"), field(2, target)),
            field(3, kind),
        )

    variables = variable("features", [-1, 4]), variable("scores", [-1, 3]), variable("w", [4, 3], 1)
    ops = op("feed", "feed", "features"), op("fetch", "scores", "fetch")
    paddle_parameters(path.with_suffix(".pdiparams"))
    return write(path, field(1, field(1, 0), field(2, -1), *variables, *ops) + field(4, field(1, stamp)))


def paddle_json(path, revision=4):
    def op(kind, name, shape):
        tensor = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, shape, "NCHW", [], 0]}
        return {"#": kind, "A": [{"AT": {"#": "0.a_str", "D": name}, "N": "name"}], "O": [{"TT": tensor}]}

    ops = [
        op("p", "w", [4, 3]),
        op("1.data", "features", [-1, 4]),
        op("1.matmul", "", [-1, 3]),
        op("1.fetch", "scores", [-1, 3]),
    ]
    program = {"regions": [{"blocks": [{"ops": ops}]}]}
    paddle_parameters(path.with_suffix(".pdiparams"))
    return write(path, json.dumps({"base_code": {"magic": "pir", "version": revision}, "program": program}))


def openvino(path):
    write(path.with_suffix(".bin"), bytes(48))
    return write(
        path,
        """<?xml version="1.0"?>
<net name="net" version="11"><layers>
  <layer id="0" name="in" type="Parameter"><data shape="?,4" element_type="f32"/>
    <output><port id="0" precision="FP32" names="features"><dim>-1</dim><dim>4</dim></port></output></layer>
  <layer id="1" name="w" type="Const"><data offset="0" size="48"/>
    <output><port id="0" precision="FP32"><dim>4</dim><dim>3</dim></port></output></layer>
  <layer id="2" name="product" type="MatMul">
    <output><port id="2" precision="FP32" names="7,scores"><dim>-1</dim><dim>3</dim></port></output></layer>
  <layer id="3" name="sink" type="Result"/>
</layers><edges><edge from-layer="2" from-port="2" to-layer="3" to-port="0"/></edges></net>
""",
    )


def saved_model(folder):
    write(folder / "variables/variables.index", b"index")
    write(folder / "variables/variables.data-00000-of-00001", b"data")
    return write(folder / "saved_model.pb", field(1, 1) + field(2, field(1, field(4, "serve"))))


def graphdef(path):
    return write(path, field(1, field(1, "features"), field(2, "Placeholder")))
