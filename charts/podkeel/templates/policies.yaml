# No checksum of this is on the Deployment: the server reloads it without a restart.
apiVersion: v1
kind: ConfigMap
{{ include "podkeel.metadata" (list . "-policies") }}
data:
  {{- range include "podkeel.policies" . | fromJsonArray }}
  {{- $policy := . }}
  {{- /* What the schema cannot say. A policy that the server refuses would stop new replicas. */}}
  {{- if not .spec.rules }}{{ fail (printf "policy %s names no rule" .metadata.name) }}{{ end }}
  {{- $spread := .spec.rules.zoneSpread | default dict }}
  {{- if and $spread.minDomains (ne ($spread.whenUnsatisfiable | default "") "DoNotSchedule") }}
    {{- fail (printf "policy %s: minDomains needs whenUnsatisfiable: DoNotSchedule" .metadata.name) }}
  {{- end }}
  {{- range .spec.exemptions }}
    {{- range .rules }}
      {{- if not (hasKey $policy.spec.rules .) }}{{ fail (printf "policy %s has an exemption from %s, but no such rule" $policy.metadata.name .) }}{{ end }}
    {{- end }}
  {{- end }}
  {{ .metadata.name }}.yaml: | {{- toYaml . | nindent 4 }}
  {{- end }}
