"""All that differs between sync and async.

Whatever waits is written once, as a coroutine that awaits only a `Runtime`. `Blocking` never
suspends, so `finish` can run such a coroutine to its end with no event loop.
"""

import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from typing import Any, Protocol, TypeVar

import anyio
import anyio.to_thread
import httpx

from ._transport import Transport

T = TypeVar("T")

CHUNK_BYTES = 16 * 1024
WRITE_TIMEOUT = 1


class Stream(Protocol):
    """A response that is still arriving, or the socket behind a 101."""

    response: httpx.Response

    async def read(self, seconds: float) -> bytes:
        """Empty at the end, after a failure, and after `seconds` of silence."""

    async def write(self, data: bytes) -> None:
        """Only after a 101. A failure shows at the next `read`."""


class Runtime(Protocol):
    async def call(self, blocking: Callable[[], T]) -> T: ...

    async def sleep(self, seconds: float) -> None: ...

    def open(
        self, transport: Transport, request: httpx.Request
    ) -> AbstractAsyncContextManager[Stream]:
        """Goes around httpx's clients, which would log the URL with its secrets."""


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a coroutine awaited something other than the blocking runtime")


class Blocking:
    async def call(self, blocking: Callable[[], T]) -> T:
        return blocking()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251 - there is no event loop

    @asynccontextmanager
    async def open(self, transport: Transport, request: httpx.Request) -> AsyncIterator[Stream]:
        proxy = transport.proxy_for(request.url)
        with (
            httpx.HTTPTransport(verify=transport.tls, proxy=proxy) as http,
            closing(http.handle_request(request)) as response,
        ):
            yield _BlockingStream(response)


class _BlockingStream:
    def __init__(self, response: httpx.Response) -> None:
        self.response = response
        self._chunks = response.iter_raw()
        self._network = response.extensions["network_stream"]

    async def read(self, seconds: float) -> bytes:
        # httpx fixes its timeout when a request is sent, and this one shrinks towards a deadline.
        alarm = threading.Timer(seconds, self._interrupt)
        alarm.daemon = True
        alarm.start()
        try:
            if self.response.status_code == 101:
                return bytes(self._network.read(CHUNK_BYTES))
            return next(self._chunks, b"")
        except Exception:  # The socket's errors are httpcore's, which have no common base.
            return b""
        finally:
            alarm.cancel()

    async def write(self, data: bytes) -> None:
        with suppress(Exception):
            self._network.write(data, WRITE_TIMEOUT)

    def _interrupt(self) -> None:
        with suppress(OSError):
            self._network.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


class Cooperative:
    """Short requests borrow a thread, so that one agent serves any thread and any event loop.

    A wait for a person holds none.
    """

    async def call(self, blocking: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(blocking, abandon_on_cancel=True)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    @asynccontextmanager
    async def open(self, transport: Transport, request: httpx.Request) -> AsyncIterator[Stream]:
        proxy = transport.proxy_for(request.url)
        async with httpx.AsyncHTTPTransport(verify=transport.tls, proxy=proxy) as http:
            response = await http.handle_async_request(request)
            try:
                yield _CooperativeStream(response)
            finally:
                await response.aclose()


class _CooperativeStream:
    def __init__(self, response: httpx.Response) -> None:
        self.response = response
        self._chunks = response.aiter_raw()
        self._network = response.extensions["network_stream"]

    async def read(self, seconds: float) -> bytes:
        with anyio.move_on_after(seconds), suppress(Exception):
            if self.response.status_code == 101:
                return bytes(await self._network.read(CHUNK_BYTES))
            return await anext(self._chunks, b"")
        return b""

    async def write(self, data: bytes) -> None:
        with suppress(Exception):
            await self._network.write(data, WRITE_TIMEOUT)


BLOCKING: Runtime = Blocking()
COOPERATIVE: Runtime = Cooperative()
