apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "podkeel.metadata" (list . "") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "podkeel.serverLabels" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
# The highest that users may make. GKE allows the system classes only under a quota.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "podkeel.name" . }}
  labels: {{- include "podkeel.labels" . | nindent 4 }}
value: 1000000000
description: For podkeel's own pods, which every other pod's start depends on.
{{- end }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "podkeel.metadata" (list . "") }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "podkeel.name" . }}}
  minReplicas: {{ .Values.replicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .Values.autoscaling.targetCPUUtilization }}}
{{- end }}
