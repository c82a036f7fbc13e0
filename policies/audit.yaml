# Changes and denies nothing. Reports what enforce would do.
apiVersion: podkeel.dev/v1
kind: Policy
metadata:
  name: audit
spec:
  mode: audit
  rules:
    zoneSpread: {}
    softAntiAffinity: {}
    placeholderPriority: {}
    evictionAnnotations: {}
