apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: paddle, namespace: team}
spec:
  model: {uri: "az://models/paddle/", format: paddle}
