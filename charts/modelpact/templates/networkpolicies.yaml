{{- $operator := .Values.networkPolicy.operator }}
{{- $models := .Values.networkPolicy.models }}
{{- if $operator.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "modelpact.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "modelpact.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "modelpact.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $operator.egress }}, Egress{{ end }}]
  {{- with $operator.metricsFrom }}
  ingress:
    - ports: [{port: metrics}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with $operator.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- range $models.namespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "modelpact.name" $ }}-models
  namespace: {{ quote . }}
  labels: {{- include "modelpact.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: modelpact
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}, {port: 8001}, {port: 8002}]
      {{- with $models.clientsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: 8090}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}
          podSelector:
            matchLabels: {{- include "modelpact.selector" $ | nindent 14 }}
{{- end }}
