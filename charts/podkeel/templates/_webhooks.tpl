{{/* A CEL test that the request's namespace fits one of the given patterns. */}}
{{- define "podkeel.namespaceIn" -}}
request.namespace.matches('^({{ join "|" . | replace "." "[.]" | replace "*" ".*" | replace "?" "." }})$')
{{- end }}

{{/* A CEL test that the object's own metadata has a key, or has one that the old object lacked. */}}
{{- define "podkeel.hasKey" -}}
{{ toJson .keys }}.exists(k,
{{- range $index, $section := list "annotations" "labels" }}
  {{ if $index }}|| {{ end }}object.metadata.?{{ $section }}[?k].hasValue()
  {{- if $.changed }} && object.metadata.?{{ $section }}[?k] != oldObject.metadata.?{{ $section }}[?k]{{ end }}
{{- end }})
{{- end }}

{{/* One webhook. Takes root, reach, name, path, rules and an optional condition. */}}
{{- define "podkeel.webhook" -}}
{{- $values := .root.Values }}
{{- $reach := .reach }}
{{- $policy := ternary "Ignore" $values.webhook.failurePolicy $values.auditOnly }}
{{- $nameLabel := "kubernetes.io/metadata.name" }}

{{- $never := list "kube-system" "kube-public" "kube-node-lease" .root.Release.Namespace }}
{{- $excludedPatterns := list }}
{{- range $reach.excluded }}
  {{- if regexMatch "[*?]" . }}{{ $excludedPatterns = append $excludedPatterns . }}{{ else }}{{ $never = append $never . }}{{ end }}
{{- end }}
{{- $terms := dict "key" $nameLabel "operator" "NotIn" "values" (uniq $never) | list }}
{{- if $reach.optIn }}{{ $terms = dict "key" "podkeel.dev/mode" "operator" "Exists" | append $terms }}{{ end }}
{{- range $selector := list $reach.selector $values.webhook.namespaceSelector }}
  {{- $terms = concat $terms ($selector.matchExpressions | default list) }}
  {{- range $key, $value := $selector.matchLabels }}
    {{- $terms = dict "key" $key "operator" "In" "values" (list $value) | append $terms }}
  {{- end }}
{{- end }}

{{- $tests := list .condition | compact }}
{{- if regexMatch "[*?]" (join "" $reach.included) }}
  {{- $tests = include "podkeel.namespaceIn" $reach.included | append $tests }}
{{- else if $reach.included }}
  {{- $terms = dict "key" $nameLabel "operator" "In" "values" $reach.included | append $terms }}
{{- end }}
{{- /* A first condition makes the API server convert every pod for CEL: worth it only if an outage could block these namespaces. */}}
{{- if and $excludedPatterns (or $tests (eq $policy "Fail")) }}
  {{- $tests = printf "!%s" (include "podkeel.namespaceIn" $excludedPatterns) | append $tests }}
{{- end }}
{{- /* The API server evaluates every condition, but one expression stops at its first false test. */}}
{{- $conditions := list }}
{{- with $tests }}
  {{- $conditions = dict "name" "could-be-affected" "expression" (printf "(%s)" (join ")\n&& (" .)) | list }}
{{- end -}}

- name: {{ .name }}.podkeel.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ $policy }}
  timeoutSeconds: {{ $values.webhook.timeoutSeconds }}
  clientConfig:
    service:
      name: {{ include "podkeel.name" .root }}
      namespace: {{ .root.Release.Namespace | quote }}
      path: {{ .path }}
      port: {{ $values.servicePort }}
    {{- /* Otherwise left out, so that Helm never owns or resets it. */}}
    {{- if eq $values.certificates.source "secret" }}
    caBundle: {{ required "certificates.source=secret needs certificates.caBundle" $values.certificates.caBundle | b64enc }}
    {{- end }}
  rules:
    {{- range $group, $resources := .resources }}
    - apiGroups: [{{ quote $group }}]
      apiVersions: [{{ ternary "v1alpha1" "v1" (eq $group "argoproj.io") }}]
      resources: {{ toJson $resources }}
      operations: {{ toJson $.operations }}
      scope: Namespaced
    {{- end }}
  namespaceSelector:
    matchExpressions: {{- toYaml $terms | nindent 6 }}
  {{- with $values.webhook.objectSelector }}
  objectSelector: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with concat $conditions $values.webhook.matchConditions }}
  matchConditions: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "podkeel.configurationMetadata" -}}
{{- $annotations := deepCopy .Values.webhook.annotations }}
{{- if eq .Values.certificates.source "cert-manager" }}
  {{- $_ := printf "%s/%s" .Release.Namespace (include "podkeel.name" .) | set $annotations "cert-manager.io/inject-ca-from" }}
{{- end -}}
metadata:
  name: {{ include "podkeel.name" . }}
  labels: {{- include "podkeel.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* A bare pod that podkeel changed, whose immutable fields an update is trying to change. */}}
{{- define "podkeel.reapplied" -}}
oldObject.metadata.?annotations[?'podkeel.dev/applied'].hasValue()
&& !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))
&& (object.spec.?affinity.?podAntiAffinity != oldObject.spec.?affinity.?podAntiAffinity
{{- range list "topologySpreadConstraints" "priorityClassName" "priority" "preemptionPolicy" "terminationGracePeriodSeconds" }}
  || object.spec.?{{ . }} != oldObject.spec.?{{ . }}
{{- end }})
{{- end }}

{{- define "podkeel.newPodNamesKey" -}}
{{ include "podkeel.hasKey" . }}
{{- if has "cloud.google.com/extended-duration-pods" .keys }}
|| has(object.spec.nodeSelector) || object.spec.?affinity.?nodeAffinity.hasValue()
{{- end }}
{{- end }}

{{- define "podkeel.podGainsKey" -}}
{{ include "podkeel.hasKey" (dict "keys" .keys "changed" true) }}
{{- /* Node rules can change while a pod has a scheduling gate. */}}
{{- if has "cloud.google.com/extended-duration-pods" .keys }}
|| object.spec.?nodeSelector != oldObject.spec.?nodeSelector
|| object.spec.?affinity.?nodeAffinity != oldObject.spec.?affinity.?nodeAffinity
{{- end }}
{{- end }}

{{/* A new or changed pod template, unless a built-in controller copied it from its owner. */}}
{{- define "podkeel.templateChanged" -}}
!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)
  && (request.kind.kind + ' of ' + o.apiVersion + ' ' + o.kind) in [
    'ReplicaSet of apps/v1 Deployment',
    'ReplicaSet of argoproj.io/v1alpha1 Rollout',
    'Job of batch/v1 CronJob'])
&& (request.operation == 'CREATE'
  || object.?spec.?template != oldObject.?spec.?template
  || object.?spec.?jobTemplate != oldObject.?spec.?jobTemplate
  {{- if .keys }}
  || {{ include "podkeel.hasKey" (dict "keys" .keys "changed" true) }}
  {{- end }})
{{- end }}
