apiVersion: modelpact.dev/v1alpha1
kind: EndpointContract
metadata: {name: bert}
spec:
  endpoint:
    serviceRef: {name: onnxruntime-server, port: 8001}
    protocol: OnnxRuntimeServer
  contract:
    inputs:
      - {name: input_ids, dtype: INT64, shape: [1, 8]}
      - {name: attention_mask, dtype: INT64, shape: [1, 8]}
      - {name: token_type_ids, dtype: INT64, shape: [1, 8]}
    outputs:
      - {name: logits, dtype: FP32, shape: [1, 8]}
    encodings: [HttpJson]
