apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: stored-config, namespace: team}
spec:
  model: {uri: "https://models.example.com/repository.tar.gz", format: triton}
