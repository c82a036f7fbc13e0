apiVersion: podkeel.dev/v1
kind: PolicyTest
namespace: team-a
cases:
  - name: every field of a match can hold
    policy:
      mode: enforce
      rules: &rules {zoneSpread: {}, evictionAnnotations: {}}
      match: &match
        namespaces: ["team-?"]
        excludeNamespaces: [team-b]
        namespaceSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [test]}]}
        podSelector: {matchLabels: {app: web}}
        kinds: [Deployment]
        names: [web]
    input: &replica
      apiVersion: v1
      kind: Pod
      metadata: &metadata
        generateName: web-5d9f-
        labels: {app: web, pod-template-hash: 5d9f}
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d9f, uid: "1", controller: true}]
      spec: {containers: [{name: app, image: app}]}
    expect: {changed: true}

  - name: one field that fails is enough
    policy: &matching {mode: enforce, rules: *rules, match: *match}
    namespaceLabels: {tier: test}
    input: *replica
    expect: {changed: false, findings: [{action: skip, message: match.namespaceSelector}]}

  - name: an excluded namespace
    policy: *matching
    namespace: team-b
    input: *replica
    expect: {changed: false}

  - name: a Rollout's pod is not a Deployment's
    policy: *matching
    input: {<<: *replica, metadata: {<<: *metadata, labels: {app: web, rollouts-pod-template-hash: 5d9f}}}
    expect: {changed: false, findings: [{action: skip, message: match.kinds}]}

  - name: the system's namespaces are never touched
    namespace: kube-public
    input: &blocked
      <<: *replica
      metadata: {name: web, labels: {app: web}, annotations: &blocker {karpenter.sh/do-not-disrupt: "true"}}
    expect: {changed: false, findings: [{action: skip, message: never touches}]}

  - name: the first policy by name wins a placement rule
    policies:
      - &b {apiVersion: podkeel.dev/v1, kind: Policy, metadata: {name: b}, spec: {mode: enforce, rules: *rules}}
      - &a {<<: *b, metadata: {name: a}, spec: {mode: enforce, rules: &own {zoneSpread: {maxSkew: 2}}}}
    input: *replica
    expect: {findings: [{policy: a, action: patch}, {policy: b, action: skip, message: shadowed by policy a}]}

  - name: an auditing policy has no effect on an enforcing one
    policies: [*b, {<<: *a, spec: {mode: audit, rules: *own}}]
    input: *replica
    expect: {changed: true, findings: [{policy: b, action: patch}, {policy: a, action: would-patch}]}

  - name: an exemption lifts only its own policy
    policies:
      - *b
      - <<: *a
        spec: &exempting
          mode: enforce
          rules: *rules
          exemptions:
            - {match: {names: [web]}, rules: [zoneSpread, evictionAnnotations], reason: Being moved, expires: 2099-06-30}
    input: *blocked
    expect: {allowed: false, findings: [{policy: b, action: patch}, {policy: b, action: deny}]}

  - name: an exemption holds through its last day
    policy: *exempting
    today: 2099-06-30
    input: *blocked
    expect: {changed: false, findings: [{action: skip, message: "exempt: Being moved"}]}

  - name: and not on the next
    policy: *exempting
    today: 2099-07-01
    input: *blocked
    expect: {allowed: false}

  - name: one policy's stripping does not overrule another's denial
    policies: [*b, {<<: *a, spec: {mode: enforce, rules: {evictionAnnotations: {controllerPods: deny}}}}]
    input: {<<: *replica, metadata: {<<: *metadata, annotations: *blocker}}
    expect: {allowed: false}

  - name: audit reports and withholds
    policy: {mode: audit, rules: *rules}
    namespaceLabels: {podkeel.dev/mode: enforce}
    input: *blocked
    expect: {changed: false, findings: [{action: would-patch}, {action: would-deny}]}

  - name: a mistyped namespace label counts as audit
    policy: {mode: opt-in, rules: *rules}
    namespaceLabels: {podkeel.dev/mode: enforced}
    input: *replica
    expect: {changed: false, findings: [{action: would-patch}, {action: warn, message: '"enforced"'}]}

  - name: a pod can opt out of a placement rule
    input: {<<: *replica, metadata: {<<: *metadata, annotations: {podkeel.dev/skip: "softAntiAffinity, zoneSpread"}}}
    expect: {changed: false, findings: []}

  - name: a mistyped opt-out draws a warning
    input: {<<: *replica, metadata: {<<: *metadata, annotations: {podkeel.dev/skip: zonespread}}}
    expect: {findings: [{action: patch}, {action: warn, message: did you mean "zoneSpread"}]}

  - name: no pod can opt out of the eviction rule
    input: {<<: *replica, metadata: {name: web, annotations: {<<: *blocker, podkeel.dev/skip: evictionAnnotations}}}
    expect: {allowed: false, findings: [{action: deny}, {action: warn, message: only an exemption}]}
