"""Writes model/model.onnx, a healthy classifier."""

from pathlib import Path

import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
classifier (float[batch, 4] features) => (float[batch, 4] scores) {
    scores = Softmax<axis = 1>(features)
}
"""

Path("model").mkdir(exist_ok=True)
onnx.save(onnx.parser.parse_model(GRAPH), "model/model.onnx")
