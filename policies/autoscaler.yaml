# Spare capacity that cluster-autoscaler adds nodes for: pods labelled
# podkeel.dev/placeholder: "true" get priority -10. The autoscaler itself runs in kube-system,
# which podkeel never touches.
apiVersion: podkeel.dev/v1
kind: Policy
metadata:
  name: autoscaler
spec:
  mode: enforce
  rules:
    placeholderPriority: {}
    evictionAnnotations: {}
