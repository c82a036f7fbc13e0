"""What uvicorn's connections lack: limits on slow senders, and one packet per answer."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

SENDING_SECONDS = 10
LARGEST_HEADERS_BYTES = 64 * 1024


class _JoinedWrites:
    """Sends an answer's head together with its body, saving a TLS record and a system call."""

    __slots__ = ("_head", "_transport", "close", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.close = transport.close
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            data, self._head = self._head + data, b""
        elif data.startswith(b"HTTP/1.1 200"):
            self._head = data
            return
        self._transport.write(data)


class LimitedConnection(HttpToolsProtocol):
    _sending_timer: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._joined_writes: Any = _JoinedWrites(transport)
        # The API server pools connections that it never used, so these get the full keep-alive.
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        cycle = self.cycle
        in_headers = cycle is None or cycle.response_complete
        if not (in_headers or cycle.more_body):
            if self._sending_timer:
                self._stop_timer()
            return
        if self._sending_timer is None:
            self._sending_timer = self.loop.call_later(SENDING_SECONDS, self.transport.abort)
        if in_headers:
            self._header_bytes += len(data)
            if self._header_bytes > LARGEST_HEADERS_BYTES and not self.transport.is_closing():
                self.send_400_response("the headers are over the limit of 64 KiB")

    def on_body(self, body: bytes) -> None:
        cycle: Any = self.cycle
        if cycle.body or cycle.response_complete:
            super().on_body(body)
        else:
            # Most bodies come whole, and then need neither copying nor flow control.
            cycle.body = body
            cycle.message_event.set()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        # The answer to a POST always has a body to carry its head.
        if cycle.scope["method"] == "POST":
            cycle.transport = self._joined_writes
        super()._start_asgi_task(cycle, app)

    def _stop_timer(self) -> None:
        if self._sending_timer:
            self._sending_timer.cancel()
        self._sending_timer, self._header_bytes = None, 0
