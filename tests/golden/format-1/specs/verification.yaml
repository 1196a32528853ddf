apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: verification, namespace: team, annotations: {modelpact.dev/verify-at: monday}}
spec:
  model: {uri: "pvc://models/scale/model.py"}
  contract:
    inputs: [{name: x, dtype: FP32, shape: [batch, 2]}]
    outputs: [{name: z, dtype: FP32, shape: [batch, 2]}]
  batching: {maxBatchSize: 4, dynamic: {}}
  verification:
    policy: Warn
    interval: 1h
    timeout: 5s
    deterministic: false
    synthetic: false
    tolerance: {absolute: 0.001, relative: 1}
    latency: {p95: 50ms}
    samples:
      - name: listed
        inputs: [{name: x, data: [[1, 2.5]]}]
        outputs: [{name: z, data: [[2, 5]]}]
      - name: encoded
        inputs: [{name: x, base64: AACAPwAAgD8=, shape: [1, 2]}]
        outputs: [{name: z, base64: AAAAQAAAAEA=, shape: [1, 2]}]
      - name: rows
        inputs: [{name: x, files: [x.bin]}]
        outputs: [{name: z, files: [z.bin]}]
      - {name: beside, file: sample.npz}
      - {name: mounted, configMapRef: {name: samples, key: ones.npz}}
    requests:
      - name: web
        encoding: HttpJson
        body: '{"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}'
    waive:
      - {code: NonFiniteOutput, tensor: z, reason: The client drops them.}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: samples, namespace: team}
binaryData:
  ones.npz: UEsDBC0AAAAIAAAAIQBXsnwR//////////8FABQAeC5ucHkBABAAiAAAAAAAAABMAAAAAAAAAJvsF+obEMnIUMZQrZ6SWpxcpG6loG6TZqKuo6Cell9UUpSYF59flJIKEndLzClOBYoXZyQWpAL5GoY6CkaaOgq1CmQDLgaGBnsQBgBQSwECLQMtAAAACAAAACEAV7J8EUwAAACIAAAABQAAAAAAAAAAAAAAgAEAAAAAeC5ucHlQSwUGAAAAAAEAAQAzAAAAgwAAAAAA
