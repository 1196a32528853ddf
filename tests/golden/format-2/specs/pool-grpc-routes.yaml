apiVersion: modelpact.dev/v1alpha1
kind: ModelPool
metadata: {name: pool-grpc-routes, namespace: team}
spec:
  allowGrpcRoutes: true
