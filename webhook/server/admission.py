"""Takes a request to the engine, and makes the live reads that a decision turns out to need."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from webhook.cluster import lookups
from webhook.cluster.client import Client, ClusterError
from webhook.engine.deciding import NO_EVIDENCE, Engine
from webhook.engine.decision import Decision
from webhook.errors import PodkeelError
from webhook.kube.objects import MIRROR_ANNOTATION, NAMESPACE_NAME, Labels, Object
from webhook.kube.workload import Workload
from webhook.rules import is_judged
from webhook.rules.contract import Evidence
from webhook.server.review import Request

_CONTROL_PLANE_USERS = ("system:kube-controller-manager", "system:serviceaccount:kube-system:")


class UndecidedError(PodkeelError):
    """Answered with an HTTP error, so that the operator's failurePolicy rules."""


class Admission:
    def __init__(self, engine: Engine, client: Client | None = None) -> None:
        # Replaced whole on a policy reload.
        self.engine = engine
        self._client = client
        self._readers = ThreadPoolExecutor(max_workers=16, thread_name_prefix="live-read")

    async def decide(
        self, request: Request[Object], mutating: bool, audit_only: bool = False
    ) -> tuple[Workload | None, Decision]:
        resource = request.object
        if resource is None or not _concerns_us(request, resource, mutating):
            return None, Decision()
        engine = replace(self.engine, audit_only=True) if audit_only else self.engine
        kind = request.kind.kind
        namespace = request.namespace or resource.metadata.namespace
        labels = engine.facts.namespaces.get(namespace)
        if labels is None:
            labels = await self._namespace_labels(namespace)
        workload, evidence = Workload(kind, resource, namespace, labels), NO_EVIDENCE
        if request.operation == "UPDATE":
            stored = request.old_object or Object()
            if mutating:
                return workload, engine.restore(workload, stored)
            user = request.user_info.username if request.user_info else ""
            before = Workload(kind, stored, namespace, labels)
            evidence = Evidence(before, user.startswith(_CONTROL_PLANE_USERS))
        step = engine.mutate if mutating else engine.validate
        decision = step(workload, evidence)
        if decision.questions and self._client:
            for question, is_enforced in decision.questions.items():
                try:
                    evidence = await self._read(
                        partial(lookups.answer, self._client, question, workload, evidence)
                    )
                except UndecidedError:
                    # An audit must not fail a request, even under failurePolicy: Fail.
                    if is_enforced:
                        raise
            decision = step(workload, evidence)
        return workload, decision

    async def _namespace_labels(self, name: str) -> Labels:
        if (client := self._client) and self.engine.policies.read_namespace_labels:
            return await self._read(lambda: lookups.namespace_labels(client, name))
        return {NAMESPACE_NAME: name}

    async def _read[Result](self, read: Callable[[], Result]) -> Result:
        try:
            async with asyncio.timeout(lookups.TIMEOUT_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._readers, read)
        except ClusterError as error:
            raise UndecidedError(str(error)) from None
        except TimeoutError:
            raise UndecidedError("the API server did not answer a read in time") from None


def _concerns_us(request: Request[Object], resource: Object, mutating: bool) -> bool:
    kind = request.kind
    if request.operation not in ("CREATE", "UPDATE") or not is_judged(kind.group, kind.kind):
        return False
    if kind.kind != "Pod":
        return not (mutating or request.sub_resource)
    # A write to pods/status can change annotations; no other subresource's can.
    if request.sub_resource and (mutating or request.sub_resource != "status"):
        return False
    # Anyone can write the annotation, so the sender must be a node too.
    user = request.user_info
    return not (
        MIRROR_ANNOTATION in resource.metadata.annotations
        and user is not None
        and user.username.startswith("system:node:")
    )
