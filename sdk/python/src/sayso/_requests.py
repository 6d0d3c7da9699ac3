"""The auth for requests, which lets it edit the first attempt and send the others from a hook."""

from typing import Any
from urllib.parse import urljoin

import httpx
from requests import PreparedRequest, Response
from requests.auth import AuthBase
from requests.sessions import SessionRedirectMixin
from requests.utils import requote_uri

from ._exchange import CREDENTIALS
from ._flow import REFUSALS, Begin, attempts, translated
from ._runtime import BLOCKING
from ._urls import parse_url


class RequestsAuth(AuthBase):
    def __init__(self, begin: Begin) -> None:
        self._begin = begin

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        request.register_hook("response", _Sending(self._begin, request).on_response)
        return request


class _Sending:
    def __init__(self, begin: Begin, request: PreparedRequest) -> None:
        content, prefer = _buffer(request), request.headers.get("prefer")
        headers = [(b"prefer", _encoded(prefer))] if prefer else []
        view = httpx.Request(
            str(request.method), str(request.url), headers=headers, content=content
        )
        self._exchange = begin(BLOCKING, view)
        self._flow = attempts(self._exchange)
        self._attempt: httpx.Request | None = next(self._flow)
        _apply(self._attempt, request)

    def on_response(self, response: Response, **options: Any) -> Response:
        """Also runs for each hop of a redirect, by when the flow has ended."""
        first = response.request
        while self._attempt and (attempt := self._after(self._attempt, response)):
            again = first.copy()
            _apply(attempt, again)
            response.close()
            history = [*response.history, response]
            response = response.connection.send(again, **options)
            response.history = history
        if response.is_redirect:
            self._redirect(first, response)
        return response

    def _after(self, attempt: httpx.Request, response: Response) -> httpx.Request | None:
        self._attempt = None
        headers = [(_encoded(name), _encoded(value)) for name, value in response.headers.items()]
        body = response.content if response.status_code in REFUSALS else b""
        try:
            self._attempt = self._flow.send(
                translated(attempt, response.status_code, headers, body)
            )
        except StopIteration:
            return None
        return self._attempt

    def _redirect(self, request: PreparedRequest, response: Response) -> None:
        """Edits the request that requests will copy for the next hop, which it takes by default.

        Left alone, that would carry a spent token or proof, to anywhere on the host.
        """
        redirects, hop = SessionRedirectMixin(), request.copy()
        redirects.rebuild_method(hop, response)
        location = requote_uri(redirects.get_redirect_target(response) or "")
        for name in CREDENTIALS:
            request.headers.pop(name, None)
        if url := parse_url(urljoin(response.url, location)):
            request.headers.update(self._exchange.onward(str(hop.method), url))


def _apply(attempt: httpx.Request, request: PreparedRequest) -> None:
    # The two libraries normalise a URL differently, and the token was chosen for this one.
    request.url = str(attempt.url)
    for name in (*CREDENTIALS, "prefer"):
        request.headers.pop(name, None)
        if name in attempt.headers:
            request.headers[name] = attempt.headers[name]


def _buffer(request: PreparedRequest) -> bytes:
    """Replaces a file or an iterator by its bytes, which can be sent again."""
    body: Any = request.body
    if body is None:
        return b""
    if hasattr(body, "read"):
        body = body.read()
    parts = [body] if isinstance(body, str | bytes | bytearray | memoryview) else body
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    request.body = content
    request.headers.pop("transfer-encoding", None)
    request.headers["Content-Length"] = str(len(content))
    # Otherwise a 307 would try to rewind the file that is no longer there.
    request._body_position = None
    return content


def _encoded(text: str | bytes) -> bytes:
    return text.encode("latin-1") if isinstance(text, str) else text
