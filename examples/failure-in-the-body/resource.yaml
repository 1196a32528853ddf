apiVersion: modelpact.dev/v1alpha1
kind: EndpointContract
metadata: {name: ernie}
spec:
  endpoint:
    serviceRef: {name: paddle-serving, port: 18080}
    protocol: PaddleServing
  contract:
    inputs:
      - {name: sentence, dtype: BYTES, shape: [1]}
    outputs:
      - {name: probabilities, dtype: FP32, shape: [1, 2], values: {min: 0, max: 1}}
