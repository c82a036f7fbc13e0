# Replicas in all three zones, on a cluster that only has nodes where pods ask for them.
# A placeholder in each zone keeps a node there, and real pods take its room.
apiVersion: podkeel.dev/v1
kind: Policy
metadata:
  name: three-zones
spec:
  mode: enforce
  rules:
    zoneSpread:
      # Only a hard constraint preempts for the sake of spread.
      whenUnsatisfiable: DoNotSchedule
    placeholderPriority:
      match:
        names: ["placeholder-*"]
