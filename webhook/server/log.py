"""JSON log lines, written by a thread so that a stalled reader cannot stall admissions."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

import msgspec

from webhook.decision import Decision, Finding
from webhook.objects import Fields, Json, Object
from webhook.server.review import Request
from webhook.text import clip
from webhook.workload import Workload

_WAITING_BYTES = 4 * 2**20
_FLUSH_SECONDS = 0.05
_NAME_CHARACTERS = 253


class _DecisionLine(Fields):
    """Names and findings only: a pod's spec holds secrets."""

    time: datetime
    level: Literal["info"]
    message: Literal["decision"]
    webhook: str
    uid: str
    operation: str
    namespace: str
    kind: str
    name: str
    allowed: bool
    findings: list[Finding]
    dry_run: bool = False
    withheld_patch: list[Json] = []


class Log(logging.Handler):
    def __init__(self, descriptor: int, on_drop: Callable[[], None]) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._on_drop = on_drop
        self._lines: deque[bytes] = deque()
        # Only a rough measure of the backlog, so no lock.
        self._queued_bytes = self._written_bytes = 0
        self._encode = msgspec.json.Encoder().encode
        threading.Thread(target=self._keep_writing, name="log", daemon=True).start()

    def decision(
        self, webhook: str, request: Request[Object], workload: Workload, decision: Decision
    ) -> None:
        line = _DecisionLine(
            datetime.now(UTC),
            "info",
            "decision",
            webhook,
            request.uid[:_NAME_CHARACTERS],
            request.operation,
            workload.namespace[:_NAME_CHARACTERS],
            workload.kind[:_NAME_CHARACTERS],
            workload.name[:_NAME_CHARACTERS],
            decision.allowed,
            decision.findings,
            bool(request.dry_run),
            decision.withheld_patch,
        )
        self._queue(self._encode(line))

    def emit(self, record: logging.LogRecord) -> None:
        message = clip(self.format(record), 8192).encode(errors="replace").decode()
        line = {"time": datetime.now(UTC), "level": record.levelname.lower(), "message": message}
        self._queue(self._encode(line))

    def drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._written_bytes < self._queued_bytes and time.monotonic() < deadline:
            time.sleep(0.01)

    def _queue(self, line: bytes) -> None:
        if self._queued_bytes - self._written_bytes > _WAITING_BYTES:
            self._on_drop()
            return
        self._queued_bytes += len(line) + 1
        self._lines.append(line)

    def _keep_writing(self) -> None:
        while True:
            time.sleep(_FLUSH_SECONDS)
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            batch = b"\n".join([*lines, b""])
            try:
                rest = memoryview(batch)
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            except OSError:
                for _ in lines:
                    self._on_drop()
            self._written_bytes += len(batch)
