apiVersion: v1
kind: ConfigMap
metadata:
  name: member-c14b0ef4
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: member
    modelpact.dev/revision: c14b0ef4
  namespace: team
  annotations:
    modelpact.dev/checksum: 22e97987d68feb8b
data:
  record.json: '{"attempt":"c68002d6fb6cba99","edition":"592bc3c8d54a6786","format":1,"name":"member","requested":1,"revision":"c14b0ef4","rolledOut":false,"served":0,"shape":"c14b0ef4","spec":{"model":{"config":"","secretRef":{"name":"storage"},"uri":"s3://models/member/","version":1},"pool":{"memory":"512Mi","name":"shared"},"replicas":1,"routes":{},"suspend":false,"verification":{"deterministic":true,"interval":"10m","policy":"Enforce","requests":[],"samples":[],"synthetic":true,"timeout":"30s","waive":[]}},"state":"Undecided","template":{},"tolerated":[],"verifyAt":""}'
---
apiVersion: v1
kind: Service
metadata:
  name: member
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: member
  namespace: team
spec:
  type: ClusterIP
  selector:
    serves.modelpact.dev/member: shared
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
  name: member-headless
  labels:
    app.kubernetes.io/managed-by: modelpact
    modelpact.dev/model: member
  namespace: team
spec:
  type: ClusterIP
  selector:
    serves.modelpact.dev/member: shared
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
