apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: requirements, namespace: golden}
spec:
  model:
    uri: s3://models/scorer/
    requirements: [pandas>=2, -r requirements.txt]
