"""Where an exchange meets httpx."""

from collections.abc import AsyncGenerator, Generator

import httpx

from ._document import Document
from ._exchange import Exchange, Inside, Shared
from ._runtime import BLOCKING, COOPERATIVE, finish
from ._wait import load

REFUSALS = (401, 403)


class Auth(httpx.Auth):
    def __init__(
        self, shared: Shared, inside: Inside | None = None, saved: Document | None = None
    ) -> None:
        self._shared = shared
        self._inside = inside
        self._saved = saved

    def resuming(self, saved: str) -> httpx.Auth:
        """The auth with which to repeat the very request that raised `ApprovalPending`."""
        approval = load(self._shared.server, "the saved approval", saved)
        return Auth(self._shared, self._inside, approval)

    def sync_auth_flow(
        self, request: httpx.Request
    ) -> Generator[httpx.Request, httpx.Response, None]:
        exchange = Exchange(self._shared, BLOCKING, request, self._inside, self._saved)
        request.read()
        response = None
        try:
            while attempt := finish(exchange.next(response)):
                response = yield attempt
                if response.status_code in REFUSALS:
                    response.read()
        finally:
            finish(exchange.recovery.finish())

    async def async_auth_flow(
        self, request: httpx.Request
    ) -> AsyncGenerator[httpx.Request, httpx.Response]:
        exchange = Exchange(self._shared, COOPERATIVE, request, self._inside, self._saved)
        await request.aread()
        response = None
        try:
            while attempt := await exchange.next(response):
                response = yield attempt
                if response.status_code in REFUSALS:
                    await response.aread()
        finally:
            await exchange.recovery.finish()
