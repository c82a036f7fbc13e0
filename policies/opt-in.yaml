# Each namespace chooses: kubectl label namespace NAME podkeel.dev/mode=enforce (or audit).
apiVersion: podkeel.dev/v1
kind: Policy
metadata:
  name: opt-in
spec:
  mode: opt-in
  unlabelled: ignore
  rules:
    zoneSpread: {}
    softAntiAffinity: {}
    placeholderPriority: {}
    evictionAnnotations: {}
