apiVersion: v1
kind: Service
{{ include "podkeel.metadata" (list . "") }}
spec:
  selector: {{- include "podkeel.serverLabels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.servicePort }}, targetPort: https, protocol: TCP}
    - {name: metrics, port: {{ .Values.metricsPort }}, targetPort: metrics, protocol: TCP}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "podkeel.metadata" (list $ "") }}
spec:
  podSelector:
    matchLabels: {{- include "podkeel.serverLabels" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "https" .webhookFrom "metrics" .metricsFrom }}
    - ports: [{port: {{ $port }}, protocol: TCP}]
      {{- with $peers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
