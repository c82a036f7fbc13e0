"""What uvicorn's connections lack: limits on headers, and on senders that are slow or silent."""

import asyncio
import time
from typing import Any

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

REQUEST_SECONDS = 10
# The API server pools connections for 90 s and does not retry on one that we closed first.
IDLE_SECONDS = 120
LARGEST_HEADERS_BYTES = 64 * 1024
_REFUSAL = Response("the headers are over 64 KiB\n", 400, {"connection": "close"}, "text/plain")


def _head_size(scope: Scope) -> int:
    lines = (name + b": " + value + b"\r\n" for name, value in scope["headers"])
    return len(scope["raw_path"]) + len(scope["query_string"]) + sum(map(len, lines))


class _Progress:
    """How far one connection is with its request."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self.rest()
        self._check_time()

    def rest(self) -> None:
        self.has_headers, self._bytes = False, 0
        self._deadline = time.monotonic() + IDLE_SECONDS

    def note(self, size: int) -> None:
        if not self._bytes:
            self._deadline = time.monotonic() + REQUEST_SECONDS
        self._bytes += size
        if self._bytes > LARGEST_HEADERS_BYTES and not self.has_headers:
            # If these bytes completed the headers, the app has been called by then.
            self._loop.call_soon(self._check_headers)

    def accept_headers(self, scope: Scope) -> bool:
        self.has_headers = True
        return self._bytes <= LARGEST_HEADERS_BYTES or _head_size(scope) <= LARGEST_HEADERS_BYTES

    def end(self) -> None:
        self._timer.cancel()

    def _check_headers(self) -> None:
        if self._bytes and not (self.has_headers or self._transport.is_closing()):
            self._transport.write(b"HTTP/1.1 400 Headers Over 64 KiB\r\nconnection: close\r\n\r\n")
            self._transport.close()

    def _check_time(self) -> None:
        left = self._deadline - time.monotonic()
        if left > 0:
            # One timer for the connection is cheaper than one for each request.
            self._timer = self._loop.call_later(min(left, REQUEST_SECONDS), self._check_time)
        else:
            self._transport.abort()


def limited(app: ASGIApp) -> tuple[ASGIApp, type[asyncio.Protocol]]:
    """The app and the protocol to give to uvicorn. Only asyncio's and ASGI's calls are used."""
    by_client: dict[tuple[str, int], _Progress] = {}

    class Connection(HttpToolsProtocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self.__client = (transport.get_extra_info("peername") or ("", 0))[:2]
            self.__progress = by_client[self.__client] = _Progress(transport)

        def data_received(self, data: bytes | memoryview) -> None:
            super().data_received(data)
            self.__progress.note(len(data))

        def connection_lost(self, exc: Exception | None) -> None:
            self.__progress.end()
            if by_client.get(self.__client) is self.__progress:
                del by_client[self.__client]
            # Told of an error, uvicorn keeps the connection's buffers until its idle timer ends.
            super().connection_lost(None)

    async def report_progress(scope: Scope, receive: Receive, send: Send) -> None:
        # Without an entry, the client has already gone.
        if progress := by_client.get(scope["client"]):
            answer = app if progress.accept_headers(scope) else _REFUSAL
            await answer(scope, receive, send)
            progress.rest()

    return report_progress, Connection
