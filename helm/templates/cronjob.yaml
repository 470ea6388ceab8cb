{{- range $id, $schedule := .Values.schedules }}
{{- if $schedule }}
{{- $name := printf "%s-%s" (include "midwatch.name" $) $id }}
{{- if gt (len $name) 52 }}
{{- fail (printf "The CronJob %s has a name of over 52 characters. Shorten the schedule's or the release's." $name) }}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  labels: {{- include "midwatch.labels" $ | nindent 4 }}
spec:
  schedule: {{ quote $schedule.cron }}
  timeZone: {{ $schedule.timeZone | default "Etc/UTC" | quote }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 900
      template:
        metadata:
          labels: {{- include "midwatch.selector" (list $ "schedule") | nindent 12 }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          {{- include "midwatch.pod" $ | nindent 10 }}
          containers:
            - name: trigger
              args:
                - trigger
                - {{ $schedule.workflow | default $id | quote }}
                {{- /* Kubernetes would expand $(NAME) in an argument. */}}
                - {{ $schedule.params | default dict | toJson | replace "$" "$$" | toJson }}
                - --key
                - $(JOB_NAME)
              {{- include "midwatch.client" $ | nindent 14 }}
                # The Job is named after the scheduled minute, so a double fire repeats the key and gives one run.
                - name: JOB_NAME
                  valueFrom:
                    fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/job-name']" }
{{- end }}
{{- end }}
