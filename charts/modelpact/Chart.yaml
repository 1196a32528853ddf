apiVersion: v2
name: modelpact
description: A Kubernetes operator that gives a model traffic only if it keeps its contract
type: application
version: 0.1.0
appVersion: 0.1.0
# Model pods use the preStop sleep action.
kubeVersion: ">=1.30.0-0"
keywords: [inference, model-serving, operator, triton]
