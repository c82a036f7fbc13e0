apiVersion: podkeel.dev/v1
kind: PolicyTest
policy: {mode: enforce, rules: {evictionAnnotations: {}}}
cases:
  - name: a bare pod with a blocker is denied
    input: &pod
      apiVersion: v1
      kind: Pod
      metadata: &blocked
        name: web
        labels: {app: web}
        annotations: &blocker {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
      spec: &spec {containers: [{name: app, image: app}]}
    expect: &denied {allowed: false, changed: false, findings: [{action: deny, message: PodDisruptionBudget}]}

  - name: so is a Deployment
    input: &deployment
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec: &workload
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web}, annotations: *blocker}, spec: *spec}
    expect: *denied

  - name: on-completion blocks
    input: {<<: *pod, metadata: {name: web, annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: on-completion}}}
    expect: *denied

  - name: a Karpenter duration blocks
    input: &hour {<<: *pod, metadata: {name: web, annotations: {karpenter.sh/do-not-disrupt: 1h}}}
    expect: *denied

  - name: allowDurationsUpTo admits one that is short enough
    policy: {mode: enforce, rules: {evictionAnnotations: {allowDurationsUpTo: 60m}}}
    input: *hour
    expect: &quiet {changed: false, findings: []}

  - name: and no longer one
    policy: {mode: enforce, rules: {evictionAnnotations: {allowDurationsUpTo: 59m}}}
    input: *hour
    expect: {allowed: false, findings: [{action: deny, message: up to 59m}]}

  - name: values that protect nothing are admitted with a warning
    input:
      <<: *pod
      metadata:
        name: web
        annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "False", karpenter.sh/do-not-disrupt: 1d}
    expect:
      findings: [{action: warn, message: '"False" protects nothing'}, {action: warn, message: '"1d" protects nothing'}]

  - name: values that ask for no protection are admitted in silence
    input:
      <<: *pod
      metadata:
        name: web
        annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "true", karpenter.sh/do-not-disrupt: "false"}
    expect: *quiet

  - name: the key on the Deployment itself protects nothing
    input:
      <<: *deployment
      metadata: *blocked
      spec: {<<: *workload, template: {metadata: {labels: {app: web}}, spec: *spec}}
    expect: {findings: [{action: warn, message: on the Deployment itself}]}

  - name: nor does the key as a label
    input: {<<: *pod, metadata: {name: web, labels: *blocker}}
    expect: {findings: [{action: warn, message: as a label}]}

  - name: nor a label's key as an annotation
    policy: {mode: enforce, rules: {evictionAnnotations: {extraTools: [spot-ocean]}}}
    input: {<<: *pod, metadata: {name: web, annotations: {spotinst.io/restrict-scale-down: "true"}}}
    expect: {findings: [{action: warn, message: as an annotation; it is read from labels}]}

  - name: a key that blocks in both places is misplaced in neither
    policy: &both {mode: enforce, rules: {evictionAnnotations: {extraKeys: [{key: pin}, {key: pin, section: labels}]}}}
    input: {<<: *pod, metadata: {name: web, annotations: {pin: "1"}}}
    expect: {allowed: false, findings: [{action: deny}]}

  - name: also as a label
    policy: *both
    input: {<<: *pod, metadata: {name: web, labels: {pin: "1"}}}
    expect: {allowed: false, findings: [{action: deny}]}

  - name: cluster-autoscaler ignores its key on a DaemonSet
    input: {<<: *deployment, kind: DaemonSet}
    expect: {findings: [{action: warn, message: DaemonSet}]}

  - name: Karpenter does not
    input:
      <<: *deployment
      kind: DaemonSet
      spec:
        <<: *workload
        template: {metadata: {labels: {app: web}, annotations: {karpenter.sh/do-not-disrupt: "true"}}, spec: *spec}
    expect: *denied

  - name: a pod that finishes may keep a blocker
    input: {<<: *pod, spec: &once {<<: *spec, restartPolicy: OnFailure}}
    expect: *quiet

  - name: so may a CronJob
    input: &cron-job
      apiVersion: batch/v1
      kind: CronJob
      metadata: {name: nightly}
      spec:
        schedule: "0 0 1 1 *"
        jobTemplate: {spec: {template: {metadata: {annotations: *blocker}, spec: *once}}}
    expect: *quiet

  - name: unless allowFinishing is off
    policy: {mode: enforce, rules: {evictionAnnotations: {allowFinishing: false}}}
    input: *cron-job
    expect: *denied

  - name: a controller's pod is admitted without the key
    input: &replica
      <<: *pod
      metadata:
        <<: *blocked
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: "1", controller: true}]
    expect: &stripped
      findings: [{action: patch}]
      pod:
        metadata:
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: null
            podkeel.dev/removed: cluster-autoscaler.kubernetes.io/safe-to-evict
            podkeel.dev/applied: evictionAnnotations

  - name: controllerPods warn
    policy: {mode: enforce, rules: {evictionAnnotations: {controllerPods: warn}}}
    input: *replica
    expect: &warned {changed: false, findings: [{action: warn}]}

  - name: controllerPods deny
    policy: &deny-all {mode: enforce, rules: {evictionAnnotations: {controllerPods: deny, operatorPods: deny}}}
    input: *replica
    expect: *denied

  - name: an operator's pod draws a warning
    input: &operated
      <<: *pod
      metadata: &by-operator
        <<: *blocked
        ownerReferences: [{apiVersion: agones.dev/v1, kind: GameServer, name: web, uid: "1", controller: true}]
    expect: *warned

  - name: operatorPods strip
    policy: {mode: enforce, rules: {evictionAnnotations: {operatorPods: strip}}}
    input: *operated
    expect: *stripped

  - name: operatorPods deny
    policy: *deny-all
    input: *operated
    expect: *denied

  - name: an operator's workload draws a warning, and its pods keep the key
    input: &operators {<<: *deployment, metadata: {<<: *by-operator, annotations: {}}}
    expect: {changed: false, findings: [{action: warn, message: its pods keep it}]}

  - name: with operatorPods strip, the warning says that they lose it
    policy: {mode: enforce, rules: {evictionAnnotations: {operatorPods: strip}}}
    input: *operators
    expect: {changed: true, findings: [{action: warn, message: removed from new pods}, {action: patch, message: remove}]}

  - name: a Job as owner does not excuse a pod that restarts for ever
    input:
      <<: *pod
      metadata:
        <<: *blocked
        ownerReferences: [{apiVersion: batch/v1, kind: Job, name: made-up, uid: "1", controller: true}]
    expect: *stripped

  - name: a blocker in a Rollout's role metadata is denied with the Rollout
    input:
      apiVersion: argoproj.io/v1alpha1
      kind: Rollout
      metadata: {name: web}
      spec:
        template: {metadata: {labels: {app: web}}, spec: *spec}
        strategy: {canary: {canaryMetadata: {annotations: *blocker}}}
    expect: *denied

  - name: Karpenter's former key draws a warning that names its successor
    input: {<<: *pod, metadata: {name: web, annotations: {karpenter.sh/do-not-evict: "true"}}}
    expect: {findings: [{action: warn, message: its successor is karpenter.sh/do-not-disrupt}]}

  - name: a key that is both label and annotation is stripped where it blocks
    policy: {mode: enforce, rules: {evictionAnnotations: {allowFinishing: false, extraKeys: [{key: pin, section: labels}]}}}
    input:
      <<: *pod
      metadata:
        name: web
        labels: {pin: "1", batch.kubernetes.io/controller-uid: "1"}
        annotations: {pin: "1"}
        ownerReferences: [{apiVersion: batch/v1, kind: Job, name: web, uid: "1", controller: true}]
    expect: {pod: {metadata: {labels: {pin: null}, annotations: {pin: "1", podkeel.dev/removed: pin}}}}

  - name: a stripped annotation is not then said to be misplaced as a label
    input:
      <<: *pod
      metadata:
        name: web
        labels: *blocker
        annotations: *blocker
        ownerReferences: &replica-set [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: "1", controller: true}]
    expect: {findings: [{action: patch, message: holds the node}]}

  - name: nor is an author who wrote both of Karpenter's keys told of the successor
    input:
      <<: *pod
      metadata:
        name: web
        annotations: {karpenter.sh/do-not-evict: "true", karpenter.sh/do-not-disrupt: "true"}
        ownerReferences: *replica-set
    expect: {findings: [{action: patch, message: holds the node}]}

  - name: a spread does not select by a label that is stripped
    policy:
      mode: enforce
      rules:
        zoneSpread: {extraKinds: [Job], nodeSkew: none}
        evictionAnnotations: {allowFinishing: false, extraKeys: [{key: pin, section: labels}]}
    input:
      <<: *pod
      metadata:
        name: web
        labels: {pin: "1", batch.kubernetes.io/controller-uid: "1", batch.kubernetes.io/job-name: web}
        ownerReferences: [{apiVersion: batch/v1, kind: Job, name: web, uid: "1", controller: true}]
    expect:
      pod:
        metadata: {labels: {pin: null}}
        spec:
          topologySpreadConstraints:
            - topologyKey: topology.kubernetes.io/zone
              maxSkew: 1
              whenUnsatisfiable: ScheduleAnyway
              nodeTaintsPolicy: Honor
              labelSelector: {matchLabels: {batch.kubernetes.io/job-name: web}}

  - name: a Deployment's ReplicaSet is not judged again
    input:
      <<: *deployment
      kind: ReplicaSet
      metadata:
        name: web-5d9f
        ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: "1", controller: true}]
    expect: *quiet

  - name: other tools are off by default
    input: &descheduler
      <<: *pod
      metadata: {name: web, annotations: {descheduler.alpha.kubernetes.io/prefer-no-eviction: "false"}}
    expect: *quiet

  - name: the descheduler reads any value as a wish to stay
    policy: {mode: enforce, rules: {evictionAnnotations: {extraTools: [descheduler]}}}
    input: *descheduler
    expect: *denied

  - name: a policy's own key blocks with the values given
    policy: {mode: enforce, rules: {evictionAnnotations: {extraKeys: [{key: example.com/pin, values: [true]}]}}}
    input: {<<: *pod, metadata: {name: web, annotations: {example.com/pin: "true"}}}
    expect: *denied

  - name: ignoreTools turns a default off
    policy: {mode: enforce, rules: {evictionAnnotations: {ignoreTools: [cluster-autoscaler]}}}
    input: *pod
    expect: *quiet
