{{- $rules := .Values.monitoring.rules }}
{{- if $rules.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "modelpact.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "modelpact.labels" . | fromYaml) $rules.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "monitoring/rules.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
