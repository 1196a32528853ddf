apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: member, namespace: team}
spec:
  model: {uri: "s3://models/member/", secretRef: {name: storage}}
  replicas: 2
  pool: {name: shared, memory: 512Mi}
