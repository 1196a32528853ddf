apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: detector}
spec:
  model: {uri: "s3://models/padded.pt"}
  contract:
    inputs:
      - {name: INPUT__0, dtype: UINT8, shape: [batch, 3, 512, 512]}
    outputs:
      - {name: boxes__0, dtype: FP32, shape: [batch, 5, 4]}
      - {name: labels__1, dtype: INT64, shape: [batch, 5]}
      - {name: scores__2, dtype: FP32, shape: [batch, 5]}
  batching:
    maxBatchSize: 4
    dynamic: {maxQueueDelay: 20ms}
