{{- define "podkeel.name" -}}
{{- $name := ternary .Release.Name (printf "%s-podkeel" .Release.Name) (contains "podkeel" .Release.Name) -}}
{{- /* Leaves room for a suffix within a CronJob's 52 characters. */ -}}
{{ $name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "podkeel.labels" -}}
app.kubernetes.io/name: podkeel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "podkeel.serverLabels" -}}
{{ include "podkeel.labels" . }}
app.kubernetes.io/component: webhook
{{- end }}

{{/* The metadata of a namespaced object. Takes the root context and a suffix for the name. */}}
{{- define "podkeel.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "podkeel.name" $root }}{{ last . }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "podkeel.labels" $root | nindent 4 }}
{{- end }}

{{- define "podkeel.podSecurity" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "podkeel.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What the server's and the CronJobs' pods share. */}}
{{- define "podkeel.pod" -}}
{{ include "podkeel.podSecurity" . }}
enableServiceLinks: false
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "podkeel.container" -}}
{{- $image := .Values.image -}}
name: podkeel
image: "{{ $image.repository }}{{ if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{ include "podkeel.containerSecurity" . }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end }}
