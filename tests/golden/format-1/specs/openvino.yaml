apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: openvino, namespace: team}
spec:
  model: {uri: "az://models/openvino/", format: openvino}
