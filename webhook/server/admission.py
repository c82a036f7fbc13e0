"""Takes a request to the engine, and makes the live reads that a decision turns out to need."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from webhook.cluster import lookups
from webhook.cluster.client import Client, ClusterError
from webhook.decision import Action, Decision
from webhook.engine import Engine
from webhook.errors import PodkeelError
from webhook.objects import MIRROR_ANNOTATION, NAMESPACE_NAME, Labels, Object
from webhook.rules.eviction_annotations import Change
from webhook.server.review import Request
from webhook.workload import UnknownNamespaceError, Workload, is_judged, template_of

_Result = TypeVar("_Result")


class UndecidedError(PodkeelError):
    """Answered with an HTTP error, so that the operator's failurePolicy rules."""


class Admission:
    def __init__(self, engine: Engine, client: Client | None = None) -> None:
        # Replaced whole on a policy reload.
        self.engine = engine
        self._client = client
        self._readers = ThreadPoolExecutor(max_workers=16, thread_name_prefix="live-read")

    async def decide(
        self, request: Request[Object], mutating: bool
    ) -> tuple[Workload | None, Decision]:
        resource = request.object
        if resource is None or not _concerns_us(request, resource, mutating):
            return None, Decision()
        engine, kind = self.engine, request.kind.kind
        namespace = request.namespace or resource.metadata.namespace
        labels = engine.facts.namespaces.get(namespace)
        # A second round only if the namespace is unknown and its labels turn out to matter.
        while True:
            workload = Workload(kind, resource, namespace, labels)
            try:
                if request.operation == "CREATE":
                    return workload, engine.mutate(workload) if mutating else engine.validate(
                        workload
                    )
                stored = request.old_object or Object()
                if mutating:
                    return workload, engine.restore(workload, stored)
                before = template_of(kind, stored) or Object()
                return workload, await self._validate_update(engine, workload, before)
            except UnknownNamespaceError:
                labels = await self._namespace_labels(namespace)

    async def _validate_update(
        self, engine: Engine, workload: Workload, before: Object
    ) -> Decision:
        decision, client = engine.validate(workload, Change(before)), self._client
        if (
            not client
            or workload.is_pod
            or (decision.allowed and not decision.has(Action.WOULD_DENY))
        ):
            return decision
        try:
            retained = await self._read(lambda: lookups.retained_templates(client, workload))
        except UndecidedError:
            # An audit must not fail a request, even under failurePolicy: Fail.
            if decision.allowed:
                return decision
            raise
        return engine.validate(workload, Change(before, retained))

    async def _namespace_labels(self, name: str) -> Labels:
        if client := self._client:
            return await self._read(lambda: lookups.namespace_labels(client, name))
        return {NAMESPACE_NAME: name}

    async def _read(self, read: Callable[[], _Result]) -> _Result:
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
