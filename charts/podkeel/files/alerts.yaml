groups:
  - name: podkeel
    rules:
      - alert: PodkeelFailingOpen
        expr: sum by (name) (increase(apiserver_admission_webhook_fail_open_count{name=~".+[.]podkeel[.]dev"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API server is admitting requests without podkeel.
          description: Once it is back, podkeel scan lists the pods that it missed.
      - alert: PodkeelFailingClosed
        expr: sum by (name) (increase(apiserver_admission_webhook_rejection_count{name=~".+[.]podkeel[.]dev", error_type="calling_webhook_error"}[5m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The API server is refusing requests because it cannot call podkeel.
      - alert: PodkeelErrors
        expr: sum(rate(podkeel_requests_total{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: podkeel cannot decide some requests. Its log says why.
      - alert: PodkeelPoliciesInvalid
        expr: min(podkeel_policy_files_valid) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The policy files are invalid. Running replicas keep the last good set, and new ones will not start.
      - alert: PodkeelClusterFactsStale
        expr: min(podkeel_cluster_facts_current) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: podkeel cannot watch namespaces, nodes or priority classes.
      - alert: PodkeelCertificateExpiring
        expr: min(podkeel_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate that podkeel serves expires within a week.
