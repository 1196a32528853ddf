apiVersion: v1
kind: ConfigMap
metadata:
  name: mesh-staged-2bb0e647
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-staged
    modelpact.dev/revision: 2bb0e647
  namespace: team
  annotations:
    modelpact.dev/checksum: d63d2e599242dc2a
data:
  record.json: '{"attempt":"c68002d6fb6cba99","edition":"592bc3c8d54a6786","format":1,"mesh":{"confirmed":0,"findings":[],"loadErrors":[],"swept":false},"name":"mesh-staged","requested":1,"revision":"2bb0e647","rolledOut":false,"served":0,"shape":"2bb0e647","spec":{"batching":{"dynamic":{"maxQueueDelay":"0s","preferredBatchSizes":[]},"maxBatchSize":8},"model":{"config":"","secretRef":{"name":"storage"},"uri":"s3://models/staged/model.onnx","version":1},"modelMesh":{"adopt":false,"runtime":{"capacity":"12Gi","gpu":{"count":2,"product":"Tesla-T4","resourceName":"nvidia.com/gpu.shared"},"image":"registry.example.com/tritonserver:24.10-py3","imagePullSecrets":[{"name":"registry"}],"nodeSelector":{"zone":"east"},"replicas":3,"resources":{"limits":{"memory":"16Gi"},"requests":{"cpu":1}},"tolerations":[{"key":"dedicated","operator":"Exists"}]},"staging":{"fsGroup":2000,"secretRef":{"name":"writer"},"serviceAccountName":"stager","storageKey":"minio","uri":"s3://stages/models/"}},"replicas":1,"routes":{},"suspend":false,"verification":{"deterministic":true,"interval":"10m","policy":"Enforce","requests":[],"samples":[],"synthetic":true,"timeout":"30s","waive":[]}},"state":"Undecided","template":{"metadata":{"labels":{"app.kubernetes.io/managed-by":"modelpact","modelpact.dev/model":"mesh-staged","modelpact.dev/revision":"2bb0e647"}},"spec":{"automountServiceAccountToken":false,"containers":[{"args":["stage","--record=/etc/modelpact","--volume=/models","--listen=0.0.0.0:8090"],"env":[{"name":"POD_NAME","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.name"}}},{"name":"HOME","value":"/tmp"},{"name":"TMPDIR","value":"/tmp"}],"envFrom":[{"secretRef":{"name":"storage"}},{"prefix":"STAGING_","secretRef":{"name":"writer"}}],"image":"modelpact:golden","livenessProbe":{"failureThreshold":12,"httpGet":{"path":"/live","port":8090},"periodSeconds":10,"timeoutSeconds":5},"name":"agent","ports":[{"containerPort":8090,"name":"agent"}],"resources":{"limits":{"memory":"2Gi"},"requests":{"cpu":"50m","memory":"128Mi"}},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/etc/modelpact","name":"record","readOnly":true},{"mountPath":"/models","name":"models"},{"mountPath":"/tmp","name":"agent-tmp"}]}],"enableServiceLinks":false,"restartPolicy":"OnFailure","securityContext":{"fsGroup":2000,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":1000,"runAsNonRoot":true,"runAsUser":1000,"seccompProfile":{"type":"RuntimeDefault"}},"serviceAccountName":"stager","terminationGracePeriodSeconds":5,"volumes":[{"configMap":{"name":"mesh-staged-2bb0e647"},"name":"record"},{"emptyDir":{},"name":"models"},{"emptyDir":{},"name":"agent-tmp"}]}},"tolerated":[],"verifyAt":""}'
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: mesh-staged-dae9f8d1
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-staged
  namespace: team
spec:
  multiModel: true
  supportedModelFormats:
  - name: onnx
    autoSelect: false
  - name: pytorch
    autoSelect: false
  - name: tensorrt
    autoSelect: false
  - name: tensorflow
    autoSelect: false
  - name: openvino
    autoSelect: false
  - name: paddle
    autoSelect: false
  - name: python
    autoSelect: false
  - name: triton
    autoSelect: false
  protocolVersions:
  - grpc-v2
  grpcEndpoint: port:8085
  grpcDataEndpoint: port:8001
  builtInAdapter:
    serverType: triton
    runtimeManagementPort: 8001
    memBufferBytes: 134217728
    modelLoadingTimeoutMillis: 600000
    env:
    - name: CONTAINER_MEM_REQ_BYTES
      value: "12884901888"
  containers:
  - name: triton
    image: registry.example.com/tritonserver:24.10-py3
    args:
    - /bin/sh
    - -c
    - mkdir -p /models/_triton_models && chmod 777 /models/_triton_models && exec tritonserver "$@"
    - triton
    - --model-repository=/models/_triton_models
    - --model-control-mode=explicit
    - --strict-readiness=false
    - --grpc-address=127.0.0.1
    - --http-address=127.0.0.1
    resources:
      requests:
        memory: 16Gi
        cpu: 1
      limits:
        memory: 16Gi
        nvidia.com/gpu.shared: 2
    livenessProbe:
      exec:
        command:
        - curl
        - --fail
        - --silent
        - --max-time
        - "9"
        - http://127.0.0.1:8000/v2/health/live
      initialDelaySeconds: 30
      periodSeconds: 30
      timeoutSeconds: 10
  replicas: 3
  imagePullSecrets:
  - name: registry
  nodeSelector:
    zone: east
    nvidia.com/gpu.product: Tesla-T4
  tolerations:
  - key: dedicated
    operator: Exists
  - key: nvidia.com/gpu.shared
    operator: Exists
    effect: NoSchedule
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
---
apiVersion: batch/v1
kind: Job
metadata:
  name: mesh-staged-67fcdfa7
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-staged
  namespace: team
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: modelpact
        modelpact.dev/model: mesh-staged
        modelpact.dev/revision: 2bb0e647
    spec:
      containers:
      - name: agent
        image: modelpact:golden
        args:
        - stage
        - --record=/etc/modelpact
        - --volume=/models
        - --listen=0.0.0.0:8090
        - --into=s3://stages/models/team/mesh-staged-
        - --errand=67fcdfa72896a5b6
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
        - name: agent-tmp
          mountPath: /tmp
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
        envFrom:
        - secretRef:
            name: storage
        - prefix: STAGING_
          secretRef:
            name: writer
      volumes:
      - name: record
        configMap:
          name: mesh-staged-2bb0e647
      - name: models
        emptyDir: {}
      - name: agent-tmp
        emptyDir: {}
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
      terminationGracePeriodSeconds: 5
      serviceAccountName: stager
      restartPolicy: OnFailure
