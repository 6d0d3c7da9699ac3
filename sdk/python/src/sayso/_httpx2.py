"""The auth for httpx2, whose classes are like httpx's but unrelated to them."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing

import httpx
import httpx2

from ._flow import REFUSALS, Flows, translated


class Httpx2Auth(httpx2.Auth):
    def __init__(self, flows: Flows) -> None:
        self._flows = flows

    def sync_auth_flow(
        self, request: httpx2.Request
    ) -> Generator[httpx2.Request, httpx2.Response, None]:
        request.read()
        with closing(self._flows.sync_auth_flow(_to_httpx(request))) as flow:
            attempt = next(flow)
            while True:
                response = yield (sent := _to_httpx2(attempt))
                if response.status_code in REFUSALS:
                    response.read()
                try:
                    attempt = flow.send(_answer(attempt, sent, response))
                except StopIteration:
                    return

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        await request.aread()
        async with aclosing(self._flows.async_auth_flow(_to_httpx(request))) as flow:
            attempt = await anext(flow)
            while True:
                response = yield (sent := _to_httpx2(attempt))
                if response.status_code in REFUSALS:
                    await response.aread()
                try:
                    attempt = await flow.asend(_answer(attempt, sent, response))
                except StopAsyncIteration:
                    return


def _to_httpx(request: httpx2.Request) -> httpx.Request:
    return httpx.Request(
        request.method,
        str(request.url),
        headers=request.headers.raw,
        stream=httpx.ByteStream(request.content),
        extensions=request.extensions,
    )


def _to_httpx2(attempt: httpx.Request) -> httpx2.Request:
    request = httpx2.Request(
        attempt.method,
        str(attempt.url),
        headers=attempt.headers.raw,
        stream=httpx2.ByteStream(attempt.content),
        extensions=attempt.extensions,
    )
    request.read()
    return request


def _answer(
    attempt: httpx.Request, sent: httpx2.Request, response: httpx2.Response
) -> httpx.Response:
    # The flow knows a followed redirect by its request, which is not the one that it gave.
    last = response.request
    request = attempt if last is sent else httpx.Request(last.method, str(last.url))
    body = response.content if response.status_code in REFUSALS else b""
    return translated(request, response.status_code, response.headers.raw, body)
