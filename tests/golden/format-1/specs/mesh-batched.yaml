apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: mesh-batched, namespace: team}
spec:
  model: {uri: "pvc://models/source/", version: 2}
  batching: {maxBatchSize: 8, dynamic: {maxQueueDelay: 5ms}}
  modelMesh:
    runtime: {gpu: {}}
    staging: {uri: "pvc://models/stages"}
