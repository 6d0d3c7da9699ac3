"""The agent's own HTTP requests: where they may go, and how much is read."""

import ssl
import threading
import time
import urllib.request
from contextlib import closing

import httpx

from ._document import MAX_BYTES, Document
from ._errors import ProtocolError, Unreachable, Untrusted
from ._reply import Reply
from ._text import plain
from ._urls import Identifier, is_loopback, origin_of, parse_url

REQUEST_TIMEOUT = 30.0
USER_AGENT = "sayso-python"


class Transport:
    def __init__(self, issuer: Identifier, tls: ssl.SSLContext | None) -> None:
        url = httpx.URL(issuer.origin)
        self._allows_loopback_http = url.scheme == "http"
        self.require_secure(url)
        self.tls = tls or httpx.create_ssl_context()
        self._direct = httpx.Client(verify=self.tls, trust_env=False)
        self._outward: httpx.Client | None = None
        self._lock = threading.Lock()

    def require_secure(self, url: httpx.URL) -> None:
        is_local = url.scheme == "http" and self._allows_loopback_http and is_loopback(url)
        if url.scheme != "https" and not is_local:
            raise Untrusted(
                f"{plain(origin_of(url))} is not https; "
                "plain http works only on loopback, with an issuer there"
            )

    def endpoint(self, name: str, text: object) -> httpx.URL:
        """Parses a URL that a server gave as `name`."""
        if (url := parse_url(text)) is None:
            raise ProtocolError(f"{name} is missing or not a URL")
        self.require_secure(url)
        return url

    def proxy_for(self, url: httpx.URL) -> str | None:
        if is_loopback(url) or urllib.request.proxy_bypass(url.host):
            return None
        proxies = urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy

    def _client_for(self, url: httpx.URL) -> httpx.Client:
        # A proxy would carry plain HTTP off this machine.
        if is_loopback(url):
            return self._direct
        with self._lock:
            self._outward = self._outward or httpx.Client(verify=self.tls)
            return self._outward

    def send(
        self, request: httpx.Request, timeout: float = REQUEST_TIMEOUT
    ) -> tuple[httpx.Response, bytes]:
        request.headers["user-agent"] = USER_AGENT
        request.extensions["timeout"] = httpx.Timeout(timeout).as_dict()
        origin, deadline, body = origin_of(request.url), time.monotonic() + timeout, bytearray()
        try:
            with closing(self._client_for(request.url).send(request, stream=True)) as response:
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise ProtocolError(f"an answer from {origin} is over {MAX_BYTES} bytes")
                    if time.monotonic() > deadline:
                        raise Unreachable(origin, "timed out")
        except httpx.RequestError as error:
            # Not chained: the cause holds the request, with its credentials.
            raise Unreachable(origin, plain(str(error)) or type(error).__name__) from None
        return response, bytes(body)

    def fetch(self, name: str, url: httpx.URL) -> Document:
        """Fetches a public document."""
        response, body = self.send(httpx.Request("GET", url))
        if (reply := Reply(response, body, ())).is_retryable:
            raise reply.error()
        if not response.is_success:
            raise ProtocolError(f"{name} answered {response.status_code}")
        return Document.parse(name, body)

    def close(self) -> None:
        self._direct.close()
        if self._outward:
            self._outward.close()
