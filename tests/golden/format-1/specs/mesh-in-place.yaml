apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: mesh-in-place, namespace: team}
spec:
  model: {uri: "s3://models/in-place/model.onnx"}
  modelMesh:
    runtime: {name: triton-2.x}
    storageKey: minio
    adopt: true
    tls: {caBundle: "-----BEGIN CERTIFICATE-----", secretRef: {name: client}, serverName: modelmesh.example.com}
