# One replica per node while there are nodes enough, then two. DaemonSets are left alone.
apiVersion: podkeel.dev/v1
kind: Policy
metadata:
  name: one-per-node
spec:
  mode: enforce
  rules:
    zoneSpread: {}
    softAntiAffinity: {}
