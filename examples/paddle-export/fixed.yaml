apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: classifier}
spec:
  model: {uri: "s3://models/classifier/"}
  contract:
    inputs:
      - {name: features, dtype: FP32, shape: [batch, 4]}
    outputs:
      - {name: fetch_name_0, dtype: FP32, shape: [batch, 3]}
  triton:
    image: registry.example.com/triton-with-paddle:1
