apiVersion: v1
kind: Pod
metadata:
  name: pool-minimal-pool-0
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/pool: pool-minimal
    modelpact.dev/revision: e10808d4
  namespace: team
  annotations:
    kubectl.kubernetes.io/default-container: triton
    modelpact.dev/triton-image: tritonserver:golden
    modelpact.dev/max-connection-age: "15"
    modelpact.dev/agent-image: modelpact:golden
spec:
  containers:
  - name: triton
    image: tritonserver:golden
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
    - --grpc-max-connection-age=15000
    env:
    - name: HOME
      value: /tmp
    - name: TMPDIR
      value: /tmp
    - name: USER
      value: triton
    - name: NVIDIA_VISIBLE_DEVICES
      value: void
    ports:
    - name: http
      containerPort: 8000
    - name: grpc
      containerPort: 8001
    - name: metrics
      containerPort: 8002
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
          seconds: 60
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
    - --pool={"image":"tritonserver:golden"}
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
    ports:
    - name: agent
      containerPort: 8090
    resources:
      requests:
        cpu: 50m
        memory: 128Mi
      limits:
        memory: 2Gi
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
          seconds: 60
  volumes:
  - name: record
    projected:
      sources:
      - configMap:
          name: pool-minimal-pool-0-0
          optional: true
      - configMap:
          name: pool-minimal-pool-0-1
          optional: true
      - configMap:
          name: pool-minimal-pool-0-2
          optional: true
      - configMap:
          name: pool-minimal-pool-0-3
          optional: true
      - configMap:
          name: pool-minimal-pool-0-4
          optional: true
      - configMap:
          name: pool-minimal-pool-0-5
          optional: true
      - configMap:
          name: pool-minimal-pool-0-6
          optional: true
      - configMap:
          name: pool-minimal-pool-0-7
          optional: true
      - configMap:
          name: pool-minimal-pool-0-8
          optional: true
      - configMap:
          name: pool-minimal-pool-0-9
          optional: true
  - name: models
    emptyDir: {}
  - name: run
    emptyDir:
      medium: Memory
  - name: shm
    emptyDir:
      medium: Memory
  - name: triton-tmp
    emptyDir: {}
  - name: agent-tmp
    emptyDir: {}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 95
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pool-minimal.pool
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/pool: pool-minimal
  namespace: team
spec:
  selector:
    matchLabels:
      modelpact.dev/pool: pool-minimal
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
