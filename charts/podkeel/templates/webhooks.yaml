{{- $reach := include "podkeel.reach" . | fromJson }}
{{- $generated := include "podkeel.generated" . | fromJson }}
{{- $shared := dict "root" . "reach" $reach "caBundle" (include "podkeel.caBundle" .) "kinds" (list "Pod") }}
{{- $mutate := merge (dict "path" "/mutate") $shared }}
{{- $validate := merge (dict "path" "/validate") $shared }}
{{- $create := list "CREATE" }}
{{- $update := list "UPDATE" }}

{{- /* One webhook for all other kinds, as a new webhook has no caBundle for a moment. */}}
{{- $judged := list }}
{{- range $reach.rules }}{{ $judged = index $generated.kindsByRule . | default list | concat $judged }}{{ end }}
{{- $judged = without $judged "Pod" | uniq | sortAlpha }}
{{- $podless := list }}
{{- range $judged }}
  {{- if not (index $generated.kinds .).makesPods }}{{ $podless = append $podless . }}{{ end }}
{{- end }}
{{- /* Only evictionAnnotations says which pods concern it. Any other judge needs them all. */}}
{{- $needsEveryPod := false }}
{{- range without $generated.podJudges "evictionAnnotations" }}
  {{- $needsEveryPod = or $needsEveryPod (has . $reach.rules) }}
{{- end }}
{{- $changed := include "podkeel.workloadChanged" $validate }}
{{- with $podless }}
  {{- $changed = printf "request.kind.kind in %s\n? (%s)\n: (%s)" (toJson .) (include "podkeel.specChanged" .) $changed }}
{{- end -}}

# An ordinary pod makes one call, to the first webhook. The others are called by exception.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "podkeel.configurationMetadata" . }}
webhooks:
{{ include "podkeel.webhook" (merge (dict "name" "pods" "operations" $create "reinvoke" true) $mutate) }}
{{ include "podkeel.webhook" (merge (dict "name" "reapplied-pods" "operations" $update "condition" (include "podkeel.reapplied" .)) $mutate) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "podkeel.configurationMetadata" . }}
webhooks:
{{- if $judged }}
{{ include "podkeel.webhook" (merge (dict "name" "workloads" "kinds" $judged "operations" (concat $create $update) "condition" $changed) $validate) }}
{{- end }}
{{- if or $reach.keys $needsEveryPod }}
{{- $carriesKey := include "podkeel.carriesKey" (dict "reach" $reach "at" "object") }}
{{ include "podkeel.webhook" (merge (dict "name" "new-pods" "operations" $create "condition" (ternary "" $carriesKey $needsEveryPod)) $validate) }}
{{- end }}
{{- if $reach.keys }}
{{ include "podkeel.webhook" (merge (dict "name" "updated-pods" "subresource" "status" "operations" $update "condition" (include "podkeel.podChanged" $reach)) $validate) }}
{{- end }}
