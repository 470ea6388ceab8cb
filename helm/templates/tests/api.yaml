apiVersion: v1
kind: Pod
metadata:
  name: {{ include "midwatch.name" . }}-test
  labels: {{- include "midwatch.selector" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "midwatch.pod" . | nindent 2 }}
  containers:
    - name: test
      # Listing runs needs the Service, the token and the store.
      command:
        - node
        - --input-type=module
        - --eval
        - |
          const { MIDWATCH_URL, MIDWATCH_TOKEN } = process.env;
          const headers = { authorization: `Bearer ${MIDWATCH_TOKEN.trim()}` };
          const response = await fetch(`${MIDWATCH_URL}/v1/runs?limit=1`, { headers });
          if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
      {{- include "midwatch.client" . | nindent 6 }}
