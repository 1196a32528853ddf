{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "modelpact.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "modelpact.labels" . | nindent 4 }}
spec:
  # Neither a lone replica nor a broken one can block a drain.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "modelpact.selector" . | nindent 6 }}
{{- end }}
