apiVersion: modelpact.dev/v1alpha1
kind: ModelDeployment
metadata: {name: bert}
spec:
  model: {uri: "s3://models/bert/"}
  contract:
    inputs:
      - {name: attention_mask, dtype: INT64, shape: [2, 4]}
      - {name: input.1, dtype: INT64, shape: [2, 4]}
    outputs:
      - {name: 1643, dtype: FP32, shape: [2, 4]}
  verification:
    requests:
      - name: web-client
        encoding: GrpcTyped
        body: |
          {"inputs": [
            {"name": "attention_mask", "datatype": "INT64", "shape": [2, 4],
             "contents": {"int64_contents": [1, 1, 1, 1, 1, 1, 1, 0]}},
            {"name": "input.1", "datatype": "INT64", "shape": [2, 4],
             "contents": {"int64_contents": [101, 7592, 2088, 102, 101, 7592, 102, 0]}}]}
