"""Prometheus metrics. Label values come from policies and fixed lists, never from requests."""

from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

disable_created_metrics()  # type: ignore[no-untyped-call]
registry = CollectorRegistry()
ProcessCollector(registry=registry)

_requests = Counter(
    "podkeel_requests",
    "Admission requests by result: allowed, patched, denied or error.",
    ["webhook", "result"],
    registry=registry,
)
_findings = Counter(
    "podkeel_findings",
    "What rules did, or would do under audit. A retried or dry-run request counts too.",
    ["policy", "rule", "action"],
    registry=registry,
)
duration = Histogram(
    "podkeel_request_duration_seconds",
    "Time from a request's last byte to its answer.",
    ["webhook"],
    buckets=(0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5),
    registry=registry,
)
policies = Gauge("podkeel_policies", "Policies in force.", registry=registry)
policies_valid = Gauge(
    "podkeel_policy_files_valid",
    "0 while the policy files are invalid and the last good set is in force.",
    registry=registry,
)
reloads = Counter(
    "podkeel_policy_reloads", "Policy reloads by result.", ["result"], registry=registry
)
cluster_current = Gauge(
    "podkeel_cluster_facts_current", "0 while a watch on the API server is down.", registry=registry
)
certificate_expiry = Gauge(
    "podkeel_certificate_expiry_timestamp_seconds",
    "When the certificate being served expires.",
    registry=registry,
)
dropped_log_lines = Counter(
    "podkeel_log_lines_dropped", "Log lines that the reader did not take.", registry=registry
)

# Looking a child up by its labels costs more than counting it.
requests = cache(_requests.labels)
findings = cache(_findings.labels)

for _webhook in ("mutate", "validate"):
    for _result in ("allowed", "patched" if _webhook == "mutate" else "denied", "error"):
        requests(_webhook, _result)
for _result in ("ok", "failed"):
    reloads.labels(_result)
