{{- /* Templates, because Helm never upgrades what is in crds/. */}}
{{- if .Values.crds.install }}
{{- range .Files.Get "generated/crds.yaml" | fromYamlArray }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ .metadata.name }}
  labels: {{- include "modelpact.labels" $ | nindent 4 }}
  annotations:
    # Deleting a CRD deletes every model with it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
