apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: sequences, namespace: team}
spec:
  model: {uri: "oci://registry.example.com/models/decoder:1", format: torchscript, config: "sequence_batching {}"}
  triton:
    gpu: {}
    autoscaling: {maxReplicas: 3}
    disruptionBudget: {enabled: false}
