"""Where an exchange meets httpx. The auths for other HTTP clients translate to and from this."""

from collections.abc import AsyncGenerator, Callable, Generator

import httpx

from ._exchange import Exchange
from ._runtime import BLOCKING, COOPERATIVE, finish

REFUSALS = (401, 403)

Begin = Callable[..., Exchange]
"""Takes a runtime and a request."""

Flow = Generator[httpx.Request, httpx.Response, None]


class Flows(httpx.Auth):
    def __init__(self, begin: Begin) -> None:
        self._begin = begin

    def sync_auth_flow(self, request: httpx.Request) -> Flow:
        exchange = self._begin(BLOCKING, request)
        request.read()
        yield from attempts(exchange)

    async def async_auth_flow(
        self, request: httpx.Request
    ) -> AsyncGenerator[httpx.Request, httpx.Response]:
        exchange = self._begin(COOPERATIVE, request)
        await request.aread()
        response = None
        try:
            while attempt := await exchange.next(response):
                response = yield attempt
                if response.status_code in REFUSALS:
                    await response.aread()
        finally:
            await exchange.recovery.finish()


def attempts(exchange: Exchange) -> Flow:
    response = None
    try:
        while attempt := finish(exchange.next(response)):
            response = yield attempt
            if response.status_code in REFUSALS:
                response.read()
    finally:
        finish(exchange.recovery.finish())


def translated(
    request: httpx.Request, status: int, headers: list[tuple[bytes, bytes]], decoded: bytes
) -> httpx.Response:
    """Another client's response, as a flow takes it. Only a refusal needs its body."""
    headers = [header for header in headers if header[0].lower() != b"content-encoding"]
    return httpx.Response(status, headers=headers, content=decoded, request=request)
