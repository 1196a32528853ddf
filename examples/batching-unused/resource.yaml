apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: classifier}
spec:
  model: {uri: "s3://models/classifier/"}
  batching:
    maxBatchSize: 8
    dynamic: {maxQueueDelay: 20ms}
  verification:
    interval: 2s  # So that the example need not wait ten minutes.
