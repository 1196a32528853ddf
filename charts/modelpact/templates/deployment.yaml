{{- $name := include "modelpact.name" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "modelpact.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "modelpact.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "modelpact.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      containers:
        - name: operator
          image: {{ include "modelpact.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            - --lease={{ .Release.Namespace }}/{{ $name }}
            - --health-address=0.0.0.0:8080
            - --agent-image={{ .Values.defaults.agentImage | default (include "modelpact.image" .) }}
            - --triton-image={{ .Values.defaults.tritonImage }}
            {{- with .Values.defaults.registryMirror }}
            - --registry-mirror={{ . }}
            {{- end }}
            {{- range .Values.defaults.imagePullSecrets }}
            - --image-pull-secret={{ . }}
            {{- end }}
            {{- with include "modelpact.defaultResources" . }}
            {{- trim . | nindent 12 }}
            {{- end }}
            {{- if .Values.anyUserId }}
            - --any-user-id
            {{- end }}
            {{- with .Values.agentUpgrade }}
            {{- if .enabled }}
            - --upgrade-agents
            - --upgrade-at-once={{ .atOnce | default 1 | int }}
            - --upgrade-pause={{ .pause | default "1m" }}
            - --upgrade-patience={{ .patience | default "10m" }}
            {{- end }}
            {{- end }}
            {{- with .Values.tritonUpgrade }}
            {{- if .enabled }}
            - --upgrade-triton
            {{- if .dryRun }}
            - --triton-upgrade-dry-run
            {{- end }}
            - --triton-upgrade-at-once={{ .atOnce | default 1 | int }}
            - --triton-upgrade-pause={{ .pause | default "1m" }}
            {{- end }}
            {{- end }}
            {{- with .Values.packages }}
            {{- if eq (toString .install) "false" }}
            - --no-package-installs
            {{- end }}
            {{- with .index }}
            - {{ printf "--package-index=%s" . | quote }}
            {{- end }}
            {{- with .proxy }}
            - {{ printf "--package-proxy=%s" . | quote }}
            {{- end }}
            {{- with .secretName }}
            - --package-secret={{ . }}
            {{- end }}
            {{- end }}
            {{- range .Values.propagateLabels }}
            - {{ printf "--propagate-label=%s" . | quote }}
            {{- end }}
            {{- range .Values.endpoints.allowedHosts }}
            - {{ printf "--allow-host=%s" . | quote }}
            {{- end }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- with .Values.podSecurityContext }}
      securityContext: {{- ternary (omit . "runAsUser" "runAsGroup") . ($.Values.anyUserId | default false) | toYaml | nindent 8 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "modelpact.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
