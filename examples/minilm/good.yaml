apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: minilm}
spec:
  model:
    uri: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
  contract:
    inputs:
      - {name: input_ids, dtype: INT64, shape: [batch, seq], values: {min: 0, max: 30521}}
      - {name: attention_mask, dtype: INT64, shape: [batch, seq], values: {role: Mask}}
      - {name: token_type_ids, dtype: INT64, shape: [batch, seq], values: {min: 0, max: 1}}
    outputs:
      - {name: last_hidden_state, dtype: FP32, shape: [batch, seq, 384]}
    dimensions:
      - {name: seq, min: 1, max: 256}
  batching:
    maxBatchSize: 8
    dynamic: {maxQueueDelay: 5ms}
