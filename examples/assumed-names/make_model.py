"""Writes model/model.onnx: a BERT's three inputs, under their usual names, on a tiny graph."""

from pathlib import Path

import onnx

GRAPH = """
<ir_version: 8, opset_import: ["": 13]>
bert (int64[1, 8] input_ids, int64[1, 8] attention_mask, int64[1, 8] token_type_ids) => (float[1, 8] logits) {
    masked = Mul(input_ids, attention_mask)
    typed = Add(masked, token_type_ids)
    logits = Cast<to = 1>(typed)
}
"""

Path("model").mkdir(exist_ok=True)
onnx.save(onnx.parser.parse_model(GRAPH), "model/model.onnx")
