apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: tensorflow, namespace: team}
spec:
  model: {uri: "az://models/tensorflow/", format: tensorflow}
