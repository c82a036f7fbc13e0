apiVersion: podkeel.dev/v1
kind: PolicyTest
policy: {mode: enforce, rules: {zoneSpread: {}}}
cases:
  - name: a Deployment's pods are spread by revision, over zones and nodes
    input: &deployment
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec: &deployment-spec
        selector: {matchLabels: {app: web}}
        template:
          metadata: &web {labels: {app: web, team: shop}}
          spec: &spec {containers: [{name: app, image: app}]}
    expect:
      findings: [{rule: zoneSpread, action: patch}]
      pod:
        metadata: {annotations: {podkeel.dev/applied: zoneSpread}}
        spec:
          topologySpreadConstraints:
            - &zone
              topologyKey: topology.kubernetes.io/zone
              maxSkew: 1
              whenUnsatisfiable: ScheduleAnyway
              nodeTaintsPolicy: Honor
              labelSelector: &revision {matchLabels: {app: web, pod-template-hash: REVISION}}
            - &node
              topologyKey: kubernetes.io/hostname
              maxSkew: 3
              whenUnsatisfiable: ScheduleAnyway
              labelSelector: *revision

  - name: under an autoscaler they also wait for their zone
    autoscaler: true
    input: *deployment
    expect:
      findings: [{action: patch, message: waiting}]
      pod:
        metadata: {labels: &waiting {podkeel.dev/zone-wait: zoneSpread.9470c49b2509}}
        spec:
          topologySpreadConstraints:
            - *zone
            - &waits
              <<: *zone
              whenUnsatisfiable: DoNotSchedule
              minDomains: 3
              labelSelector: {matchLabels: {<<: *waiting, app: web, pod-template-hash: REVISION}}
            - *node

  - name: Wait needs no autoscaler
    policy: {mode: enforce, rules: {zoneSpread: {whenUnsatisfiable: Wait, minDomains: 2}}}
    input: *deployment
    expect: {pod: {spec: {topologySpreadConstraints: [*zone, {<<: *waits, minDomains: 2}, *node]}}}

  - name: ScheduleAnyway never waits
    autoscaler: true
    policy: {mode: enforce, rules: {zoneSpread: {whenUnsatisfiable: ScheduleAnyway}}}
    input: *deployment
    expect: &stays-soft {pod: {spec: {topologySpreadConstraints: [*zone, *node]}}}

  - name: a pod that could preempt ordinary pods stays soft
    autoscaler: true
    input:
      - &high {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
      - &important
        <<: *deployment
        spec: {<<: *deployment-spec, template: {metadata: *web, spec: {<<: *spec, priorityClassName: high}}}
    expect: *stays-soft

  - name: unless its class is everyone's
    autoscaler: true
    input: [{<<: *high, globalDefault: true}, *deployment]
    expect: &does-wait {findings: [{action: patch, message: waiting}]}

  - name: or never preempts
    autoscaler: true
    input: [{<<: *high, preemptionPolicy: Never}, *important]
    expect: *does-wait

  - name: the author's soft constraint gets the waiting one beside it, with the author's skew
    autoscaler: true
    input:
      <<: *deployment
      spec:
        <<: *deployment-spec
        template:
          metadata: *web
          spec: {<<: *spec, topologySpreadConstraints: [{<<: *zone, maxSkew: 2, labelSelector: {matchLabels: {app: web}}}]}
    expect: {pod: {spec: {topologySpreadConstraints: [{<<: *zone, maxSkew: 2}, {<<: *waits, maxSkew: 2}]}}}

  - name: Karpenter gets a looser hostname constraint
    karpenter: true
    input: *deployment
    expect: {pod: {spec: {topologySpreadConstraints: [*zone, *waits, {<<: *node, maxSkew: 5}]}}}

  - name: a number for nodeSkew holds on Karpenter too
    karpenter: true
    policy: {mode: enforce, rules: {zoneSpread: {nodeSkew: 2}}}
    input: *deployment
    expect: {pod: {spec: {topologySpreadConstraints: [*zone, *waits, {<<: *node, maxSkew: 2}]}}}

  - name: every option shapes the constraint
    policy: &hard
      mode: enforce
      rules:
        zoneSpread: {maxSkew: 2, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, minDomains: 3, nodeSkew: none}
    input: *deployment
    expect:
      pod:
        spec:
          topologySpreadConstraints:
            - {<<: *zone, maxSkew: 2, topologyKey: rack, whenUnsatisfiable: DoNotSchedule, minDomains: 3}
            - &built-in {<<: *zone, maxSkew: 5}

  - name: a StatefulSet spans revisions, and its claims keep it soft
    policy: *hard
    input:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        selector: {matchLabels: {app: db}}
        template:
          metadata:
            labels: {app: db, shard: "1", helm.sh/chart: db-1.2.3, app.kubernetes.io/version: "16"}
          spec: *spec
        volumeClaimTemplates:
          - metadata: {name: data}
            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    expect:
      pod:
        spec:
          topologySpreadConstraints:
            - <<: *zone
              maxSkew: 2
              topologyKey: rack
              labelSelector: &members
                matchLabels: {app: db, shard: "1"}
                matchExpressions: [{key: statefulset.kubernetes.io/pod-name, operator: Exists}]
            - {<<: *built-in, labelSelector: *members}

  - name: a Rollout's pod is spread without the labels that change as it is promoted
    policy: &zone-only {mode: enforce, rules: {zoneSpread: {nodeSkew: none, extraKinds: [Job, Cluster]}}}
    input:
      apiVersion: v1
      kind: Pod
      metadata:
        generateName: web-7c4-
        labels: {app: web, role: canary, stage: new, rollouts-pod-template-hash: 7c4}
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7c4, uid: "1", controller: true}]
      spec: *spec
    expect:
      pod:
        spec:
          topologySpreadConstraints:
            - {<<: *zone, labelSelector: {matchLabels: {app: web, rollouts-pod-template-hash: 7c4}}}

  - name: Jobs are left alone by default
    input: &job
      apiVersion: batch/v1
      kind: Job
      metadata: {name: report}
      spec: {template: {spec: {<<: *spec, restartPolicy: Never}}}
    expect: {changed: false, findings: [{action: skip, message: extraKinds}]}

  - name: extraKinds spreads a Job by its name
    policy: *zone-only
    input: *job
    expect:
      pod:
        spec:
          topologySpreadConstraints:
            - {<<: *zone, labelSelector: {matchLabels: {batch.kubernetes.io/job-name: report}}}

  - name: extraKinds spreads an operator's pods, without per-pod and changing labels
    policy: *zone-only
    input:
      apiVersion: v1
      kind: Pod
      metadata:
        name: pg-1
        labels: {cnpg.io/cluster: pg, cnpg.io/instanceName: pg-1, member: pg-1, role: primary}
        ownerReferences: [{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: pg, uid: "1", controller: true}]
      spec: *spec
    expect:
      pod: {spec: {topologySpreadConstraints: [{<<: *zone, labelSelector: {matchLabels: {cnpg.io/cluster: pg}}}]}}

  - name: another project's StatefulSet is not the built-in kind
    input:
      apiVersion: v1
      kind: Pod
      metadata:
        <<: *web
        name: web-0
        ownerReferences: [{apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet, name: web, uid: "1", controller: true}]
      spec: *spec
    expect: {changed: false}

  - name: a pod with no usable label gets nothing
    input: {apiVersion: v1, kind: Pod, metadata: {name: lone, labels: {version: v1}}, spec: *spec}
    expect: {changed: false, findings: [{action: skip, message: no label}]}

  - name: a pod that names its node gets nothing
    input: &pod
      apiVersion: v1
      kind: Pod
      metadata: {name: web, labels: {app: web, pod-template-hash: REVISION}}
      spec: {<<: *spec, nodeName: somewhere}
    expect: {changed: false}

  - name: a bare pod that finishes is no service
    input: {<<: *pod, spec: {<<: *spec, restartPolicy: Never}}
    expect: {changed: false, findings: [{action: skip, message: not a service}]}

  - name: another scheduler's pod gets nothing
    input: &packed {<<: *pod, spec: {<<: *spec, schedulerName: packer}}
    expect: {changed: false, findings: [{action: skip, message: extraSchedulers}]}

  - name: unless the policy names that scheduler
    policy: {mode: enforce, rules: {zoneSpread: {extraSchedulers: [packer]}}}
    input: *packed
    expect: {changed: true}

  - name: the scheduler that GKE names by itself counts as the default
    input: {<<: *pod, spec: {<<: *spec, schedulerName: gke.io/optimize-utilization-scheduler}}
    expect: {changed: true}

  - name: a system pod gets nothing
    input: {<<: *pod, spec: {<<: *spec, priorityClassName: system-node-critical}}
    expect: {changed: false}

  - name: a pod pinned to one zone by selector gets nothing
    input: {<<: *pod, spec: {<<: *spec, nodeSelector: {topology.kubernetes.io/zone: a}}}
    expect: {changed: false, findings: [{action: skip, message: pinned}]}

  - name: a pod pinned to one zone by affinity gets nothing
    input:
      <<: *pod
      spec:
        <<: *spec
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - &in-a {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}
    expect: {changed: false}

  - name: a pod allowed in two zones is spread
    input:
      <<: *pod
      spec:
        <<: *spec
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - *in-a
                - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]
    expect: {changed: true}

  - name: a preferred node affinity is not outvoted
    input: &prefers
      <<: *pod
      spec:
        <<: *spec
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: *in-a}]
    expect: {changed: false}

  - name: unless the option says so
    policy: {mode: enforce, rules: {zoneSpread: {includePreferredNodeAffinity: true}}}
    input: *prefers
    expect: {changed: true}

  - name: a pod that must join another stays soft
    policy: {mode: enforce, rules: {zoneSpread: {whenUnsatisfiable: DoNotSchedule}}}
    input:
      <<: *pod
      spec:
        <<: *spec
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}}
    expect: {pod: {spec: {topologySpreadConstraints: [*zone, *node]}}}

  - name: a constraint on another key gets the zone beside it, and no hostname one
    input:
      <<: *pod
      spec:
        <<: *spec
        topologySpreadConstraints:
          - &rack {topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
    expect: {pod: {spec: {topologySpreadConstraints: [*rack, *zone]}}}

  - name: the author's hard constraint stays, and gets a soft one per revision
    input: &authors-hard
      <<: *pod
      spec:
        <<: *spec
        topologySpreadConstraints: [&hard-zone {<<: *rack, topologyKey: topology.kubernetes.io/zone}]
    expect: {pod: {spec: {topologySpreadConstraints: [*hard-zone, *zone]}}}

  - name: perRevision off leaves the author's constraint alone
    policy: {mode: enforce, rules: {zoneSpread: {perRevision: false}}}
    input: *authors-hard
    expect: {changed: false}

  - name: the author's soft constraint is narrowed, also beside a hard one
    input:
      <<: *pod
      spec:
        <<: *spec
        topologySpreadConstraints: [*hard-zone, &soft-zone {<<: *hard-zone, whenUnsatisfiable: ScheduleAnyway}]
    expect:
      pod: {spec: {topologySpreadConstraints: [*hard-zone, {<<: *soft-zone, labelSelector: *revision}]}}

  - name: the revision is never written beside matchLabelKeys that name it
    input:
      <<: *pod
      spec: {<<: *spec, topologySpreadConstraints: [{<<: *soft-zone, matchLabelKeys: [pod-template-hash]}]}
    expect: {changed: false}

  - name: a wider selector stays as written
    input:
      <<: *pod
      metadata: {name: web, labels: {app: web, component: api, pod-template-hash: "1"}}
      spec: {<<: *spec, topologySpreadConstraints: [*soft-zone]}
    expect: {changed: false, findings: [{action: skip, message: other workloads}]}

  - name: a selector that misses its own pods draws a warning
    input:
      <<: *deployment
      spec:
        <<: *deployment-spec
        template:
          metadata: *web
          spec:
            <<: *spec
            topologySpreadConstraints: [{<<: *soft-zone, labelSelector: {matchLabels: {app: wbe}}}]
    expect: {changed: false, findings: [{action: warn, message: does not select}]}

  - name: so does an empty selector, which the scheduler counts as none
    input: {<<: *pod, spec: {<<: *spec, topologySpreadConstraints: [{<<: *soft-zone, labelSelector: {}}]}}
    expect: {changed: false, findings: [{action: warn}]}
