apiVersion: v1
kind: ConfigMap
metadata:
  name: mesh-in-place-8ec15608
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-in-place
    modelpact.dev/revision: 8ec15608
  namespace: team
  annotations:
    modelpact.dev/checksum: ce490dac3b3a3bbf
data:
  record.json: '{"attempt":"c68002d6fb6cba99","edition":"592bc3c8d54a6786","format":1,"mesh":{"confirmed":0,"findings":[],"loadErrors":[],"swept":false},"name":"mesh-in-place","requested":1,"revision":"8ec15608","rolledOut":false,"served":0,"shape":"8ec15608","spec":{"model":{"config":"","uri":"s3://models/in-place/model.onnx","version":1},"modelMesh":{"adopt":true,"runtime":{"name":"triton-2.x"},"storageKey":"minio","tls":{"caBundle":"-----BEGIN
    CERTIFICATE-----","secretRef":{"name":"client"},"serverName":"modelmesh.example.com"}},"replicas":1,"routes":{},"suspend":false,"verification":{"deterministic":true,"interval":"10m","policy":"Enforce","requests":[],"samples":[],"synthetic":true,"timeout":"30s","waive":[]}},"state":"Undecided","template":{},"tolerated":[],"verifyAt":""}'
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: mesh-in-place
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-in-place
    modelpact.dev/revision: 8ec15608
  namespace: team
  annotations:
    serving.kserve.io/deploymentMode: ModelMesh
spec:
  predictor:
    model:
      modelFormat:
        name: onnx
      runtime: triton-2.x
      storageUri: s3://models/in-place/model.onnx
      storage:
        key: minio
