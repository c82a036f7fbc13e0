# The spread and the softening of one term, in the API server's own CEL policies.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: spread}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {contender: policy}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: |
          Object{spec: Object.spec{topologySpreadConstraints: [
            Object.spec.topologySpreadConstraints{
              topologyKey: "topology.kubernetes.io/zone", maxSkew: 1,
              whenUnsatisfiable: "ScheduleAnyway", nodeTaintsPolicy: "Honor"},
            Object.spec.topologySpreadConstraints{
              topologyKey: "kubernetes.io/hostname", maxSkew: 1,
              whenUnsatisfiable: "ScheduleAnyway"}]}}
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          [0, 1].map(i, JSONPatch{op: "add",
            path: "/spec/topologySpreadConstraints/" + string(i) + "/labelSelector",
            value: {"matchLabels": object.metadata.labels}})
          + (object.spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.hasValue() ? [
            JSONPatch{op: "add",
              path: "/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution",
              value: [{"weight": 100}]},
            JSONPatch{op: "copy",
              from: "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0",
              path: "/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/podAffinityTerm"},
            JSONPatch{op: "remove",
              path: "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution"}] : [])
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: spread}
spec: {policyName: spread}
