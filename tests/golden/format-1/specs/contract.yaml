apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: contract, namespace: team}
spec:
  model:
    uri: hf://team/encoder
    format: onnx
    name: Encoder_v2
    version: 3
    digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    secretRef: {name: hub}
    config: 'parameters { key: "note" value { string_value: "größe" } }'
  contract:
    inputs:
      - {name: ids, dtype: torch.long, shape: [batch, seq], values: {min: 0, max: 99}}
      - {name: mask, dtype: INT64, shape: [batch, seq], values: {role: Mask}}
      - {name: scale, dtype: float32, shape: [batch, 1], optional: true, values: {min: 0.5, max: 2.0}}
    outputs:
      - {name: scores, dtype: TYPE_FP32, shape: [batch, 2], labels: [negative, positive], values: {min: 0, max: 1}}
      - {name: hidden, dtype: FP16, shape: [batch, -1], optional: true}
      - {name: kept, dtype: INT64, shape: [batch, seq], values: {role: Mask}}
    dimensions:
      - {name: seq, min: 2, max: 128, multipleOf: 2}
    maxElements: 512
    encodings: [GrpcRaw, HttpBinary]
  batching:
    maxBatchSize: 8
    dynamic: {maxQueueDelay: 1500us, preferredBatchSizes: [4, 8]}
