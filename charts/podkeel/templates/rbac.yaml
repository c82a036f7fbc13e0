apiVersion: v1
kind: ServiceAccount
{{ include "podkeel.metadata" (list . "") }}
{{ include "podkeel.role" (dict "root" . "suffix" "" "kind" "ClusterRole" "rules" (include "podkeel.serverRules" .)) }}
{{- if eq .Values.certificates.source "self-managed" }}
{{ include "podkeel.role" (dict "root" . "suffix" "" "kind" "Role" "rules" (include "podkeel.certificateRules" .)) }}
{{- end }}
