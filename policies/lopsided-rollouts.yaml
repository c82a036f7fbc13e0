# Rolling updates end even, also under an author's own hard zone constraint.
# Only pods change, so Argo CD sees no drift.
apiVersion: podkeel.dev/v1
kind: Policy
metadata:
  name: lopsided-rollouts
spec:
  mode: enforce
  rules:
    zoneSpread: {}
