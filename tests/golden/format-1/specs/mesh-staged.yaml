apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: mesh-staged, namespace: team}
spec:
  model: {uri: "s3://models/staged/model.onnx", secretRef: {name: storage}}
  batching: {maxBatchSize: 8, dynamic: {}}
  modelMesh:
    runtime:
      image: registry.example.com/tritonserver:24.10-py3
      gpu: {count: 2, resourceName: nvidia.com/gpu.shared, product: Tesla-T4}
      resources:
        requests: {cpu: 1}
        limits: {memory: 16Gi}
      replicas: 3
      capacity: 12Gi
      nodeSelector: {zone: east}
      tolerations: [{key: dedicated, operator: Exists}]
      imagePullSecrets: [{name: registry}]
    staging:
      uri: s3://stages/models/
      storageKey: minio
      secretRef: {name: writer}
      serviceAccountName: stager
      fsGroup: 2000
