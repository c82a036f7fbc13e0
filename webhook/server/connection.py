"""Limits on slow senders and endless headers, which uvicorn does not have."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

SENDING_SECONDS = 10
LARGEST_HEADERS_BYTES = 64 * 1024


class LimitedConnection(HttpToolsProtocol):
    _sending_timer: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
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

    def _stop_timer(self) -> None:
        if self._sending_timer:
            self._sending_timer.cancel()
        self._sending_timer, self._header_bytes = None, 0
