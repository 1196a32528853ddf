apiVersion: modelpact.dev/v1alpha1
kind: ModelPool
metadata: {name: pool-minimal, namespace: team}
spec:
  replicas: 1
