"""Steady pod creation, while a test disturbs the webhook."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.harness.manifests import pod

_LONGEST_SECONDS = 240


@contextmanager
def no_request_fails(cluster, namespace):
    done, deadline = threading.Event(), time.monotonic() + _LONGEST_SECONDS

    def create_pods():
        sent, failures = 0, []
        with cluster.client(cluster.token) as api:
            while not done.wait(0.01) and time.monotonic() < deadline:
                response = api.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", json=pod())
                sent += 1
                if not response.is_success or "podkeel.dev/applied" not in response.text:
                    failures.append(response.text[:400])
        return sent, failures

    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(create_pods) for _ in range(3)]
        try:
            yield
        finally:
            done.set()
    for sent, failures in (sender.result() for sender in senders):
        assert failures == []
        assert sent > 10
