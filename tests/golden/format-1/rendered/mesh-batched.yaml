apiVersion: v1
kind: ConfigMap
metadata:
  name: mesh-batched-abbb45ae
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-batched
    modelpact.dev/revision: abbb45ae
  namespace: team
  annotations:
    modelpact.dev/checksum: fd22aeed396da3fd
data:
  record.json: '{"attempt":"c68002d6fb6cba99","edition":"592bc3c8d54a6786","format":1,"mesh":{"confirmed":0,"findings":[],"loadErrors":[],"swept":false},"name":"mesh-batched","requested":1,"revision":"abbb45ae","rolledOut":false,"served":0,"shape":"abbb45ae","spec":{"batching":{"dynamic":{"maxQueueDelay":"5ms","preferredBatchSizes":[]},"maxBatchSize":8},"model":{"config":"","uri":"pvc://models/source/","version":2},"modelMesh":{"adopt":false,"runtime":{"gpu":{"count":1,"resourceName":"nvidia.com/gpu"},"image":"tritonserver:golden"},"staging":{"uri":"pvc://models/stages"}},"replicas":1,"routes":{},"suspend":false,"verification":{"deterministic":true,"interval":"10m","policy":"Enforce","requests":[],"samples":[],"synthetic":true,"timeout":"30s","waive":[]}},"state":"Undecided","template":{"metadata":{"labels":{"app.kubernetes.io/managed-by":"modelpact","modelpact.dev/model":"mesh-batched","modelpact.dev/revision":"abbb45ae"}},"spec":{"automountServiceAccountToken":false,"containers":[{"args":["stage","--record=/etc/modelpact","--volume=/models","--listen=0.0.0.0:8090"],"env":[{"name":"POD_NAME","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.name"}}},{"name":"HOME","value":"/tmp"},{"name":"TMPDIR","value":"/tmp"},{"name":"MODELPACT_CLAIM_DIR","value":"/claim"},{"name":"MODELPACT_STAGING_DIR","value":"/staging"}],"image":"modelpact:golden","livenessProbe":{"failureThreshold":12,"httpGet":{"path":"/live","port":8090},"periodSeconds":10,"timeoutSeconds":5},"name":"agent","ports":[{"containerPort":8090,"name":"agent"}],"resources":{"limits":{"memory":"2Gi"},"requests":{"cpu":"50m","memory":"128Mi"}},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/etc/modelpact","name":"record","readOnly":true},{"mountPath":"/models","name":"models"},{"mountPath":"/tmp","name":"agent-tmp"},{"mountPath":"/claim","name":"claim","readOnly":true},{"mountPath":"/staging","name":"claim"}]}],"enableServiceLinks":false,"restartPolicy":"OnFailure","securityContext":{"runAsGroup":1000,"runAsNonRoot":true,"runAsUser":1000,"seccompProfile":{"type":"RuntimeDefault"}},"terminationGracePeriodSeconds":5,"volumes":[{"configMap":{"name":"mesh-batched-abbb45ae"},"name":"record"},{"emptyDir":{},"name":"models"},{"emptyDir":{},"name":"agent-tmp"},{"name":"claim","persistentVolumeClaim":{"claimName":"models"}}]}},"tolerated":[],"verifyAt":""}'
---
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: mesh-batched-8f09994e
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-batched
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
  containers:
  - name: triton
    image: tritonserver:golden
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
        memory: 8Gi
      limits:
        memory: 8Gi
        nvidia.com/gpu: 1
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
  tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
---
apiVersion: batch/v1
kind: Job
metadata:
  name: mesh-batched-6b7b341a
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-batched
  namespace: team
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: modelpact
        modelpact.dev/model: mesh-batched
        modelpact.dev/revision: abbb45ae
    spec:
      containers:
      - name: agent
        image: modelpact:golden
        args:
        - stage
        - --record=/etc/modelpact
        - --volume=/models
        - --listen=0.0.0.0:8090
        - --into=pvc://models/stages/team/mesh-batched-
        - --errand=6b7b341a8abaf964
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
        - name: MODELPACT_CLAIM_DIR
          value: /claim
        - name: MODELPACT_STAGING_DIR
          value: /staging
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
        - name: claim
          mountPath: /claim
          readOnly: true
        - name: claim
          mountPath: /staging
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
      volumes:
      - name: record
        configMap:
          name: mesh-batched-abbb45ae
      - name: models
        emptyDir: {}
      - name: agent-tmp
        emptyDir: {}
      - name: claim
        persistentVolumeClaim:
          claimName: models
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      restartPolicy: OnFailure
