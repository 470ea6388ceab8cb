apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "midwatch.name" . }}
  labels: {{- include "midwatch.labels" . | nindent 4 }}
data:
  midwatch.json: |
    {{- include "midwatch.settings" . | nindent 4 }}
  {{- range $name, $workflow := .Values.workflows }}
  workflows.{{ $name }}.json: |
    {{- toPrettyJson $workflow | nindent 4 }}
  {{- end }}
  {{- range $name, $text := .Values.instructions }}
  instructions.{{ $name }}: {{ toJson $text }}
  {{- end }}
