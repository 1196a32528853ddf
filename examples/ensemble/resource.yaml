apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: embedder}  # The ensemble's folder.
spec:
  model:
    uri: s3://models/embedder/  # A copy of the folder `models`.
    requirements: [tokenizers==0.22.1]
  contract:
    inputs:
      - {name: text, dtype: BYTES, shape: [batch, 1], values: {minLength: 0, maxLength: 2000}}
    outputs:
      - {name: embedding, dtype: FP32, shape: [batch, 384], values: {role: UnitVector}}
