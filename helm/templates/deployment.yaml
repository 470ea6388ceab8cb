{{- include "midwatch.check" . }}
{{- $name := include "midwatch.name" . }}
{{- $selector := include "midwatch.selector" (list . "dispatcher") | fromYaml }}
{{- $checksum := dict "checksum/config" (include (print .Template.BasePath "/configmap.yaml") . | sha256sum) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "midwatch.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # Only one pod may open SQLite at a time. Jobs keep running meanwhile, and report when the next pod is up.
  strategy: { type: {{ empty .Values.postgres.secret | ternary "Recreate" "RollingUpdate" }} }
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector .Values.dispatcher.labels | toJson }}
      annotations: {{ merge $checksum .Values.dispatcher.annotations | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "midwatch.pod" . | nindent 6 }}
      containers:
        - name: dispatcher
          {{- include "midwatch.container" . | nindent 10 }}
          args: [serve, --host, 0.0.0.0, --port, "8080", --publish]
          ports: [{ name: http, containerPort: 8080 }]
          resources: {{ toJson .Values.dispatcher.resources }}
          envFrom:
            - secretRef: { name: {{ quote .Values.secrets.dispatcher }} }
            {{- with .Values.secrets.checkout }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
          env:
            - { name: HOME, value: /tmp }
            - { name: MIDWATCH_HOME, value: /state }
            - { name: MIDWATCH_CONFIG, value: /config }
            {{- include "midwatch.token" . | nindent 12 }}
            {{- with .Values.postgres.secret }}
            - name: MIDWATCH_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: {{ quote $.Values.postgres.key }} }
            {{- end }}
            {{- range $key, $value := .Values.dispatcher.env }}
            - { name: {{ quote $key }}, value: {{ quote $value }} }
            {{- end }}
          # Migrations run before the port opens.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: state, mountPath: /state }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
            items:
              - { key: midwatch.json, path: midwatch.json }
              {{- range $workflow, $_ := .Values.workflows }}
              - { key: workflows.{{ $workflow }}.json, path: workflows/{{ $workflow }}.json }
              {{- end }}
              {{- range $file, $_ := .Values.instructions }}
              - { key: instructions.{{ $file }}, path: instructions/{{ $file }} }
              {{- end }}
        - name: state
          {{- if and .Values.persistence.enabled (not .Values.postgres.secret) }}
          persistentVolumeClaim: { claimName: {{ .Values.persistence.existingClaim | default $name | quote }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
