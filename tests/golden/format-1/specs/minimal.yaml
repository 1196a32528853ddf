apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: minimal, namespace: team}
spec:
  model: {uri: "s3://models/minimal/model.onnx"}
