apiVersion: podkeel.dev/v1
kind: PolicyTest
policy: {mode: enforce, rules: {softAntiAffinity: {whenUnsatisfiable: ScheduleAnyway}}}
namespace: shop
cases:
  - name: a term between replicas becomes preferred for one revision, and stays required against other workloads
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
        metadata: {labels: {podkeel.dev/softened: 2f1315e0d224}}
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - &others
                  <<: *own
                  labelSelector:
                    matchLabels: {app: web, component: api}
                    matchExpressions: &not-web [{key: podkeel.dev/softened, operator: NotIn, values: [2f1315e0d224]}]
              preferredDuringSchedulingIgnoredDuringExecution:
                - *wish
                - weight: 100
                  podAffinityTerm: &narrowed
                    <<: *own
                    labelSelector: &revision {matchLabels: {app: web, component: api, pod-template-hash: 5d9f}}
          topologySpreadConstraints:
            - &node {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: *revision}
            - &built-in-zone {<<: *node, topologyKey: &zone-key topology.kubernetes.io/zone, maxSkew: 5, nodeTaintsPolicy: Honor}

  - name: by default its replicas also wait for three nodes
    policy: &waits {mode: enforce, rules: {softAntiAffinity: {}}}
    autoscaler: true
    input: *replica
    expect:
      pod:
        metadata: {labels: &waiting {podkeel.dev/node-wait: softAntiAffinity.2f1315e0d224}}
        spec:
          topologySpreadConstraints:
            - *node
            - <<: *node
              whenUnsatisfiable: DoNotSchedule
              minDomains: 3
              nodeTaintsPolicy: Honor
              labelSelector: {matchLabels: {<<: *waiting, app: web, component: api, pod-template-hash: 5d9f}}
            - *built-in-zone

  - name: a term stays hard where the author's hard constraint leaves no room for a wait
    policy: *waits
    input: {<<: *replica, spec: {<<: *spec, topologySpreadConstraints: [{<<: *node, whenUnsatisfiable: DoNotSchedule}]}}
    expect: {changed: false, findings: [{action: skip, message: could not wait}]}

  - name: with terms all, on 1.32 to 1.35, the term stays required against pods that were never softened
    policy: &all {mode: enforce, rules: {softAntiAffinity: {terms: all, weight: 5}}}
    kubernetesVersion: "1.34"
    input: *replica
    expect:
      pod:
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - <<: *own
                  labelSelector:
                    matchLabels: {app: web, component: api}
                    matchExpressions: [{key: podkeel.dev/softened, operator: DoesNotExist}]

  - name: 1.31 needs no such term
    policy: *all
    kubernetesVersion: "1.31"
    input: *replica
    expect:
      pod: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: null}}}}

  - name: with zoneSpread, the hostname constraint has skew 1
    policy: {mode: enforce, rules: {zoneSpread: {}, softAntiAffinity: &soft {whenUnsatisfiable: ScheduleAnyway}}}
    input: &plain
      <<: *replica
      spec: {<<: *spec, affinity: {podAntiAffinity: &only-own {requiredDuringSchedulingIgnoredDuringExecution: [*own]}}}
    expect: &zone-and-node
      pod:
        metadata: {annotations: {podkeel.dev/applied: "zoneSpread,softAntiAffinity"}}
        spec: {topologySpreadConstraints: [&zone {<<: *built-in-zone, maxSkew: 1}, *node]}

  - name: the nodeSkew of zoneSpread does not silence it
    policy: {mode: enforce, rules: {zoneSpread: {nodeSkew: none}, softAntiAffinity: *soft}}
    input: *plain
    expect: *zone-and-node

  - name: a pod that zoneSpread leaves alone keeps the scheduler's own zone spread
    policy: {mode: enforce, rules: {zoneSpread: {}, softAntiAffinity: *soft}}
    input:
      <<: *replica
      spec:
        <<: *spec
        affinity:
          podAntiAffinity: *only-own
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
              - {weight: 1, preference: {matchExpressions: [{key: spot, operator: Exists}]}}
    expect: {pod: {spec: {topologySpreadConstraints: [*node, *built-in-zone]}}}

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
    policy: *all
    kubernetesVersion: "1.34"
    input: *isolated
    expect:
      pod:
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: null
              preferredDuringSchedulingIgnoredDuringExecution: [*wish]

  - name: a wider term stays required against every other workload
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
                - {<<: *own, labelSelector: {<<: *front, matchExpressions: *not-web}}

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
                - {<<: *others, namespaceSelector: {}}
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
    expect: {changed: true}

  - name: includeVolumeClaims
    policy: {mode: enforce, rules: {softAntiAffinity: {includeVolumeClaims: true}}}
    input: *claim
    expect: {changed: true}

  - name: includeStatefulSets
    policy: {mode: enforce, rules: {softAntiAffinity: {includeStatefulSets: true}}}
    input: *stateful
    expect: {changed: true}

  - name: a writable hostPath keeps the term hard
    input: &writes
      <<: *replica
      spec: &mounts
        <<: *spec
        volumes: [{name: lock, hostPath: {path: /run/lock}}]
        containers: [{name: app, image: app, volumeMounts: [{name: lock, mountPath: /lock}]}]
    expect: &guards-the-node {changed: false, findings: [{action: skip, message: includeHostAccess}]}

  - name: so does one in an init container
    input:
      <<: *replica
      spec:
        <<: *mounts
        containers: [{name: app, image: app}]
        initContainers: [{name: init, image: app, volumeMounts: [{name: lock, mountPath: /lock}]}]
    expect: *guards-the-node

  - name: so does a privileged container
    input: {<<: *replica, spec: {<<: *spec, containers: [{name: app, image: app, securityContext: {privileged: true}}]}}
    expect: *guards-the-node

  - name: so does hostIPC
    input: {<<: *replica, spec: {<<: *spec, hostIPC: true}}
    expect: *guards-the-node

  - name: a hostPath that is only read does not
    input:
      <<: *replica
      spec: {<<: *mounts, containers: [{name: app, image: app, volumeMounts: [{name: lock, mountPath: /lock, readOnly: true}]}]}
    expect: {changed: true}

  - name: includeHostAccess
    policy: {mode: enforce, rules: {softAntiAffinity: {includeHostAccess: true}}}
    input: *writes
    expect: {changed: true}

  - name: a wait that gives way to a looser hard spread draws a warning
    policy: {mode: enforce, rules: {softAntiAffinity: {}, zoneSpread: {whenUnsatisfiable: DoNotSchedule}}}
    autoscaler: true
    input: &by-zone
      <<: *replica
      spec:
        <<: *spec
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: [{<<: *own, topologyKey: topology.kubernetes.io/zone}]
    expect:
      pod: {metadata: {labels: {podkeel.dev/zone-wait: null}}}
      findings: &gives-way
        - {action: patch, rule: zoneSpread}
        - {action: patch, rule: softAntiAffinity}
        - {action: warn, rule: softAntiAffinity, message: leaves no room}

  - name: so does one that gives way to a higher skew on a fixed cluster
    policy: {mode: enforce, rules: {softAntiAffinity: {}, zoneSpread: {whenUnsatisfiable: DoNotSchedule, maxSkew: 2}}}
    input: *by-zone
    expect: {findings: *gives-way}

  - name: an audit of the hard spread warns too
    policies:
      - &a {apiVersion: podkeel.dev/v1, kind: Policy, metadata: {name: a}, spec: {mode: enforce, rules: {softAntiAffinity: {}}}}
      - {<<: *a, metadata: {name: b}, spec: {mode: audit, rules: {zoneSpread: {whenUnsatisfiable: DoNotSchedule, maxSkew: 2}}}}
    input: *by-zone
    expect: {findings: [{action: patch}, {action: would-patch}, {action: warn, message: leaves no room}]}

  - name: one that loses nothing by it draws none
    policy: {mode: enforce, rules: {softAntiAffinity: {}, zoneSpread: {whenUnsatisfiable: DoNotSchedule}}}
    input: *by-zone
    expect: {findings: [{action: patch}, {action: patch}]}

  - name: DaemonSets are left alone
    input: {<<: *stateful, kind: DaemonSet}
    expect: {changed: false, findings: [{action: skip, message: DaemonSet}]}
