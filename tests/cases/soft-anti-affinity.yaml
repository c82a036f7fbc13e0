apiVersion: podkeel.dev/v1
kind: PolicyTest
policy: {mode: enforce, rules: {softAntiAffinity: {}}}
namespace: shop
cases:
  - name: a term between replicas becomes preferred, for one revision, after those already there
    input: &replica
      apiVersion: v1
      kind: Pod
      metadata:
        generateName: web-5d9f-
        labels: {app: web, component: api, tier: front, pod-template-hash: 5d9f}
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d9f, uid: "1", controller: true}]
      spec: &spec
        containers: [{name: app, image: app}]
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - &own {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web, component: api}}}
            preferredDuringSchedulingIgnoredDuringExecution:
              - &wish {weight: 5, podAffinityTerm: &other {<<: *own, labelSelector: {matchLabels: {app: db}}}}
    expect:
      pod:
        metadata: {labels: {podkeel.dev/softened: null}}
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: null
              preferredDuringSchedulingIgnoredDuringExecution:
                - *wish
                - weight: 100
                  podAffinityTerm: &narrowed
                    <<: *own
                    labelSelector: &revision {matchLabels: {app: web, component: api, pod-template-hash: 5d9f}}
          topologySpreadConstraints:
            - &node {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: *revision}

  - name: on 1.32 to 1.35 the term stays required against pods that were never softened
    kubernetesVersion: "1.34"
    input: *replica
    expect:
      pod:
        metadata: {labels: {podkeel.dev/softened: "true"}}
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - <<: *own
                  labelSelector:
                    matchLabels: {app: web, component: api}
                    matchExpressions: [{key: podkeel.dev/softened, operator: DoesNotExist}]

  - name: 1.31 needs no such term
    kubernetesVersion: "1.31"
    input: *replica
    expect: &nothing-required
      changed: true
      pod: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: null}}}}

  - name: nor does a bare pod
    kubernetesVersion: "1.34"
    input: {<<: *replica, metadata: {name: web, labels: {app: web, component: api}}}
    expect: *nothing-required

  - name: with zoneSpread, its hostname constraint gets skew 1
    policy: {mode: enforce, rules: {zoneSpread: {}, softAntiAffinity: {}}}
    input: *replica
    expect:
      pod:
        metadata: {annotations: {podkeel.dev/applied: "zoneSpread,softAntiAffinity"}}
        spec:
          topologySpreadConstraints:
            - &zone {<<: *node, topologyKey: topology.kubernetes.io/zone, nodeTaintsPolicy: Honor}
            - *node

  - name: nodeSkew none holds here too
    policy: {mode: enforce, rules: {zoneSpread: {nodeSkew: none}, softAntiAffinity: {}}}
    input: *replica
    expect: {pod: {spec: {topologySpreadConstraints: [*zone]}}}

  - name: the hostname constraint is added beside the author's on other keys
    input: {<<: *replica, spec: {<<: *spec, topologySpreadConstraints: [*zone]}}
    expect: {pod: {spec: {topologySpreadConstraints: [*zone, *node]}}}

  - name: but not beside the author's own hostname constraint
    input: {<<: *replica, spec: {<<: *spec, topologySpreadConstraints: [&loose {<<: *node, maxSkew: 4}]}}
    expect: {changed: true, pod: {spec: {topologySpreadConstraints: [*loose]}}}

  - name: a term against another workload is kept
    input: &isolated
      <<: *replica
      spec: {<<: *spec, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [*other]}}}
    expect: {changed: false, findings: [{action: skip, message: other workloads}]}

  - name: terms all moves it as it is, with the weight given
    policy: {mode: enforce, rules: {softAntiAffinity: {terms: all, weight: 5}}}
    kubernetesVersion: "1.34"
    input: *isolated
    expect:
      pod:
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: null
              preferredDuringSchedulingIgnoredDuringExecution: [*wish]

  - name: a wider term stays required against whatever differs in an identity label
    input: &wide
      <<: *replica
      spec:
        <<: *spec
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: [{<<: *own, labelSelector: &front {matchLabels: {tier: front}}}]
    expect:
      pod:
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {<<: *own, labelSelector: {<<: *front, matchExpressions: [{key: app, operator: NotIn, values: [web]}]}}
                - {<<: *own, labelSelector: {<<: *front, matchExpressions: [{key: component, operator: NotIn, values: [api]}]}}

  - name: with no identity label, a wider term stays hard
    input: {<<: *wide, metadata: {name: web, labels: {tier: front, service: web}}}
    expect: {changed: false, findings: [{action: skip, message: no identity label}]}

  - name: with no identity label, a term that pins all but injected labels is the workload's own
    input: {<<: *wide, metadata: {name: web, labels: {tier: front, security.istio.io/tlsMode: istio}}}
    expect: *nothing-required

  - name: a term across namespaces stays required against the others
    input:
      <<: *replica
      spec:
        <<: *spec
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: [{<<: *own, namespaceSelector: {}}]
    expect:
      pod:
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - <<: *own
                  namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [shop]}]}
              preferredDuringSchedulingIgnoredDuringExecution:
                - {weight: 100, podAffinityTerm: {<<: *narrowed, namespaceSelector: {}}}

  - name: terms that only select other namespaces or other revisions are kept
    input:
      <<: *replica
      spec:
        <<: *spec
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {<<: *own, namespaces: [elsewhere]}
              - {<<: *own, namespaceSelector: {matchLabels: {team: other}}}
              - {<<: *own, mismatchLabelKeys: [pod-template-hash]}
    expect: {changed: false}

  - name: matchLabelKeys that name the revision are moved with the term, and not doubled
    input:
      <<: *replica
      spec:
        <<: *spec
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: [&keyed {<<: *own, matchLabelKeys: [pod-template-hash]}]
    expect:
      pod:
        spec:
          affinity:
            podAntiAffinity:
              preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: *keyed}]

  - name: topologyKeys limits the rule
    policy: {mode: enforce, rules: {softAntiAffinity: {topologyKeys: [topology.kubernetes.io/zone]}}}
    input: *replica
    expect: {changed: false}

  - name: hostNetwork pods stay hard
    input: &host {<<: *replica, spec: {<<: *spec, hostNetwork: true}}
    expect: {changed: false}

  - name: pods with claims stay hard
    input: &claim {<<: *replica, spec: {<<: *spec, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
    expect: {changed: false}

  - name: StatefulSets stay hard
    input: &stateful
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web, component: api}}, spec: *spec}
    expect: {changed: false}

  - name: includeHostNetwork
    policy: {mode: enforce, rules: {softAntiAffinity: {includeHostNetwork: true}}}
    input: *host
    expect: *nothing-required

  - name: includeVolumeClaims
    policy: {mode: enforce, rules: {softAntiAffinity: {includeVolumeClaims: true}}}
    input: *claim
    expect: *nothing-required

  - name: includeStatefulSets
    policy: {mode: enforce, rules: {softAntiAffinity: {includeStatefulSets: true}}}
    input: *stateful
    expect: *nothing-required

  - name: DaemonSets are left alone
    input: {<<: *stateful, kind: DaemonSet}
    expect: {changed: false, findings: [{action: skip, message: DaemonSet}]}
