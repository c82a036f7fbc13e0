{{- $reach := include "podkeel.reach" . | fromJson }}
{{- $mutate := dict "root" . "reach" $reach "path" "/mutate" "resources" (dict "" (list "pods")) }}
{{- $validate := dict "root" . "reach" $reach "path" "/validate" }}
{{- $create := list "CREATE" }}
{{- $update := list "UPDATE" }}
{{- $workloads := dict "" (list "replicationcontrollers") "apps" (list "deployments" "replicasets" "statefulsets" "daemonsets") "batch" (list "jobs" "cronjobs") "argoproj.io" (list "rollouts") -}}
# An ordinary pod makes one call, to the first webhook. The others are called by exception.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "podkeel.configurationMetadata" . }}
webhooks:
{{ include "podkeel.webhook" (merge (dict "name" "pods" "operations" $create) $mutate) }}
{{ include "podkeel.webhook" (merge (dict "name" "reapplied-pods" "operations" $update "condition" (include "podkeel.reapplied" .)) $mutate) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "podkeel.configurationMetadata" . }}
webhooks:
{{ include "podkeel.webhook" (merge (dict "name" "workloads" "resources" $workloads "operations" (concat $create $update) "condition" (include "podkeel.templateChanged" $reach)) $validate) }}
{{- if $reach.keys }}
{{ include "podkeel.webhook" (merge (dict "name" "new-pods" "resources" (dict "" (list "pods")) "operations" $create "condition" (include "podkeel.newPodNamesKey" $reach)) $validate) }}
{{ include "podkeel.webhook" (merge (dict "name" "updated-pods" "resources" (dict "" (list "pods" "pods/status")) "operations" $update "condition" (include "podkeel.podGainsKey" $reach)) $validate) }}
{{- end }}
