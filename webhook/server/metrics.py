"""The webhook's metrics. Label values come from policies and fixed lists, never from requests."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import Gauge
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from webhook.engine.decision import Decision
from webhook.process.metrics import registry
from webhook.rules.zone_spread import NODE_WITHOUT_ZONE, ZoneSpread

_BOUNDS = (0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5)
_RESULTS = {"mutate": ("allowed", "patched", "error"), "validate": ("allowed", "denied", "error")}

_Counts = dict[tuple[str, ...], int]


class _Requests(Collector):
    """Only the event loop counts, and the stock counters' locks cost a twentieth of its CPU."""

    def __init__(self) -> None:
        self._results: _Counts = {(name, each): 0 for name in _RESULTS for each in _RESULTS[name]}
        self._findings: _Counts = defaultdict(int)
        # From zero, or an alert would miss the first increase.
        self._skips: _Counts = defaultdict(int, {(ZoneSpread.name, NODE_WITHOUT_ZONE): 0})
        self._buckets = {name: [0] * (len(_BOUNDS) + 1) for name in _RESULTS}
        self._seconds = dict.fromkeys(_RESULTS, 0.0)

    def count(self, webhook: str, seconds: float, decision: Decision | None) -> None:
        """No decision means that the request failed."""
        self._buckets[webhook][bisect_left(_BOUNDS, seconds)] += 1
        self._seconds[webhook] += seconds
        result = "error"
        if decision is not None:
            result = "patched" if decision.patch else "allowed" if decision.allowed else "denied"
            for finding in decision.findings:
                self._findings[finding.policy, finding.rule, finding.action] += 1
            for skip in decision.skips if webhook == "mutate" else ():
                self._skips[skip] += 1
        self._results[webhook, result] += 1

    def collect(self) -> Iterator[Metric]:
        yield _counter(
            "requests", "Admission requests by result.", ["webhook", "result"], self._results
        )
        about = "What rules did, or would do under audit. A retried or dry-run request counts too."
        yield _counter("findings", about, ["policy", "rule", "action"], self._findings)
        about = "New pods that a rule left alone for a reason that an operator can end."
        yield _counter("pods_skipped", about, ["rule", "reason"], self._skips)
        about = "Time to the answer from a request's last byte, or its headers if it broke off."
        duration = HistogramMetricFamily(
            "podkeel_request_duration_seconds", about, labels=["webhook"]
        )
        for name, counts in self._buckets.items():
            buckets = zip([*map(str, _BOUNDS), "+Inf"], accumulate(counts), strict=True)
            duration.add_metric([name], list(buckets), self._seconds[name])
        yield duration


def _counter(name: str, about: str, labels: list[str], counts: _Counts) -> Metric:
    family = CounterMetricFamily(f"podkeel_{name}", about, labels=labels)
    # A copy, since another thread serves the metrics.
    for values, count in counts.copy().items():
        family.add_metric(values, count)
    return family


requests = _Requests()
registry.register(requests)
certificate_expiry = Gauge(
    "podkeel_certificate_expiry_timestamp_seconds",
    "When the certificate being served expires.",
    registry=registry,
)
