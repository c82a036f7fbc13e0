# Try: podkeel test examples/policy-test.yaml
apiVersion: podkeel.dev/v1
kind: PolicyTest
policies: ../policies/long-jobs.yaml
cases:
  - name: a service may not hold its node
    input: &runner
      apiVersion: v1
      kind: Pod
      metadata:
        name: runner-1
        annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
    expect:
      allowed: false

  - name: a runner in ci may
    namespace: ci
    input: *runner
    expect:
      allowed: true
      findings: [{action: skip, message: exempt}]
