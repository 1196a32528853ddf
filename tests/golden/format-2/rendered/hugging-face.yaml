apiVersion: v1
kind: ConfigMap
metadata:
  name: hugging-face-a10182f9
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: hugging-face
    modelpact.dev/revision: a10182f9
  namespace: team
  annotations:
    modelpact.dev/checksum: 06341bc057aa91b8
data:
  record.json: '{"attempt":"c68002d6fb6cba99","edition":"592bc3c8d54a6786","format":2,"name":"hugging-face","requested":1,"revision":"a10182f9","rolledOut":false,"served":0,"shape":"a10182f9","spec":{"model":{"config":"","format":"huggingface","task":"text-ranking","trustRemoteCode":true,"uri":"hf://acme/ranker"},"replicas":1,"routes":{},"suspend":false,"triton":{"disruptionBudget":{"enabled":true,"maxUnavailable":1,"patience":"10m"},"image":"tritonserver:golden","instances":1,"pod":{"agent":{"env":[],"resources":{"limits":{},"requests":{}},"volumeMounts":[]},"annotations":{},"env":[],"imagePullSecrets":[],"labels":{},"nodeSelector":{},"resourceClaims":[],"tolerations":[],"topologySpreadConstraints":[],"volumeMounts":[],"volumes":[]},"resources":{"limits":{},"requests":{}},"updateStrategy":"Surge"},"verification":{"deterministic":true,"interval":"10m","policy":"Enforce","requests":[],"samples":[],"synthetic":true,"timeout":"30s","waive":[]}},"state":"Undecided","template":{"metadata":{"annotations":{"kubectl.kubernetes.io/default-container":"triton","traffic.sidecar.istio.io/excludeInboundPorts":"8090"},"labels":{"app.kubernetes.io/managed-by":"modelpact","modelpact.dev/model":"hugging-face","modelpact.dev/revision":"a10182f9"}},"spec":{"automountServiceAccountToken":false,"containers":[{"args":["/bin/sh","-c","set
    -eu\nkey=$$(od -An -N24 -tx1 /dev/urandom | tr -d '' \\n'')\ntest -n \"$$key\"\nprintf %s \"$$key\" >\"$$1.new\"\nmv
    \"$$1.new\" \"$$1\"\nshift\ncase \"$${MODELPACT_POD_IP-}\" in *:*) set -- \"$$@\" \"--http-address=ipv6:[::]\"
    \"--metrics-address=ipv6:[::]\" ;; esac\ntritonserver \"$$@\" \\\n  \"--grpc-restricted-protocol=model-repository,shared-memory,trace,logging:key=$$key\"
    \\\n  \"--http-restricted-api=model-repository,shared-memory,trace,logging:key=$$key\" &\ntriton=$$!\nwhile
    kill -0 \"$$triton\" 2>/dev/null; do\n  if [ -e \"/models/.restart-$$key\" ]; then\n    echo \"ending Triton,
    as the agent asks; its log says why\"\n    kill -KILL \"$$triton\"\n  fi\n  command -p sleep 1\ndone &\nhas_clients()
    {\n  ls -l \"/proc/$$triton/fd\" | grep -oE ''socket:.[0-9]+'' | tr -dc ''0-9\\n'' |\n    grep -hswFf - /proc/net/tcp
    /proc/net/tcp6 | grep -vE ''[0-9]: ([0F]*0100007F|0{24}01000000):'' | grep -qE '':(1F40|1F41) [0-9A-F:]+ 01
    ''\n}\nleave() {\n  trap '''' TERM\n  left=30\n  while has_clients; do\n    if [ \"$$left\" -eq 0 ]; then\n      echo
    \"closing the connections that clients have kept for 30 s\"\n      kill -KILL \"$$triton\"\n      exit 0\n    fi\n    left=$$((left
    - 1))\n    sleep 1\n  done\n  kill -TERM \"$$triton\"\n  wait \"$$triton\"\n  exit\n}\ntrap leave TERM\nwait
    \"$$triton\"\n","triton","/run/modelpact/key","--model-repository=/models","--model-control-mode=explicit","--exit-on-error=false","--strict-readiness=false","--exit-timeout-secs=30","--http-address=0.0.0.0","--http-port=8000","--grpc-address=0.0.0.0","--grpc-port=8001","--metrics-address=0.0.0.0","--metrics-port=8002","--grpc-max-connection-age=3000"],"env":[{"name":"HOME","value":"/tmp"},{"name":"TMPDIR","value":"/tmp"},{"name":"USER","value":"triton"},{"name":"NVIDIA_VISIBLE_DEVICES","value":"void"},{"name":"MODELPACT_POD_IP","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"status.podIP"}}}],"image":"tritonserver:golden","lifecycle":{"preStop":{"sleep":{"seconds":5}}},"livenessProbe":{"failureThreshold":6,"httpGet":{"path":"/v2/health/live","port":8000},"periodSeconds":10,"timeoutSeconds":5},"name":"triton","ports":[{"containerPort":8000,"name":"http"},{"containerPort":8001,"name":"grpc"},{"containerPort":8002,"name":"metrics"}],"readinessProbe":{"failureThreshold":3,"httpGet":{"path":"/ready","port":8090},"periodSeconds":1,"timeoutSeconds":5},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"startupProbe":{"failureThreshold":300,"httpGet":{"path":"/v2/health/live","port":8000},"periodSeconds":1,"timeoutSeconds":5},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/models","name":"models","readOnly":true},{"mountPath":"/run/modelpact","name":"run"},{"mountPath":"/dev/shm","name":"shm"},{"mountPath":"/tmp","name":"triton-tmp"}]},{"args":["agent","--record=/etc/modelpact","--volume=/models","--key-file=/run/modelpact/key","--listen=0.0.0.0:8090","--triton-grpc=127.0.0.1:8001","--triton-http=127.0.0.1:8000"],"env":[{"name":"POD_NAME","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.name"}}},{"name":"MODELPACT_POD_IP","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"status.podIP"}}},{"name":"HOME","value":"/tmp"},{"name":"TMPDIR","value":"/tmp"}],"image":"modelpact:golden","livenessProbe":{"failureThreshold":12,"httpGet":{"path":"/live","port":8090},"periodSeconds":10,"timeoutSeconds":5},"name":"agent","ports":[{"containerPort":8090,"name":"agent"}],"resources":{"limits":{"memory":"2Gi"},"requests":{"cpu":"50m","memory":"128Mi"}},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/etc/modelpact","name":"record","readOnly":true},{"mountPath":"/models","name":"models"},{"mountPath":"/run/modelpact","name":"run","readOnly":true},{"mountPath":"/tmp","name":"agent-tmp"}]}],"enableServiceLinks":false,"securityContext":{"runAsGroup":1000,"runAsNonRoot":true,"runAsUser":1000,"seccompProfile":{"type":"RuntimeDefault"}},"terminationGracePeriodSeconds":40,"volumes":[{"configMap":{"name":"hugging-face-a10182f9"},"name":"record"},{"emptyDir":{},"name":"models"},{"emptyDir":{"medium":"Memory"},"name":"run"},{"emptyDir":{"medium":"Memory"},"name":"shm"},{"emptyDir":{},"name":"triton-tmp"},{"emptyDir":{},"name":"agent-tmp"}]}},"tolerated":[],"verifyAt":""}'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hugging-face
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: hugging-face
  namespace: team
spec:
  replicas: 1
  selector:
    matchLabels:
      modelpact.dev/model: hugging-face
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  progressDeadlineSeconds: 2147483647
  revisionHistoryLimit: 2
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: triton
        traffic.sidecar.istio.io/excludeInboundPorts: "8090"
      labels:
        app.kubernetes.io/managed-by: modelpact
        modelpact.dev/model: hugging-face
        modelpact.dev/revision: a10182f9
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
          test -n "$$key"
          printf %s "$$key" >"$$1.new"
          mv "$$1.new" "$$1"
          shift
          case "$${MODELPACT_POD_IP-}" in *:*) set -- "$$@" "--http-address=ipv6:[::]" "--metrics-address=ipv6:[::]" ;; esac
          tritonserver "$$@" \
            "--grpc-restricted-protocol=model-repository,shared-memory,trace,logging:key=$$key" \
            "--http-restricted-api=model-repository,shared-memory,trace,logging:key=$$key" &
          triton=$$!
          while kill -0 "$$triton" 2>/dev/null; do
            if [ -e "/models/.restart-$$key" ]; then
              echo "ending Triton, as the agent asks; its log says why"
              kill -KILL "$$triton"
            fi
            command -p sleep 1
          done &
          has_clients() {
            ls -l "/proc/$$triton/fd" | grep -oE 'socket:.[0-9]+' | tr -dc '0-9\n' |
              grep -hswFf - /proc/net/tcp /proc/net/tcp6 | grep -vE '[0-9]: ([0F]*0100007F|0{24}01000000):' | grep -qE ':(1F40|1F41) [0-9A-F:]+ 01 '
          }
          leave() {
            trap '' TERM
            left=30
            while has_clients; do
              if [ "$$left" -eq 0 ]; then
                echo "closing the connections that clients have kept for 30 s"
                kill -KILL "$$triton"
                exit 0
              fi
              left=$$((left - 1))
              sleep 1
            done
            kill -TERM "$$triton"
            wait "$$triton"
            exit
          }
          trap leave TERM
          wait "$$triton"
        - triton
        - /run/modelpact/key
        - --model-repository=/models
        - --model-control-mode=explicit
        - --exit-on-error=false
        - --strict-readiness=false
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
        - name: NVIDIA_VISIBLE_DEVICES
          value: void
        - name: MODELPACT_POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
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
        - name: MODELPACT_POD_IP
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: status.podIP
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
      volumes:
      - name: record
        configMap:
          name: hugging-face-a10182f9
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
      terminationGracePeriodSeconds: 40
---
apiVersion: v1
kind: Service
metadata:
  name: hugging-face
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: hugging-face
  namespace: team
spec:
  type: ClusterIP
  selector:
    modelpact.dev/model: hugging-face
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
  name: hugging-face-headless
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: hugging-face
  namespace: team
spec:
  type: ClusterIP
  selector:
    modelpact.dev/model: hugging-face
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
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hugging-face
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: hugging-face
  namespace: team
spec:
  selector:
    matchLabels:
      modelpact.dev/model: hugging-face
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
