{{- $name := include "podkeel.name" . }}
{{- $certificates := .Values.certificates }}
{{- if eq $certificates.source "cert-manager" }}
{{- if not $certificates.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "podkeel.metadata" (list . "-self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "podkeel.metadata" (list . "-ca") }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: {{ $certificates.caLifetime }}
  # With the same key, a renewed CA still verifies the leaf that is being served.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "podkeel.metadata" (list . "-ca") }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "podkeel.metadata" (list . "") }}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  secretName: {{ $name }}-tls
  duration: {{ $certificates.lifetime }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ $certificates.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toJson }}
{{- end }}
{{- with $certificates.clientCA }}
---
apiVersion: v1
kind: ConfigMap
{{ include "podkeel.metadata" (list $ "-client-ca") }}
data:
  ca.crt: {{ quote . }}
{{- end }}
