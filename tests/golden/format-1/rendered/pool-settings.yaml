apiVersion: v1
kind: Pod
metadata:
  name: pool-settings-pool-0
  labels:
    team: search
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/pool: pool-settings
    modelpact.dev/revision: "88460651"
  namespace: team
  annotations:
    kubectl.kubernetes.io/default-container: triton
    modelpact.dev/triton-image: registry.example.com/tritonserver:24.10-py3
    modelpact.dev/max-connection-age: "2.5"
    modelpact.dev/agent-image: modelpact:golden
    example.com/owner: search
spec:
  containers:
  - name: triton
    image: registry.example.com/tritonserver:24.10-py3
    args:
    - /bin/sh
    - -c
    - |
      set -eu
      key=$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
      test -n "$key"
      printf %s "$key" >"$1.new"
      mv "$1.new" "$1"
      shift
      exec tritonserver "$@" \
        "--grpc-restricted-protocol=model-repository,shared-memory,trace,logging:key=$key" \
        "--http-restricted-api=model-repository,shared-memory,trace,logging:key=$key"
    - triton
    - /run/modelpact/key
    - --model-repository=/models
    - --model-control-mode=explicit
    - --exit-on-error=false
    - --exit-timeout-secs=30
    - --http-address=0.0.0.0
    - --http-port=8000
    - --grpc-address=0.0.0.0
    - --grpc-port=8001
    - --metrics-address=0.0.0.0
    - --metrics-port=8002
    - --grpc-max-connection-age=2500
    env:
    - name: HOME
      value: /tmp
    - name: TMPDIR
      value: /tmp
    - name: USER
      value: triton
    - name: OMP_NUM_THREADS
      value: "2"
    - name: LICENCE
      valueFrom:
        secretKeyRef:
          name: licence
          key: key
    ports:
    - name: http
      containerPort: 8000
    - name: grpc
      containerPort: 8001
    - name: metrics
      containerPort: 8002
    resources:
      requests:
        cpu: 500m
        memory: 2Gi
      limits:
        cpu: 2
        memory: 4Gi
        nvidia.com/mig-1g.10gb: 2
      claims:
      - name: shared
      - name: own
    startupProbe:
      httpGet:
        path: /v2/health/live
        port: 8000
      timeoutSeconds: 5
      periodSeconds: 1
      failureThreshold: 300
    livenessProbe:
      httpGet:
        path: /v2/health/live
        port: 8000
      timeoutSeconds: 5
      periodSeconds: 10
      failureThreshold: 6
    readinessProbe:
      httpGet:
        path: /ready
        port: 8090
      periodSeconds: 1
      timeoutSeconds: 5
      failureThreshold: 3
    lifecycle:
      preStop:
        sleep:
          seconds: 30
    volumeMounts:
    - name: models
      mountPath: /models
      readOnly: true
    - name: run
      mountPath: /run/modelpact
    - name: shm
      mountPath: /dev/shm
    - name: triton-tmp
      mountPath: /tmp
    - name: a
      mountPath: /data/vocabulary.txt
      subPath: vocabulary.txt
      readOnly: true
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop:
        - ALL
    terminationMessagePolicy: FallbackToLogsOnError
  - name: agent
    image: modelpact:golden
    args:
    - agent
    - --record=/etc/modelpact
    - --volume=/models
    - --key-file=/run/modelpact/key
    - --listen=0.0.0.0:8090
    - --triton-grpc=127.0.0.1:8001
    - --triton-http=127.0.0.1:8000
    - --pool={"image":"registry.example.com/tritonserver:24.10-py3","gpu":{"count":2,"resourceName":"nvidia.com/mig-1g.10gb","product":"NVIDIA-A100-SXM4-80GB","minMemory":"10Gi"},"pod":{"resourceClaims":[{"name":"shared","resourceClaimName":"one-gpu"},{"name":"own","resourceClaimTemplateName":"a-gpu"}]},"instances":2}
    - --secret=storage=/run/modelpact-secret-0
    - --secret=hub=/run/modelpact-secret-1
    - --claim=models=/run/modelpact-claim-0
    env:
    - name: POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    - name: HOME
      value: /tmp
    - name: TMPDIR
      value: /tmp
    - name: HTTPS_PROXY
      value: http://proxy.example.com:3128
    - name: AWS_REGION
      valueFrom:
        configMapKeyRef:
          name: cloud
          key: region
    ports:
    - name: agent
      containerPort: 8090
    resources:
      requests:
        cpu: 50m
        memory: 256Mi
      limits:
        memory: 1Gi
    livenessProbe:
      httpGet:
        path: /live
        port: 8090
      timeoutSeconds: 5
      periodSeconds: 10
      failureThreshold: 12
    volumeMounts:
    - name: record
      mountPath: /etc/modelpact
      readOnly: true
    - name: models
      mountPath: /models
    - name: run
      mountPath: /run/modelpact
      readOnly: true
    - name: agent-tmp
      mountPath: /tmp
    - name: modelpact-secret-0
      mountPath: /run/modelpact-secret-0
      readOnly: true
    - name: modelpact-secret-1
      mountPath: /run/modelpact-secret-1
      readOnly: true
    - name: modelpact-claim-0
      mountPath: /run/modelpact-claim-0
      readOnly: true
    - name: b
      mountPath: /certificates/ca.crt
      subPath: ca.crt
      readOnly: true
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop:
        - ALL
    terminationMessagePolicy: FallbackToLogsOnError
    lifecycle:
      preStop:
        sleep:
          seconds: 30
  volumes:
  - name: record
    projected:
      sources:
      - configMap:
          name: pool-settings-pool-0-0
          optional: true
      - configMap:
          name: pool-settings-pool-0-1
          optional: true
      - configMap:
          name: pool-settings-pool-0-2
          optional: true
      - configMap:
          name: pool-settings-pool-0-3
          optional: true
      - configMap:
          name: pool-settings-pool-0-4
          optional: true
      - configMap:
          name: pool-settings-pool-0-5
          optional: true
      - configMap:
          name: pool-settings-pool-0-6
          optional: true
      - configMap:
          name: pool-settings-pool-0-7
          optional: true
      - configMap:
          name: pool-settings-pool-0-8
          optional: true
      - configMap:
          name: pool-settings-pool-0-9
          optional: true
  - name: models
    emptyDir: {}
  - name: run
    emptyDir:
      medium: Memory
  - name: shm
    emptyDir:
      medium: Memory
      sizeLimit: 1Gi
  - name: triton-tmp
    emptyDir: {}
  - name: agent-tmp
    emptyDir: {}
  - name: modelpact-secret-0
    secret:
      secretName: storage
      optional: true
  - name: modelpact-secret-1
    secret:
      secretName: hub
      optional: true
  - name: modelpact-claim-0
    persistentVolumeClaim:
      claimName: models
      readOnly: true
  - name: a
    configMap:
      name: vocabulary
  - name: b
    secret:
      secretName: authority
  - name: c
    emptyDir: {}
  - name: d
    persistentVolumeClaim:
      claimName: cache
  - name: e
    ephemeral:
      volumeClaimTemplate:
        spec:
          accessModes:
          - ReadWriteOnce
          resources:
            requests:
              storage: 1Gi
  - name: f
    projected:
      sources:
      - serviceAccountToken:
          path: token
  - name: g
    csi:
      driver: csi.example.com
  - name: h
    image:
      reference: registry.example.com/data:1
  - name: i
    downwardAPI:
      items:
      - path: labels
        fieldRef:
          fieldPath: metadata.labels
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 65
  serviceAccountName: models
  imagePullSecrets:
  - name: registry
  nodeSelector:
    zone: east
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - key: disk
            operator: In
            values:
            - ssd
          - key: nvidia.com/gpu.product
            operator: In
            values:
            - NVIDIA-A100-SXM4-80GB
          - key: nvidia.com/gpu.memory
            operator: Gt
            values:
            - "10239"
  tolerations:
  - key: dedicated
    operator: Equal
    value: models
    effect: NoSchedule
  - key: nvidia.com/mig-1g.10gb
    operator: Exists
    effect: NoSchedule
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
  topologySpreadConstraints:
  - labelSelector:
      matchLabels:
        modelpact.dev/pool: pool-settings
    maxSkew: 1
    topologyKey: zone
    whenUnsatisfiable: ScheduleAnyway
  priorityClassName: high
  runtimeClassName: nvidia
  resourceClaims:
  - name: shared
    resourceClaimName: one-gpu
  - name: own
    resourceClaimTemplateName: a-gpu
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pool-settings.pool
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/pool: pool-settings
  namespace: team
spec:
  selector:
    matchLabels:
      modelpact.dev/pool: pool-settings
  maxUnavailable: 2
  unhealthyPodEvictionPolicy: AlwaysAllow
