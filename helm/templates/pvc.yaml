{{- if and .Values.persistence.enabled (not .Values.persistence.existingClaim) (not .Values.postgres.secret) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "midwatch.name" . }}
  labels: {{- include "midwatch.labels" . | nindent 4 }}
  # It holds the open incidents: without them, a new install would propose each fix again.
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote .Values.persistence.size }} }
{{- end }}
