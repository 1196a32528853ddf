apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: hugging-face, namespace: team}
spec:
  model: {uri: "hf://acme/ranker", format: huggingface, task: text-ranking, trustRemoteCode: true}
