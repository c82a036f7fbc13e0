"""A TCP proxy on loopback: a Service, or a network link that can fail."""

import asyncio
import random
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, backends, host="127.0.0.1", port=0):
        """As with kube-proxy, a connection stays with the backend that it was first given."""
        self._backends = backends
        self._writers = set()
        self._stalled = set()
        self._stalls_all = False
        self._loop = asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(
            asyncio.start_server(self._accept, host, port)
        )
        self.port = self._listener.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def stall(self):
        self._stalls_all = True

    def stall_open_connections(self):
        self._stalled = set(self._writers)

    def resume(self):
        self._stalls_all, self._stalled = False, set()

    def drop_connections(self):
        for writer in list(self._writers):
            self._loop.call_soon_threadsafe(writer.transport.abort)

    async def _close(self):
        self._listener.close()
        self.resume()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            self.drop_connections()
            await asyncio.wait(tasks, timeout=0.1)

    async def _accept(self, reader, writer):
        writers = [writer]
        try:
            with suppress(OSError, IndexError):
                answers, questions = await asyncio.open_connection(*random.choice(self._backends()))
                writers.append(questions)
                self._writers.update(writers)
                await asyncio.gather(self._copy(reader, questions), self._copy(answers, writer))
        finally:
            self._writers.difference_update(writers)
            for each in writers:
                each.close()

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                while self._stalls_all or writer in self._stalled:
                    await asyncio.sleep(0.02)
                writer.write(data)
                await writer.drain()
        writer.close()
