apiVersion: v1
kind: Service
metadata:
  name: {{ include "midwatch.name" . }}
  labels: {{- include "midwatch.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "midwatch.selector" (list . "dispatcher") | nindent 4 }}
  ports: [{ name: http, port: {{ .Values.service.port }}, targetPort: http }]
