apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: pod-settings, namespace: team}
spec:
  model: {uri: "gs://models/ranker/model.plan"}
  replicas: 2
  suspend: true
  routes:
    http:
      parentRefs: [{name: public, namespace: gateways, sectionName: https}]
      hostnames: [models.example.com]
    grpc:
      parentRefs: [{name: public, namespace: gateways, sectionName: grpc}]
      hostnames: [ranker.example.com]
  triton:
    autoscaling:
      minReplicas: 2
      maxReplicas: 6
      queueTime: 50ms
      keda: {prometheusUrl: "http://prometheus.monitoring:9090", authenticationRef: {name: prometheus}, authModes: basic}
    image: registry.example.com/tritonserver:24.10-py3
    gpu: {count: 2, resourceName: nvidia.com/mig-1g.10gb, product: NVIDIA-A100-SXM4-80GB, minMemory: 10Gi}
    resources:
      requests: {cpu: 500m, memory: 2Gi}
      limits: {cpu: 2, memory: 4Gi}
    instances: 2
    updateStrategy: Replace
    disruptionBudget: {enabled: true, maxUnavailable: 2, patience: 5m}
    pod:
      labels: {team: search}
      annotations: {example.com/owner: search}
      nodeSelector: {zone: east}
      tolerations: [{key: dedicated, operator: Equal, value: models, effect: NoSchedule}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [ssd]}]}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
      priorityClassName: high
      runtimeClassName: nvidia
      resourceClaims:
        - {name: shared, resourceClaimName: one-gpu}
        - {name: own, resourceClaimTemplateName: a-gpu}
      serviceAccountName: models
      imagePullSecrets: [{name: registry}]
      fsGroup: 2000
      env:
        - {name: OMP_NUM_THREADS, value: "2"}
        - {name: LICENCE, valueFrom: {secretKeyRef: {name: licence, key: key}}}
      volumes:
        - {name: a, configMap: {name: vocabulary}}
        - {name: b, secret: {secretName: authority}}
        - {name: c, emptyDir: {}}
        - {name: d, persistentVolumeClaim: {claimName: cache}}
        - name: e
          ephemeral:
            volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
        - {name: f, projected: {sources: [{serviceAccountToken: {path: token}}]}}
        - {name: g, csi: {driver: csi.example.com}}
        - {name: h, image: {reference: "registry.example.com/data:1"}}
        - {name: i, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
      volumeMounts: [{name: a, mountPath: /data/vocabulary.txt, subPath: vocabulary.txt, readOnly: true}]
      sharedMemory: 1Gi
      agent:
        env:
          - {name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}
          - {name: AWS_REGION, valueFrom: {configMapKeyRef: {name: cloud, key: region}}}
        volumeMounts: [{name: b, mountPath: /certificates/ca.crt, subPath: ca.crt, readOnly: true}]
        resources:
          requests: {memory: 256Mi}
          limits: {memory: 1Gi}
