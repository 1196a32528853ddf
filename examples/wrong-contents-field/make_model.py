"""Writes model/model.onnx: the reported BERT's inputs and output, on a far smaller graph."""

from pathlib import Path

import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
bert (int64[2, 4] attention_mask, int64[2, 4] "input.1") => (float[2, 4] "1643") {
    masked = Mul(attention_mask, "input.1")
    "1643" = Cast<to = 1>(masked)
}
"""

Path("model").mkdir(exist_ok=True)
onnx.save(onnx.parser.parse_model(GRAPH), "model/model.onnx")
