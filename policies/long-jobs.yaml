# Services may not hold a node. Jobs may, for seven days: `podkeel expire` then ends it.
apiVersion: podkeel.dev/v1
kind: Policy
metadata:
  name: long-jobs
spec:
  mode: enforce
  rules:
    evictionAnnotations:
      expireAfter: 168h
  exemptions:
    - match: {namespaces: [ci], names: ["runner-*"]}
      rules: [evictionAnnotations]
      reason: Runners hold a build until it ends
