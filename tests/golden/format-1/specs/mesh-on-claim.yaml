apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: mesh-on-claim, namespace: team}
spec:
  model: {uri: "pvc://models/source/model.onnx"}
  modelMesh:
    staging: {uri: "pvc://models/stages"}
