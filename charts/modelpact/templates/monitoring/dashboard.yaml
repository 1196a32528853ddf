{{- $dashboard := .Values.monitoring.dashboard }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "modelpact.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "modelpact.labels" . | fromYaml) $dashboard.labels | toYaml | nindent 4 }}
data:
  modelpact.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
