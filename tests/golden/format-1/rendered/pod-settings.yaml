apiVersion: v1
kind: ConfigMap
metadata:
  name: pod-settings-dd7b9b89
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: pod-settings
    modelpact.dev/revision: dd7b9b89
  namespace: team
  annotations:
    modelpact.dev/checksum: 001d88e628b59d03
data:
  record.json: '{"attempt":"c68002d6fb6cba99","edition":"592bc3c8d54a6786","format":1,"name":"pod-settings","requested":1,"revision":"dd7b9b89","rolledOut":false,"served":0,"shape":"dd7b9b89","spec":{"model":{"config":"","uri":"gs://models/ranker/model.plan","version":1},"replicas":1,"routes":{},"suspend":false,"triton":{"disruptionBudget":{"enabled":true,"maxUnavailable":1,"patience":"10m"},"gpu":{"count":2,"minMemory":"10Gi","product":"NVIDIA-A100-SXM4-80GB","resourceName":"nvidia.com/mig-1g.10gb"},"image":"registry.example.com/tritonserver:24.10-py3","instances":2,"pod":{"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[{"key":"disk","operator":"In","values":["ssd"]}]}]}}},"agent":{"env":[{"name":"HTTPS_PROXY","value":"http://proxy.example.com:3128"},{"name":"AWS_REGION","valueFrom":{"configMapKeyRef":{"key":"region","name":"cloud"}}}],"resources":{"limits":{"memory":"1Gi"},"requests":{"memory":"256Mi"}},"volumeMounts":[{"mountPath":"/certificates/ca.crt","name":"b","readOnly":true,"subPath":"ca.crt"}]},"annotations":{"example.com/owner":"search"},"env":[{"name":"OMP_NUM_THREADS","value":"2"},{"name":"LICENCE","valueFrom":{"secretKeyRef":{"key":"key","name":"licence"}}}],"fsGroup":2000,"imagePullSecrets":[{"name":"registry"}],"labels":{"team":"search"},"nodeSelector":{"zone":"east"},"priorityClassName":"high","resourceClaims":[{"name":"shared","resourceClaimName":"one-gpu"},{"name":"own","resourceClaimTemplateName":"a-gpu"}],"runtimeClassName":"nvidia","serviceAccountName":"models","sharedMemory":"1Gi","tolerations":[{"effect":"NoSchedule","key":"dedicated","operator":"Equal","value":"models"}],"topologySpreadConstraints":[{"maxSkew":1,"topologyKey":"zone","whenUnsatisfiable":"ScheduleAnyway"}],"volumeMounts":[{"mountPath":"/data/vocabulary.txt","name":"a","readOnly":true,"subPath":"vocabulary.txt"}],"volumes":[{"configMap":{"name":"vocabulary"},"name":"a"},{"name":"b","secret":{"secretName":"authority"}},{"emptyDir":{},"name":"c"},{"name":"d","persistentVolumeClaim":{"claimName":"cache"}},{"ephemeral":{"volumeClaimTemplate":{"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}},"name":"e"},{"name":"f","projected":{"sources":[{"serviceAccountToken":{"path":"token"}}]}},{"csi":{"driver":"csi.example.com"},"name":"g"},{"image":{"reference":"registry.example.com/data:1"},"name":"h"},{"downwardAPI":{"items":[{"fieldRef":{"fieldPath":"metadata.labels"},"path":"labels"}]},"name":"i"}]},"resources":{"limits":{"cpu":2,"memory":"4Gi"},"requests":{"cpu":"500m","memory":"2Gi"}},"updateStrategy":"Surge"},"verification":{"deterministic":true,"interval":"10m","policy":"Enforce","requests":[],"samples":[],"synthetic":true,"timeout":"30s","waive":[]}},"state":"Undecided","template":{"metadata":{"annotations":{"example.com/owner":"search","kubectl.kubernetes.io/default-container":"triton"},"labels":{"app.kubernetes.io/managed-by":"modelpact","modelpact.dev/model":"pod-settings","modelpact.dev/revision":"dd7b9b89","team":"search"}},"spec":{"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[{"key":"disk","operator":"In","values":["ssd"]},{"key":"nvidia.com/gpu.product","operator":"In","values":["NVIDIA-A100-SXM4-80GB"]},{"key":"nvidia.com/gpu.memory","operator":"Gt","values":["10239"]}]}]}}},"automountServiceAccountToken":false,"containers":[{"args":["/bin/sh","-c","set
    -eu\nkey=$$(od -An -N24 -tx1 /dev/urandom | tr -d '' \\n'')\ntest -n \"$key\"\nprintf %s \"$key\" >\"$1.new\"\nmv
    \"$1.new\" \"$1\"\nshift\nexec tritonserver \"$@\" \\\n  \"--grpc-restricted-protocol=model-repository,shared-memory,trace,logging:key=$key\"
    \\\n  \"--http-restricted-api=model-repository,shared-memory,trace,logging:key=$key\"\n","triton","/run/modelpact/key","--model-repository=/models","--model-control-mode=explicit","--exit-on-error=false","--exit-timeout-secs=30","--http-address=0.0.0.0","--http-port=8000","--grpc-address=0.0.0.0","--grpc-port=8001","--metrics-address=0.0.0.0","--metrics-port=8002","--grpc-max-connection-age=3000"],"env":[{"name":"HOME","value":"/tmp"},{"name":"TMPDIR","value":"/tmp"},{"name":"USER","value":"triton"},{"name":"OMP_NUM_THREADS","value":"2"},{"name":"LICENCE","valueFrom":{"secretKeyRef":{"key":"key","name":"licence"}}}],"image":"registry.example.com/tritonserver:24.10-py3","lifecycle":{"preStop":{"sleep":{"seconds":5}}},"livenessProbe":{"failureThreshold":6,"httpGet":{"path":"/v2/health/live","port":8000},"periodSeconds":10,"timeoutSeconds":5},"name":"triton","ports":[{"containerPort":8000,"name":"http"},{"containerPort":8001,"name":"grpc"},{"containerPort":8002,"name":"metrics"}],"readinessProbe":{"failureThreshold":3,"httpGet":{"path":"/ready","port":8090},"periodSeconds":1,"timeoutSeconds":5},"resources":{"claims":[{"name":"shared"},{"name":"own"}],"limits":{"cpu":2,"memory":"4Gi","nvidia.com/mig-1g.10gb":2},"requests":{"cpu":"500m","memory":"2Gi"}},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"startupProbe":{"failureThreshold":300,"httpGet":{"path":"/v2/health/live","port":8000},"periodSeconds":1,"timeoutSeconds":5},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/models","name":"models","readOnly":true},{"mountPath":"/run/modelpact","name":"run"},{"mountPath":"/dev/shm","name":"shm"},{"mountPath":"/tmp","name":"triton-tmp"},{"mountPath":"/data/vocabulary.txt","name":"a","readOnly":true,"subPath":"vocabulary.txt"}]},{"args":["agent","--record=/etc/modelpact","--volume=/models","--key-file=/run/modelpact/key","--listen=0.0.0.0:8090","--triton-grpc=127.0.0.1:8001","--triton-http=127.0.0.1:8000"],"env":[{"name":"POD_NAME","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.name"}}},{"name":"HOME","value":"/tmp"},{"name":"TMPDIR","value":"/tmp"},{"name":"HTTPS_PROXY","value":"http://proxy.example.com:3128"},{"name":"AWS_REGION","valueFrom":{"configMapKeyRef":{"key":"region","name":"cloud"}}}],"image":"modelpact:golden","livenessProbe":{"failureThreshold":12,"httpGet":{"path":"/live","port":8090},"periodSeconds":10,"timeoutSeconds":5},"name":"agent","ports":[{"containerPort":8090,"name":"agent"}],"resources":{"limits":{"memory":"1Gi"},"requests":{"cpu":"50m","memory":"256Mi"}},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/etc/modelpact","name":"record","readOnly":true},{"mountPath":"/models","name":"models"},{"mountPath":"/run/modelpact","name":"run","readOnly":true},{"mountPath":"/tmp","name":"agent-tmp"},{"mountPath":"/certificates/ca.crt","name":"b","readOnly":true,"subPath":"ca.crt"}]}],"enableServiceLinks":false,"imagePullSecrets":[{"name":"registry"}],"nodeSelector":{"zone":"east"},"priorityClassName":"high","resourceClaims":[{"name":"shared","resourceClaimName":"one-gpu"},{"name":"own","resourceClaimTemplateName":"a-gpu"}],"runtimeClassName":"nvidia","securityContext":{"fsGroup":2000,"fsGroupChangePolicy":"OnRootMismatch","runAsGroup":1000,"runAsNonRoot":true,"runAsUser":1000,"seccompProfile":{"type":"RuntimeDefault"}},"serviceAccountName":"models","terminationGracePeriodSeconds":40,"tolerations":[{"effect":"NoSchedule","key":"dedicated","operator":"Equal","value":"models"},{"effect":"NoSchedule","key":"nvidia.com/mig-1g.10gb","operator":"Exists"},{"effect":"NoSchedule","key":"nvidia.com/gpu","operator":"Exists"}],"topologySpreadConstraints":[{"labelSelector":{"matchLabels":{"modelpact.dev/model":"pod-settings"}},"maxSkew":1,"topologyKey":"zone","whenUnsatisfiable":"ScheduleAnyway"}],"volumes":[{"configMap":{"name":"pod-settings-dd7b9b89"},"name":"record"},{"emptyDir":{},"name":"models"},{"emptyDir":{"medium":"Memory"},"name":"run"},{"emptyDir":{"medium":"Memory","sizeLimit":"1Gi"},"name":"shm"},{"emptyDir":{},"name":"triton-tmp"},{"emptyDir":{},"name":"agent-tmp"},{"configMap":{"name":"vocabulary"},"name":"a"},{"name":"b","secret":{"secretName":"authority"}},{"emptyDir":{},"name":"c"},{"name":"d","persistentVolumeClaim":{"claimName":"cache"}},{"ephemeral":{"volumeClaimTemplate":{"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}},"name":"e"},{"name":"f","projected":{"sources":[{"serviceAccountToken":{"path":"token"}}]}},{"csi":{"driver":"csi.example.com"},"name":"g"},{"image":{"reference":"registry.example.com/data:1"},"name":"h"},{"downwardAPI":{"items":[{"fieldRef":{"fieldPath":"metadata.labels"},"path":"labels"}]},"name":"i"}]}},"tolerated":[],"verifyAt":""}'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pod-settings
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: pod-settings
  namespace: team
spec:
  replicas: 2
  selector:
    matchLabels:
      modelpact.dev/model: pod-settings
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0
  progressDeadlineSeconds: 2147483647
  revisionHistoryLimit: 2
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: triton
        example.com/owner: search
      labels:
        team: search
        app.kubernetes.io/managed-by: modelpact
        modelpact.dev/model: pod-settings
        modelpact.dev/revision: dd7b9b89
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
        - --grpc-max-connection-age=3000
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
              seconds: 5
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
      volumes:
      - name: record
        configMap:
          name: pod-settings-dd7b9b89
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
      terminationGracePeriodSeconds: 40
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
            modelpact.dev/model: pod-settings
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
apiVersion: v1
kind: Service
metadata:
  name: pod-settings
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: pod-settings
  namespace: team
spec:
  type: ClusterIP
  selector:
    modelpact.dev/model: pod-settings
  ports:
  - name: http
    port: 8000
    targetPort: 8000
    protocol: TCP
    appProtocol: http
  - name: grpc
    port: 8001
    targetPort: 8001
    protocol: TCP
    appProtocol: kubernetes.io/h2c
---
apiVersion: v1
kind: Service
metadata:
  name: pod-settings-headless
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: pod-settings
  namespace: team
spec:
  type: ClusterIP
  selector:
    modelpact.dev/model: pod-settings
  ports:
  - name: http
    port: 8000
    targetPort: 8000
    protocol: TCP
    appProtocol: http
  - name: grpc
    port: 8001
    targetPort: 8001
    protocol: TCP
    appProtocol: kubernetes.io/h2c
  clusterIP: None
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: pod-settings
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: pod-settings
  namespace: team
spec:
  parentRefs:
  - name: public
    namespace: gateways
    sectionName: https
  hostnames:
  - models.example.com
  rules:
  - matches:
    - path:
        type: PathPrefix
        value: /v2/models/pod-settings
    - path:
        type: PathPrefix
        value: /v2/health
    - path:
        type: Exact
        value: /v2
    backendRefs:
    - name: pod-settings
      port: 8000
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: pod-settings
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: pod-settings
  namespace: team
spec:
  parentRefs:
  - name: public
    namespace: gateways
    sectionName: grpc
  hostnames:
  - ranker.example.com
  rules:
  - matches:
    - method:
        type: Exact
        service: inference.GRPCInferenceService
    backendRefs:
    - name: pod-settings
      port: 8001
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pod-settings
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: pod-settings
  namespace: team
spec:
  selector:
    matchLabels:
      modelpact.dev/model: pod-settings
  maxUnavailable: 2
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: pod-settings
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: pod-settings
  namespace: team
spec:
  scaleTargetRef:
    apiVersion: modelpact.dev/v1alpha1
    kind: ModelDeployment
    name: pod-settings
  minReplicaCount: 2
  maxReplicaCount: 6
  triggers:
  - type: prometheus
    metricType: Value
    metadata:
      serverAddress: http://prometheus.monitoring:9090
      query: sum(rate(nv_inference_queue_duration_us{namespace="team",modelpact_dev_model="pod-settings"}[1m]))
        / clamp_min(sum(rate(nv_inference_request_success{namespace="team",modelpact_dev_model="pod-settings"}[1m])),
        0.001)
      threshold: "50000"
      ignoreNullValues: "false"
      authModes: basic
    authenticationRef:
      name: prometheus
