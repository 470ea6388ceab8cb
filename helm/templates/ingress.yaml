{{- if .Values.ingress.enabled }}
{{- $name := include "midwatch.name" . }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "midwatch.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls: [{ hosts: [{{ quote $.Values.ingress.host }}], secretName: {{ quote . }} }]
  {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        # The metrics, and the routes that Jobs report to, stay inside the cluster.
        paths:
          - path: /
            pathType: Exact
            backend:
              service: { name: {{ $name }}, port: { name: http } }
          {{- range list "/v1/workflows" "/v1/triggers" "/api/v1/lineage" "/v1/runs" "/v1/approvals" "/v1/slack" "/runs" "/scorecard" "/login" "/logout" }}
          - path: {{ . }}
            pathType: Prefix
            backend:
              service: { name: {{ $name }}, port: { name: http } }
          {{- end }}
{{- end }}
