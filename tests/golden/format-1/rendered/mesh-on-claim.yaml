apiVersion: v1
kind: ConfigMap
metadata:
  name: mesh-on-claim-1e1f227b
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-on-claim
    modelpact.dev/revision: 1e1f227b
  namespace: team
  annotations:
    modelpact.dev/checksum: 19659993b7a18d0a
data:
  record.json: '{"attempt":"c68002d6fb6cba99","edition":"592bc3c8d54a6786","format":1,"mesh":{"confirmed":0,"findings":[],"loadErrors":[],"swept":false},"name":"mesh-on-claim","requested":1,"revision":"1e1f227b","rolledOut":false,"served":0,"shape":"1e1f227b","spec":{"model":{"config":"","uri":"pvc://models/source/model.onnx","version":1},"modelMesh":{"adopt":false,"staging":{"uri":"pvc://models/stages"}},"replicas":1,"routes":{},"suspend":false,"verification":{"deterministic":true,"interval":"10m","policy":"Enforce","requests":[],"samples":[],"synthetic":true,"timeout":"30s","waive":[]}},"state":"Undecided","template":{"metadata":{"labels":{"app.kubernetes.io/managed-by":"modelpact","modelpact.dev/model":"mesh-on-claim","modelpact.dev/revision":"1e1f227b"}},"spec":{"automountServiceAccountToken":false,"containers":[{"args":["stage","--record=/etc/modelpact","--volume=/models","--listen=0.0.0.0:8090"],"env":[{"name":"POD_NAME","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"metadata.name"}}},{"name":"HOME","value":"/tmp"},{"name":"TMPDIR","value":"/tmp"},{"name":"MODELPACT_CLAIM_DIR","value":"/claim"},{"name":"MODELPACT_STAGING_DIR","value":"/staging"}],"image":"modelpact:golden","livenessProbe":{"failureThreshold":12,"httpGet":{"path":"/live","port":8090},"periodSeconds":10,"timeoutSeconds":5},"name":"agent","ports":[{"containerPort":8090,"name":"agent"}],"resources":{"limits":{"memory":"2Gi"},"requests":{"cpu":"50m","memory":"128Mi"}},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/etc/modelpact","name":"record","readOnly":true},{"mountPath":"/models","name":"models"},{"mountPath":"/tmp","name":"agent-tmp"},{"mountPath":"/claim","name":"claim","readOnly":true},{"mountPath":"/staging","name":"claim"}]}],"enableServiceLinks":false,"restartPolicy":"OnFailure","securityContext":{"runAsGroup":1000,"runAsNonRoot":true,"runAsUser":1000,"seccompProfile":{"type":"RuntimeDefault"}},"terminationGracePeriodSeconds":5,"volumes":[{"configMap":{"name":"mesh-on-claim-1e1f227b"},"name":"record"},{"emptyDir":{},"name":"models"},{"emptyDir":{},"name":"agent-tmp"},{"name":"claim","persistentVolumeClaim":{"claimName":"models"}}]}},"tolerated":[],"verifyAt":""}'
---
apiVersion: batch/v1
kind: Job
metadata:
  name: mesh-on-claim-f12ef670
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: mesh-on-claim
  namespace: team
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: modelpact
        modelpact.dev/model: mesh-on-claim
        modelpact.dev/revision: 1e1f227b
    spec:
      containers:
      - name: agent
        image: modelpact:golden
        args:
        - stage
        - --record=/etc/modelpact
        - --volume=/models
        - --listen=0.0.0.0:8090
        - --into=pvc://models/stages/team/mesh-on-claim-
        - --errand=f12ef6709fa67007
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
          name: mesh-on-claim-1e1f227b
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
